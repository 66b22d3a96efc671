"""From scikit-learn's `y` to a label column, and the federation file's keys that describe it."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.config.classes import MOST_CLASSES
from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.tables import cells


class Target(NamedTuple):
    """Training sees stand-ins for the labels, so that they may be of any type."""

    classes: np.ndarray  # for `classes_`
    order: np.ndarray  # for each of them, the model's decision that stands for it
    decisions: np.ndarray  # for each row, the decision that would be right
    column: pl.Series
    keys: dict[str, Any]
    warnings: tuple[str, ...] = ()


def target_of(
    labels: np.ndarray, codes: np.ndarray, positive: object, favourable: object
) -> Target:
    """`labels` and `codes` are from `read_labels`."""
    favoured = None if favourable is None else _position(favourable, labels, "favourable")
    if positive is not None:
        return _binary(labels, codes, _position(positive, labels, "positive"), favoured)
    if len(labels) == 2:
        return _binary(labels, codes, 1, favoured)
    if len(labels) > MOST_CLASSES:
        raise EvenhandError(
            f"y holds {len(labels):,} classes, and a model takes at most {MOST_CLASSES}. Merge the "
            "rare ones, or name one as `positive`."
        )
    names = _class_names(labels)
    keys = {"classes": names} | ({} if favoured is None else {"favourable": names[favoured]})
    return Target(labels, np.arange(len(labels)), codes, pl.Series(names).gather(codes), keys)


def _binary(labels: np.ndarray, codes: np.ndarray, positive: int, favoured: int | None) -> Target:
    """As in `train`, a negative decision is written as the commonest other label."""
    is_positive = codes == positive
    negative = int(np.bincount(codes[~is_positive]).argmax())
    kept, warnings = np.sort([negative, positive]), []
    if len(labels) > 2:
        warnings.append(
            f"With `positive`, the other {counted(len(labels) - 1, 'label')} in y, "
            f"{listed(np.delete(labels, positive))}, are one class, which `predict` writes as "
            f"{quoted(labels[negative])}. Omit `positive` to tell them apart."
        )
    return Target(
        labels[kept],
        order=(kept == positive).astype(np.intp),
        decisions=is_positive,
        column=pl.Series(is_positive).cast(pl.Int8),
        keys={} if favoured is None else {"favourable": int(favoured == positive)},
        warnings=tuple(warnings),
    )


def _class_names(labels: np.ndarray) -> list[str]:
    """What warnings call them: their own words, unless a table's reader would confuse those."""
    names = [str(label) for label in labels]
    keys = cells.value_keys(names)
    if all(keys) and len(set(keys)) == len(set(map(name_key, names))) == len(names):
        return names
    return [f"classes_[{place}]" for place in range(len(labels))]


def _position(value: object, labels: np.ndarray, argument: str) -> int:
    for position, label in enumerate(labels.tolist()):
        if label == value:
            return position
    raise EvenhandError(f"`{argument}` is {value!r}, but the labels are {labels.tolist()}.")
