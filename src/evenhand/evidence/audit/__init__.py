"""Judges the decisions that any model made, from a table of them."""
