"""How predictions spell the two classes: as the user's label column does."""

from collections.abc import Sequence

import polars as pl

from evenhand.config import Value
from evenhand.dataset.holdings import LabelValues
from evenhand.tables import cells


def spell_classes(
    distinct: cells.Categories,
    positive_keys: list[str],
    *,
    first_positive: Value,
    usual_pair: Sequence[str],
    is_boolean: bool,
) -> LabelValues:
    """The first positive value that occurs, and the commonest negative one.

    A class that no row has is spelt by `first_positive`, the first that the settings name, or by
    `usual_pair`, such as ("no", "yes"), if the labels belong to one.
    """
    counts = distinct.counts()
    spelling = dict(zip(distinct.keys, distinct.spellings, strict=True))
    positives = [key for key in positive_keys if key in counts]
    negatives = [key for key in counts if key not in positive_keys]

    positive = positives[0] if positives else positive_keys[0]
    spelling.setdefault(positive, str(first_positive))
    if negatives:
        negative = max(negatives, key=counts.__getitem__)
    else:
        opposites = [key for key in usual_pair if key not in positive_keys]
        negative = opposites[0] if opposites else f"not {spelling[positive]}"

    keys = [positive, negative, *positives, *negatives]
    values = [key == "true" for key in keys] if is_boolean else numbers_or_words(keys, spelling)
    value_of: dict[str, Value] = dict(zip(keys, values, strict=True))
    commonest_first = sorted(negatives, key=counts.__getitem__)[::-1]
    return LabelValues(
        positive=value_of[positive],
        negative=value_of[negative],
        positives=tuple(value_of[key] for key in positives) if len(positives) > 1 else (),
        negatives=tuple(value_of[key] for key in commonest_first) if len(negatives) > 1 else (),
    )


def numbers_or_words(keys: list[str], spelling: dict[str, str]) -> list[Value]:
    """Integers, floats or text. The first two keys, which predictions are written as, decide."""
    words: list[Value] = [spelling.get(key, key) for key in keys]
    for dtype in (pl.Int64, pl.Float64):
        numbers = pl.Series(keys).cast(dtype, strict=False)
        if not numbers[:2].has_nulls():
            pairs = zip(numbers, words, strict=True)
            return [word if number is None else number for number, word in pairs]
    return words
