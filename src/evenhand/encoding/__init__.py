"""The columns that the sites agree on, and how their cells become numbers."""
