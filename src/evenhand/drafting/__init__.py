"""A first federation file, with advice drawn from the sites' tables."""
