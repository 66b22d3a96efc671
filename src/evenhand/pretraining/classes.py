"""Pretraining with classes, one class at a time."""

from evenhand.pretraining.site import Summer


class ClassSummer(Summer):
    """Answers about one class's weights, with the others' held."""
