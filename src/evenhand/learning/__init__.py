"""What a site does with its own rows: local training under its mitigation."""
