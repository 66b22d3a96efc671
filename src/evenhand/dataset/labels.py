"""From a label column to positive, negative or missing."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.names import counted, listed, quoted, suggestion
from evenhand.dataset.holdings import LabelValues
from evenhand.errors import EvenhandError
from evenhand.tables import cells

# The (negative, positive) pairs that need no `positive`.
_PAIRS = (*cells.TRUTH_PAIRS, ("-1", "1"))
_PAIRED = {key for pair in _PAIRS for key in pair}
_SAYS_UNKNOWN = re.compile(
    rf"{cells.CODED_MISSING}|u|unk|unknown|missing|pending|tb[cd]|undecided|unsure"
    r"|(not|un) ?(known|recorded|stated|available|applicable)|don['’]?t know"
)
_NINES = re.compile(r"-?9+[789]?")


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # int8 for each row: 1 positive, 0 negative, -1 missing
    values: LabelValues
    positives: frozenset[str]  # canonical text
    found: cells.Categories
    where: str
    column: str

    def warnings(self) -> list[str]:
        """About values that count as negative, and look like marks for an unknown one."""
        keys = self.found.keys.to_list()
        if not (marks := _likely_marks(keys, self.positives)):
            return []
        rows = counted(int(self.found.holds(marks).sum()), "row")
        shown = listed(self.found.spellings.filter(self.found.keys.is_in(marks)))
        return [
            f"{shown} in {quoted(self.column)} counts as negative ({rows}). If it means that the "
            "value is unknown, list it under `missing`."
        ]

    def favours_positive(self, favourable: Value | None) -> bool:
        """Whether `favourable` is the positive class, as it is by default."""
        if favourable is None:
            return True
        key, negative = cells.value_keys([favourable, self.values.negative])
        if key in self.positives or key == negative or key in self.found.keys:
            return key in self.positives
        if (self.codes != 0).all() and key:
            return False  # No negative row shows how that class is written.
        raise EvenhandError(
            f"{self.where}: `favourable` is {quoted(favourable)}, which is no value of the label. "
            f"{suggestion(str(favourable), self.found.spellings)}"
        )


def read_labels(
    column: pl.Series,
    positive: Sequence[Value] | None,
    where: str,
    *,
    both_classes: bool = False,
) -> Labels:
    """One site's rows may hold one class only; a whole federation needs `both_classes`."""
    where = f"{where}, column {quoted(column.name)}"
    named = cells.value_keys(positive or ())
    found = _without_missing(cells.categories(column), named)
    keys, spellings = found.keys.to_list(), found.spellings.to_list()
    pair = next((pair for pair in _PAIRS if {*keys, *named} <= {*pair}), None)
    if positive is None:
        if pair is None:
            raise EvenhandError(f"{where} holds {listed(spellings)}. {_advice(keys, spellings)}")
        named = [pair[1]]
    _check_lookalikes(keys, spellings, named, where)
    is_positive = np.array([key in named for key in keys], bool)
    if not is_positive.any() and (len(keys) > 1 or (both_classes and keys)):
        wanted = listed(positive or named)
        raise EvenhandError(
            f"{where} holds {listed(spellings)}, and never the positive value {wanted}. Check "
            "the key `positive`; a model needs rows of both classes."
        )
    if both_classes and keys and is_positive.all():
        raise EvenhandError(
            f"{where} holds only {listed(spellings)}, so every row is positive. Check the key "
            "`positive`; a model needs rows of both classes."
        )
    codes = np.append(is_positive, -1).astype(np.int8)[found.codes]
    values = _written_as(column, found, positive or named, named, pair)
    return Labels(codes, values, frozenset(named), found, where, column.name)


def check_same_words(labels: Labels, files: Sequence[tuple[str, slice]]) -> None:
    """Refuses a file that seems all negative only because it has other words for its classes."""
    codes = labels.found.codes
    held = [(name, set(np.unique(codes[rows]).tolist()) - {-1}) for name, rows in files]
    positive = {code for code, key in enumerate(labels.found.keys) if key in labels.positives}
    beside_positive = set().union(*(own for _, own in held if own & positive))
    for name, own in held:
        if len(own) > 1 and positive and not own & positive and not own <= beside_positive:
            here, there = (labels.found.spellings.gather(sorted(c)) for c in (own, beside_positive))
            raise EvenhandError(
                f"{name} has the labels {listed(here)}, none of them positive, while other files "
                f"have {listed(there)}. List every positive value in the key `positive`."
            )


