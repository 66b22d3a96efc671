"""The jobs that the package and the command offer."""
