"""Decisions for new rows, from a site's finished model."""
