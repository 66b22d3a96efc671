"""A site's own words for its label's values, its rates and its columns. None of it is markup.

"Positive" is never said: a model's figures are of the `positive` class and its gaps are of the
`favourable` one, and the two may be opposite.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from evenhand.config import Value
from evenhand.config.names import counted, name_key
from evenhand.evidence.details import LabelDetails
from evenhand.evidence.results import SiteResults
from evenhand.fairness.definitions import rates_for
from evenhand.report.formatting import joined, named, series

# More than in other lists, since a reader has to know exactly what counts as selected.
_VALUES_NAMED = 12
_RATE_NAMES = {
    "share selected": "share decided {}",
    "true positive rate": "recall of {}",
    "false positive rate": "false {} rate",
    "accuracy": "accuracy",
    "precision": "precision of {}",
}
# Stored warnings are worded for any label.
_RATE_IN_WARNING = re.compile(f"(?<=: the )({'|'.join(_RATE_NAMES)})( of)?(?= )")
_CLASS_IN_WARNING = re.compile(
    r"(?:(?<=decided )|(?<=counts as )|(?<=with a ))(positive|negative)\b"
)
EACH_CLASS = "each class"
# What joins the columns of an intersection, and those of a pair.
_BETWEEN_COLUMNS = re.compile("( & | × )")


@dataclass(frozen=True)
class Vocabulary:
    """Each class is given as its values in quotes. Results alone name only the favourable one."""

    favourable: str
    unfavourable: str
    favours_positive: bool | None = None
    label: str | None = None
    dictionary: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by `name_key`
    classes: tuple[str, ...] = ()  # if the label has more than two

    @property
    def compares_every_class(self) -> bool:
        return self.favourable == EACH_CLASS

    @property
    def positive(self) -> str:
        if self.favours_positive is None:
            return "positive"
        return self.favourable if self.favours_positive else self.unfavourable

    @property
    def negative(self) -> str:
        if self.favours_positive is None:
            return "negative"
        return self.unfavourable if self.favours_positive else self.favourable

    def in_full(self, values: str) -> str:
        """Such as 'repaid = “yes”'."""
        if not self.label:
            return values
        return (
            f"{values} of {self.column(self.label)}"
            if values == EACH_CLASS
            else f"{self.title(self.label)} = {values}"
        )

    def rate(self, name: str) -> str:
        return (
            class_rates(self.classes)[name]
            if self.classes
            else _RATE_NAMES[name].format(self.favourable)
        )

    def title(self, column: str) -> str:
        """The dictionary's title of a column, or of each in an intersection or a pair."""
        if not self.dictionary:
            return column
        parts = [column] if name_key(column) in self.dictionary else _BETWEEN_COLUMNS.split(column)
        return "".join(self._entry(part).get("title") or part for part in parts)

    def column(self, column: str) -> str:
        """For a sentence."""
        return named(self.title(column))

    def columns(self, columns: Iterable[str]) -> str:
        return series(map(self.column, columns))

    def unit(self, column: str) -> str:
        return self._entry(column).get("measured_in") or ""

    def warning(self, text: str) -> str:
        """A stored warning or description, with the label's values for its classes."""
        if self.classes:
            return text  # It names them already.
        text = _RATE_IN_WARNING.sub(lambda m: self.rate(m[1]) + (" for" if m[2] else ""), text)
        return _CLASS_IN_WARNING.sub(
            lambda match: self.positive if match[0] == "positive" else self.negative, text
        )

    def _entry(self, column: str) -> Mapping[str, Any]:
        return self.dictionary.get(name_key(column), {})


def vocabulary(
    site: SiteResults, labels: LabelDetails | None = None, settings: Mapping[str, Any] | None = None
) -> Vocabulary:
    """`settings` are the manifest's."""
    settings = settings or {}
    favourable = EACH_CLASS
    if site.favourable is not None:
        favourable = any_of(site.favourable_values or [site.favourable])
    unfavourable, favours_positive = f"other than {favourable}", None
    if labels is not None and not site.classes:
        favours_positive = site.favourable == labels.positive
        # Release 0.1.0 lists a positive class of several values only in its settings.
        listed = settings.get("positive") or ()
        positives = labels.positives or (listed if len(listed) > 1 else [labels.positive])
        negatives = labels.negatives or [labels.negative]
        unfavourable = any_of(negatives if favours_positive else positives)
    dictionary = {name_key(name): entry for name, entry in settings.get("dictionary", {}).items()}
    return Vocabulary(
        favourable, unfavourable, favours_positive, settings.get("label"), dictionary, site.classes
    )


@cache
def class_rates(classes: tuple[str, ...]) -> dict[str, str]:
    """By each rate's stored name, the same with its classes in quotes."""
    plain, in_quotes = rates_for(classes), rates_for(tuple(map(named, classes)))
    return {rate.name: worded.name for rate, worded in zip(plain, in_quotes, strict=True)}


def any_of(values: Sequence[Value]) -> str:
    names = [named(value) for value in values[:_VALUES_NAMED]]
    if len(values) > _VALUES_NAMED:
        names.append(counted(len(values) - _VALUES_NAMED, "other value"))
    return joined(names, "or")
