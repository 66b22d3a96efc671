"""Warnings that a model all but ignores some of a label's classes."""

from collections.abc import Iterator

import numpy as np

from evenhand.config import Decision
from evenhand.config.names import listed, quoted
from evenhand.evidence import cautions
from evenhand.evidence.performance import Performance


def constant(
    decided: np.ndarray,
    label: np.ndarray | None,
    classes: tuple[str, ...],
    favourable: int | None,
    rows: str,
) -> str | None:
    """A warning if nearly all rows get one class, or nearly none the only one that is compared."""
    commonest = int(np.bincount(decided, minlength=1).argmax())
    for place in (commonest,) if favourable is None else (commonest, favourable):
        name, has_label = quoted(classes[place]), None if label is None else label == place
        outcomes = (f"given a class other than {name}", f"given {name}")
        if warning := cautions.constant(decided == place, has_label, Decision(), rows, outcomes):
            return warning
    return None


def about_classes_never_given(measured: Performance, rows: str) -> Iterator[str]:
    by_class = measured.by_class or {}
    never = [name for name, one in by_class.items() if one.rows and one.share_given == 0]
    if never:
        yield (
            f"None of the {rows} is given {listed(never)}, though some have that label. Groups are "
            "treated alike there only because nobody is given it."
        )
