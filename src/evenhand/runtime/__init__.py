"""What any step may need: seeded randomness, progress, and library settings."""
