"""A site's own words for its label's values, its rates and its columns. None of it is markup.

"Positive" is never said: a model's figures are of the `positive` class and its gaps are of the
`favourable` one, and the two may be opposite.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.config import Value
from evenhand.config.names import counted, name_key
from evenhand.evidence.details import LabelDetails
from evenhand.evidence.results import SiteResults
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
        return f"{self.title(self.label)} = {values}" if self.label else values

    def rate(self, name: str) -> str:
        return _RATE_NAMES[name].format(self.favourable)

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
    favourable = any_of(site.favourable_values or [site.favourable])
    unfavourable, favours_positive = f"other than {favourable}", None
    if labels is not None:
        favours_positive = site.favourable == labels.positive
        # Release 0.1.0 lists a positive class of several values only in its settings.
        listed = settings.get("positive") or ()
        positives = labels.positives or (listed if len(listed) > 1 else [labels.positive])
        negatives = labels.negatives or [labels.negative]
        unfavourable = any_of(negatives if favours_positive else positives)
    dictionary = {name_key(name): entry for name, entry in settings.get("dictionary", {}).items()}
    return Vocabulary(favourable, unfavourable, favours_positive, settings.get("label"), dictionary)


def any_of(values: Sequence[Value]) -> str:
    names = [named(value) for value in values[:_VALUES_NAMED]]
    if len(values) > _VALUES_NAMED:
        names.append(counted(len(values) - _VALUES_NAMED, "other value"))
    return joined(names, "or")
