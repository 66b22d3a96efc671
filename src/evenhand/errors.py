"""The one error that a user can cause."""


class EvenhandError(ValueError):
    """A mistake in a file, a setting or an argument. Its message names the cause and the fix."""
