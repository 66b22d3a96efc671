"""The ways in which a site can pursue its constraints: one file each."""
