"""Models, the hypernetwork, and what a site does with its own rows."""