def likely_positive(column: pl.Series) -> list[str]:
    """The spellings of the rarer class, for two classes of which neither is plainly positive."""
    found = _without_missing(cells.categories(column), [])
    classes = found.keys.str.strip_chars(cells.PUNCTUATION)
    if classes.n_unique() != 2 or any({*found.keys} <= {*pair} for pair in _PAIRS):
        return []
    rows = classes.gather(found.codes[found.codes >= 0])
    rarer = min(sorted(classes.unique(), reverse=True), key=lambda name: (rows == name).sum())
    return found.spellings.filter(classes == rarer).to_list()


def _without_missing(found: cells.Categories, named: list[str]) -> cells.Categories:
    """`NA` is no class. `None` is one, as in None/Mild/Severe, except among numbers or yes/no."""
    marks = {*cells.MISSING_NUMBER} - {*named}
    words = set(found.keys.filter(cells.is_text(found.keys)))
    others = set(found.keys) - marks
    if words - _PAIRED or len(others) < 2:
        marks -= {"none", "-"}
    return found.without(found.keys.is_in(list(marks)).to_numpy())


def _likely_marks(keys: list[str], positives: Collection[str]) -> list[str]:
    """The negative values that seem to say "unknown", where another one says "negative"."""
    negatives = [key for key in keys if key not in positives]
    numeric = np.isfinite(cells.numbers(pl.Series(keys, dtype=pl.String)))
    numbers = {key for key, is_number in zip(keys, numeric, strict=True) if is_number}
    # Both classes are written as numbers, or as a pair such as yes and no.
    in_numbers = bool(numbers & {*positives} and numbers - {*positives})
    pair = next((pair for pair in _PAIRS if {*pair} <= {*keys} and {*pair} & {*positives}), ())

    def stands_out(key: str) -> bool:
        if key not in numbers:
            return bool(_SAYS_UNKNOWN.fullmatch(key) or in_numbers or (pair and key not in pair))
        # A 9 that follows an 8 is one more grade.
        is_code = _NINES.fullmatch(key) and str(int(key) - 1) not in numbers
        return bool(is_code) or (key.startswith("-") and pair == ("0", "1"))

    marks = list(filter(stands_out, negatives))
    return marks if len(marks) < len(negatives) else []


def _advice(keys: list[str], spellings: list[str]) -> str:
    """For a label whose positive class is not plain."""
    advice = "which of these are positive in the key `positive`, as one value or a list."
    marks = _likely_marks(keys, [true for _, true in _PAIRS])
    if shown := [word for key, word in zip(keys, spellings, strict=True) if key in marks]:
        return f"If {listed(shown)} means unknown, list it under `missing`. If not, say {advice}"
    return f"Say {advice}"


def _check_lookalikes(keys: list[str], spellings: list[str], named: list[str], where: str) -> None:
    bare = {key.strip(cells.PUNCTUATION) for key in named}
    for key, spelling in zip(keys, spellings, strict=True):
        if key not in named and key.strip(cells.PUNCTUATION) in bare:
            raise EvenhandError(
                f"{where} holds {listed(spellings)}. {quoted(spelling)} differs from a positive "
                "value only in punctuation. List both in the key `positive`, or correct the file."
            )


def _written_as(
    column: pl.Series,
    found: cells.Categories,
    given: Sequence[Value],
    named: list[str],
    pair: tuple[str, str] | None,
) -> LabelValues:
    """The first positive value that occurs, and the commonest negative one."""
    spelling = dict(zip(found.keys, found.spellings, strict=True))
    counts = dict(zip(spelling, np.bincount(found.codes + 1)[1:].tolist(), strict=True))
    positive = next((key for key in named if key in spelling), named[0])
    spelling.setdefault(positive, str(given[0]))
    negatives = [key for key in counts if key not in named]
    if negatives:
        negative = max(negatives, key=counts.__getitem__)
    else:
        others = [key for key in pair or () if key not in named]
        negative = others[0] if others else f"not {spelling[positive]}"
    classes = [[key for key in named if key in counts], sorted(negatives, key=counts.__getitem__)]
    keys = [positive, negative, *classes[0], *classes[1]]
    written = dict(zip(keys, _typed(column, keys, spelling), strict=True))
    several = [tuple(written[key] for key in one) if len(one) > 1 else () for one in classes]
    return LabelValues(written[positive], written[negative], several[0], several[1][::-1])


def _typed(column: pl.Series, keys: list[str], spelling: dict[str, str]) -> list[Value]:
    """The first two values, which predictions are written as, decide the type."""
    if column.dtype == pl.Boolean:
        return [key == "true" for key in keys]
    words: list[Value] = [spelling.get(key, key) for key in keys]
    for dtype in (pl.Int64, pl.Float64):
        if not (typed := pl.Series(keys).cast(dtype, strict=False))[:2].has_nulls():
            return [word if n is None else n for n, word in zip(typed, words, strict=True)]
    return words
