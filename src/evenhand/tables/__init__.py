"""Reading files and frames, and what each of their cells means."""
