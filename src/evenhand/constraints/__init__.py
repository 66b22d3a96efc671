"""A site's fairness constraints as arrays, and the searches that meet them exactly."""
