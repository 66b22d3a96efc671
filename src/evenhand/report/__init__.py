"""HTML and charts."""
