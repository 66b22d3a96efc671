"""`federation_fairness`: bounds on the gaps among all sites' people together."""
