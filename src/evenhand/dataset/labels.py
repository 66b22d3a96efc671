"""From a label column to positive, negative or missing."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.classes import MOST_CLASSES
from evenhand.config.names import counted, listed, quoted, suggestion
from evenhand.dataset.files import File
from evenhand.dataset.holdings import LabelValues
from evenhand.dataset.label_spelling import spell_classes
from evenhand.errors import EvenhandError
from evenhand.tables import cells

# The (negative, positive) pairs that need no `positive`.
_USUAL_PAIRS = (*cells.TRUTH_PAIRS, ("-1", "1"))
_USUAL_KEYS = {key for pair in _USUAL_PAIRS for key in pair}
_SAYS_UNKNOWN = re.compile(
    rf"{cells.CODED_MISSING}|u|unk|unknown|missing|pending|tb[cd]|undecided|unsure"
    r"|(not|un) ?(known|recorded|stated|available|applicable)|don['’]?t know"
)
# Surveys' codes for no answer, such as 9, 98 and -99.
_NO_ANSWER_CODE = re.compile(r"-?9+[789]?")


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # int8 for each row: 1 positive, 0 negative, or else its class; -1 missing
    values: LabelValues
    positives: frozenset[str]  # the keys of the positive values
    found: cells.Categories  # the column's values, less those that mean missing
    where: str
    column: str

    def of_rows(self, positions: np.ndarray) -> np.ndarray:
        """As in `Rows.label`."""
        labels: np.ndarray = self.codes[positions] == 1
        return labels

    def favourable_class(self, favourable: Value | None) -> int | None:
        """Only a label with `classes` has one."""
        return None

    def warnings(self) -> list[str]:
        """About values that count as negative, and look like marks for an unknown one."""
        marks = unknown_marks(self.found.keys.to_list(), self.positives)
        if not marks:
            return []
        rows = counted(int(self.found.holds(marks).sum()), "row")
        return [
            f"{listed(self.found.spellings_of(marks))} in {quoted(self.column)} counts as negative "
            f"({rows}). If it means that the value is unknown, list it under `missing`."
        ]

    def favours_positive(self, favourable: Value | None) -> bool:
        """Whether `favourable` is the positive class, as it is by default."""
        if favourable is None:
            return True
        key, negative_key = cells.value_keys([favourable, self.values.negative])
        if key in self.positives:
            return True
        if key == negative_key or key in self.found.keys:
            return False
        if key and not (self.codes == 0).any():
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
    """Any value that is neither missing nor in `positive` is negative.

    One site's rows may hold one class only; a whole federation needs `both_classes`.
    """
    where = f"{where}, column {quoted(column.name)}"
    positive_keys = cells.value_keys(positive or ())
    distinct = without_missing(cells.categories(column), positive_keys)
    keys = distinct.keys.to_list()
    usual_pair = _usual_pair_for([*keys, *positive_keys])
    if positive is None:
        if usual_pair is None:
            raise EvenhandError(f"{where} holds {listed(distinct.spellings)}. {_advice(distinct)}")
        positive_keys = [usual_pair[1]]
    positive = positive or positive_keys

    is_positive = np.array([key in positive_keys for key in keys], bool)
    _check_lookalikes(distinct, positive_keys, where)
    _check_classes(distinct, is_positive, positive, where, both_classes)
    values = spell_classes(
        distinct,
        positive_keys,
        first_positive=positive[0],
        usual_pair=usual_pair or (),
        is_boolean=column.dtype == pl.Boolean,
    )
    codes = distinct.for_rows(is_positive.astype(np.int8), missing=-1)
    return Labels(codes, values, frozenset(positive_keys), distinct, where, column.name)


def check_same_words(labels: Labels, files: Sequence[File]) -> None:
    """Refuses a file that seems all negative only because it has other words for its classes."""
    distinct = labels.found
    positive_codes = {code for code, key in enumerate(distinct.keys) if key in labels.positives}
    if not positive_codes:
        return
    codes_in = {
        file: set(np.unique(distinct.codes[file.rows.start : file.rows.stop]).tolist()) - {-1}
        for file in files
    }
    # The values of the files that have a positive one are known to be the right words.
    trusted = {code for codes in codes_in.values() if codes & positive_codes for code in codes}
    for file, codes in codes_in.items():
        if len(codes) > 1 and not codes <= trusted:
            here = listed(distinct.spellings.gather(sorted(codes)))
            elsewhere = listed(distinct.spellings.gather(sorted(trusted)))
            raise EvenhandError(
                f"{file.where} has the labels {here}, none of them positive, while other files "
                f"have {elsewhere}. List every positive value in the key `positive`, or translate "
                "the site's labels with `recode`."
            )


def likely_positive(column: pl.Series) -> list[str]:
    """The spellings of the rarer class, for two classes of which neither is plainly positive."""
    distinct = without_missing(cells.categories(column), [])
    class_of_key = distinct.keys.str.strip_chars(cells.PUNCTUATION)
    if class_of_key.n_unique() != 2 or _usual_pair_for(distinct.keys.to_list()):
        return []
    class_of_row = class_of_key.gather(distinct.codes[distinct.codes >= 0])
    classes = sorted(class_of_key.unique(), reverse=True)  # The first of these wins a tie.
    rarer = min(classes, key=lambda name: (class_of_row == name).sum())
    return distinct.spellings.filter(class_of_key == rarer).to_list()


def _usual_pair_for(keys: Collection[str]) -> tuple[str, str] | None:
    """The usual pair that holds all of these keys."""
    return next((pair for pair in _USUAL_PAIRS if set(keys) <= set(pair)), None)


def without_missing(distinct: cells.Categories, positive_keys: list[str]) -> cells.Categories:
    """`NA` is no class. `None` is one, as in None/Mild/Severe, except among numbers or yes/no."""
    marks = set(cells.MISSING_NUMBER) - set(positive_keys)
    words = set(distinct.keys.filter(cells.is_text(distinct.keys)))
    has_unusual_words = bool(words - _USUAL_KEYS)
    would_lack_a_class = len(set(distinct.keys) - marks) < 2
    if has_unusual_words or would_lack_a_class:
        marks -= {"none", "-"}
    return distinct.without_keys(marks)


def _check_lookalikes(distinct: cells.Categories, positive_keys: list[str], where: str) -> None:
    """Refuses a value such as `>50K.` that would count as negative beside a positive `>50K`."""
    bare_positives = {key.strip(cells.PUNCTUATION) for key in positive_keys}
    for key, spelling in zip(distinct.keys, distinct.spellings, strict=True):
        if key not in positive_keys and key.strip(cells.PUNCTUATION) in bare_positives:
            raise EvenhandError(
                f"{where} holds {listed(distinct.spellings)}. {quoted(spelling)} differs from a "
                "positive value only in punctuation. List both in the key `positive`, or correct "
                "the file."
            )


def _check_classes(
    distinct: cells.Categories,
    is_positive: np.ndarray,
    positive: Sequence[Value],
    where: str,
    both_classes: bool,
) -> None:
    """`is_positive` has an entry for each distinct value."""
    if not len(is_positive):
        return
    if not is_positive.any() and (both_classes or len(is_positive) > 1):
        raise EvenhandError(
            f"{where} holds {listed(distinct.spellings)}, and never the positive value "
            f"{listed(positive)}. Check the key `positive`; a model needs rows of both classes."
        )
    if both_classes and is_positive.all():
        raise EvenhandError(
            f"{where} holds only {listed(distinct.spellings)}, so every row is positive. Check "
            "the key `positive`; a model needs rows of both classes."
        )


def _advice(distinct: cells.Categories) -> str:
    """For a label whose positive class is not plain."""
    advice = "which of these are positive in the key `positive`, as one value or a list."
    usual_positives = [positive for _, positive in _USUAL_PAIRS]
    if marks := unknown_marks(distinct.keys.to_list(), usual_positives):
        shown = listed(distinct.spellings_of(marks))
        return f"If {shown} means unknown, list it under `missing`. If not, say {advice}"
    if 2 < len(distinct.keys) <= MOST_CLASSES:
        advice += " To keep them all apart, list them under `classes`."
    return f"Say {advice}"


def unknown_marks(keys: list[str], positive_keys: Collection[str]) -> list[str]:
    """The negative values that seem to say "unknown", where another one says "negative"."""
    positives = set(positive_keys)
    negatives = [key for key in keys if key not in positives]
    key_series = pl.Series(keys, dtype=pl.String)
    numbers = set(key_series.filter(np.isfinite(cells.numbers(key_series))))
    classes_are_numbers = bool(numbers & positives and numbers - positives)
    pairs_present = (pair for pair in _USUAL_PAIRS if set(pair) <= set(keys))
    class_pair = next((pair for pair in pairs_present if set(pair) & positives), None)

    def seems_unknown(key: str) -> bool:
        if key in numbers:
            # A 9 that follows an 8 is one more grade.
            if _NO_ANSWER_CODE.fullmatch(key) and str(int(key) - 1) not in numbers:
                return True
            return key.startswith("-") and class_pair == ("0", "1")
        is_outside_pair = class_pair is not None and key not in class_pair
        return bool(_SAYS_UNKNOWN.fullmatch(key)) or classes_are_numbers or is_outside_pair

    marks = [key for key in negatives if seems_unknown(key)]
    return marks if len(marks) < len(negatives) else []
