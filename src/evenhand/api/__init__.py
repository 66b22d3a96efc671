"""The public functions and classes. They check their arguments, and leave the work to others."""
