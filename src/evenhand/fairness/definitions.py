"""Each notion of fairness, stated once. Constraints and metrics are both derived from these."""

from dataclasses import dataclass
from functools import cache
from itertools import product

# One entry of a confusion table: (the label is favourable, the row is selected). With more than two
# classes it is (the label's class, the class that was decided), each by its place in `classes`.
ConfusionEntry = tuple[int, int]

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
    classes: int = 2

    @property
    def is_linear(self) -> bool:
        """Whether the denominator stays the same whatever is decided."""
        return all(
            (label, decided) in self.denominator
            for label, _ in self.denominator
            for decided in range(self.classes)
        )

    @property
    def needs_label(self) -> bool:
        """Whether a row's label decides how the row is counted."""
        return any(
            (label, decided) not in entries
            for entries in (self.numerator, self.denominator)
            for _, decided in entries
            for label in range(self.classes)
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
DEFINITIONS_FOR_CLASSES = ("demographic_parity", "equal_opportunity", "equalized_odds")


@cache
def definitions_for(classes: tuple[str, ...], favourable: int | None) -> dict[str, Definition]:
    """For a label with these classes, or `DEFINITIONS` for a binary one, which names none.

    With `favourable`, a place in `classes`, only the rates of being given that class are compared.
    """
    if not classes:
        return DEFINITIONS
    every = range(len(classes))
    compared = every if favourable is None else [favourable]

    def given(decided: int, labels: range | list[int], name: str) -> Rate:
        numerator, denominator = product(labels, [decided]), product(labels, every)
        return Rate(name, frozenset(numerator), frozenset(denominator), len(classes))

    def cell(label: int, decided: int) -> Rate:
        name = f"share given {classes[decided]} among {classes[label]}"
        return given(decided, [label], f"recall of {classes[label]}" if label == decided else name)

    rates = (
        [given(decided, every, f"share given {classes[decided]}") for decided in compared],
        [cell(decided, decided) for decided in compared],
        [cell(label, decided) for label in every for decided in compared],
    )
    return {
        name: Definition(name, tuple(own))
        for name, own in zip(DEFINITIONS_FOR_CLASSES, rates, strict=True)
    }


@cache
def rates_for(classes: tuple[str, ...]) -> tuple[Rate, ...]:
    """Every rate that is reported of a group: with these classes, or `RATES` with none."""
    if not classes:
        return RATES
    definitions = definitions_for(classes, None)
    given, recalls, cells = (definitions[name].rates for name in DEFINITIONS_FOR_CLASSES)
    precisions = (
        Rate(f"precision of {name}", recall.numerator, share.numerator, len(classes))
        for name, recall, share in zip(classes, recalls, given, strict=True)
    )
    return (*given, *cells, accuracy_for(classes), *precisions)


@cache
def accuracy_for(classes: tuple[str, ...]) -> Rate:
    if not classes:
        return ACCURACY
    every = range(len(classes))
    right = frozenset(zip(every, every, strict=True))
    return Rate(ACCURACY.name, right, frozenset(product(every, every)), len(classes))
