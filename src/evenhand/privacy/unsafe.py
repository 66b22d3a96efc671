"""Kept apart from `secure_sum`, whose library comes only with the extra `deploy`."""


class UnsafeSum(ValueError):
    """A step that could expose a contribution. Its message holds nothing private."""
