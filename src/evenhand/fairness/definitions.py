"""Each notion of fairness, stated once. Constraints and metrics are both derived from these."""

from dataclasses import dataclass

# One entry of a confusion table: (the label is favourable, the row is selected).
ConfusionEntry = tuple[bool, bool]

_TRUE_POSITIVE: ConfusionEntry = (True, True)
_FALSE_POSITIVE: ConfusionEntry = (False, True)
_FALSE_NEGATIVE: ConfusionEntry = (True, False)
_TRUE_NEGATIVE: ConfusionEntry = (False, False)
_EVERY_ENTRY = frozenset({_TRUE_POSITIVE, _FALSE_POSITIVE, _FALSE_NEGATIVE, _TRUE_NEGATIVE})


@dataclass(frozen=True)
class Rate:
    """The rows in the numerator's entries, as a share of those in the denominator's."""

    name: str
    numerator: frozenset[ConfusionEntry]
    denominator: frozenset[ConfusionEntry]

    @property
    def is_linear(self) -> bool:
        """Whether the denominator stays the same whatever is decided."""
        return all(
            (label, not selected) in self.denominator for label, selected in self.denominator
        )

    @property
    def needs_label(self) -> bool:
        """Whether a row's label decides how the row is counted."""
        return any(
            (not label, selected) not in entries
            for entries in (self.numerator, self.denominator)
            for label, selected in entries
        )


@dataclass(frozen=True)
class Definition:
    """A gap is the widest spread of any of `rates` across groups, and its tolerance a ceiling.

    With `is_ratio` it is the smallest rate over the largest instead, and its tolerance a floor.
    """

    name: str
    rates: tuple[Rate, ...]
    is_ratio: bool = False

    @property
    def is_linear(self) -> bool:
        return all(rate.is_linear for rate in self.rates)

    @property
    def needs_label(self) -> bool:
        return any(rate.needs_label for rate in self.rates)

    @property
    def parity(self) -> float:
        """The gap of groups whose rates are all equal."""
        return 1.0 if self.is_ratio else 0.0

    def excess(self, gap: float, tolerance: float) -> float:
        """How far a gap is past its tolerance; negative when it is within."""
        return tolerance - gap if self.is_ratio else gap - tolerance


SHARE_SELECTED = Rate("share selected", frozenset({_TRUE_POSITIVE, _FALSE_POSITIVE}), _EVERY_ENTRY)
TRUE_POSITIVE_RATE = Rate(
    "true positive rate", frozenset({_TRUE_POSITIVE}), frozenset({_TRUE_POSITIVE, _FALSE_NEGATIVE})
)
FALSE_POSITIVE_RATE = Rate(
    "false positive rate",
    frozenset({_FALSE_POSITIVE}),
    frozenset({_FALSE_POSITIVE, _TRUE_NEGATIVE}),
)
ACCURACY = Rate("accuracy", frozenset({_TRUE_POSITIVE, _TRUE_NEGATIVE}), _EVERY_ENTRY)
PRECISION = Rate(
    "precision", frozenset({_TRUE_POSITIVE}), frozenset({_TRUE_POSITIVE, _FALSE_POSITIVE})
)
RATES = (SHARE_SELECTED, TRUE_POSITIVE_RATE, FALSE_POSITIVE_RATE, ACCURACY, PRECISION)

DEFINITIONS = {
    definition.name: definition
    for definition in (
        Definition("demographic_parity", (SHARE_SELECTED,)),
        Definition("equal_opportunity", (TRUE_POSITIVE_RATE,)),
        Definition("predictive_equality", (FALSE_POSITIVE_RATE,)),
        Definition("equalized_odds", (TRUE_POSITIVE_RATE, FALSE_POSITIVE_RATE)),
        Definition("accuracy_parity", (ACCURACY,)),
        Definition("predictive_parity", (PRECISION,)),
        Definition("selection_ratio", (SHARE_SELECTED,), is_ratio=True),
    )
}
