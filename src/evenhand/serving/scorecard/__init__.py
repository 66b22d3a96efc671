"""A site's model as a table of points that a person can add up."""
