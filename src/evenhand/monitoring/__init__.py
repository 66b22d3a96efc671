"""Watches a site's model on new rows, period by period. docs/monitoring.md has the method."""
