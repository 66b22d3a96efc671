"""Secure sums and noise."""
