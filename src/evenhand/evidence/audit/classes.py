"""Reads the columns of labels and of decisions, each as a positive and a negative class.

The two need not be written alike: labels of 0/1 may stand beside decisions of approve/deny. With
`classes`, both hold those.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from evenhand.config import Value
from evenhand.config.names import listed, quoted
from evenhand.dataset.class_labels import read_classes
from evenhand.dataset.labels import Labels, read_labels
from evenhand.errors import EvenhandError
from evenhand.evidence.audit.settings import AuditSettings
from evenhand.tables import cells

_YES = {"1", "true", "yes"}
_NO = {"0", "-1", "false", "no"}
_SCORES_QUOTED = 3


class ClassReader:
    def __init__(self, settings: AuditSettings, where: str, warn: Callable[[str], None]) -> None:
        self._positive = settings.keys.positive
        self._listed = settings.keys.classes
        self._favourable = settings.site.favourable
        self._where, self._warn = where, warn

    def labels(self, column: pl.Series, decisions: pl.Series) -> Labels:
        """Beside a label such as 0/1, `positive` may name the decisions' values alone."""
        if self._listed:
            return read_classes(column, self._listed, self._where)
        try:
            return self._classes(column)
        except EvenhandError:
            positive = self._positive
            if positive and _holds_any(decisions, positive) and not _holds_any(column, positive):
                with suppress(EvenhandError):
                    return read_labels(column, None, self._where)
            raise

    def decisions(self, column: pl.Series, labels: Labels | None) -> Labels:
        """Decisions come in the label's own values, or as 0/1, true/false or yes/no."""
        categories = cells.categories(column)
        values = set(categories.keys) - set(cells.MISSING_NUMBER)
        if not values:
            raise EvenhandError(f"{self._place(column)} holds no decisions. Check --prediction.")
        not_labels = values - (set(labels.found.keys) if labels else set())
        not_labels -= set(cells.value_keys(self._listed or ()))
        if len(not_labels) > 2 and (cells.numbers(categories.keys) % 1 > 0).any():
            decide = "take each row's class" if self._listed else "cut the scores at your threshold"
            raise EvenhandError(
                f"{self._place(column)} holds scores, such as "
                f"{listed(categories.spellings[:_SCORES_QUOTED])}. Fairness is judged on "
                f"decisions: {decide}, and name that column in --prediction."
            )
        if self._listed:
            return read_classes(column, self._listed, self._where)
        if labels is None:
            return self._classes(column)
        if not not_labels:
            return read_labels(column, sorted(labels.positives), self._where)
        decisions = self._unlike_the_labels(column, values, labels)
        if len(labels.found.keys) > 1:
            is_positive = decisions.found.keys.is_in(list(decisions.positives))
            self._warn(
                f"{quoted(column.name)} has values that the label lacks. Taken as a decision of "
                f"{quoted(labels.values.positive)}: "
                f"{listed(decisions.found.spellings.filter(is_positive)) or 'none of them'}."
            )
        return decisions

    def _unlike_the_labels(self, column: pl.Series, values: set[str], labels: Labels) -> Labels:
        """Decisions with `values` that the label lacks."""
        positives = {*labels.positives, *cells.value_keys(self._positive or ())}
        if values & positives or _is_opposite(values, positives - set(labels.found.keys)):
            return self._classes(column)
        # Where "no" is the positive label, a decision of 1 may mean "positive" or "yes".
        is_ambiguous = bool(labels.positives & _NO)
        is_unexplained = self._positive is None and not labels.positives & _YES
        if is_ambiguous or is_unexplained:
            raise EvenhandError(
                f"{self._place(column)} holds {listed(cells.categories(column).spellings)}, and "
                f"the label {listed(labels.found.spellings)}. Give --positive twice: the positive "
                "label, and the decision that stands for it."
            )
        return read_labels(column, None, self._where)

    def _classes(self, column: pl.Series) -> Labels:
        """Where neither custom nor `positive` says which class is positive, `favourable` does."""
        try:
            return read_labels(column, self._positive, self._where)
        except EvenhandError:
            if self._positive is not None or self._favourable is None:
                raise
            return read_labels(column, [self._favourable], self._where)

    def _place(self, column: pl.Series) -> str:
        return f"{self._where}, column {quoted(column.name)}"


def _holds_any(column: pl.Series, values: Sequence[Value]) -> bool:
    return bool(cells.categories(column).keys.is_in(cells.value_keys(values)).any())


def _is_opposite(decided: set[str], positives: set[str]) -> bool:
    """Whether everyone got one decision, and `positives` names the other, which nobody got."""
    if len(decided) != 1:
        return False
    return bool(positives & _NO) if decided & _YES else bool(positives)
