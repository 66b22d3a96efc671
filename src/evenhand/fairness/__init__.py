"""Definitions of fairness, their intervals and verdicts."""
