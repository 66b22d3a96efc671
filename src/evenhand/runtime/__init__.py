"""What any step may need: seeded randomness, word of progress, and library settings."""
