"""Secure sums, and the arithmetic that they rest on."""
