"""What a deployed coordinator knows of the results: only what each site agreed to share.

A site sends a `Disclosure`, and the coordinator stores it as it came. Making one checks it.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from evenhand.evidence.bounds import BoundResults
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import VERDICTS, Verdict
from evenhand.federation.trained import Spent

DECIMALS = 3  # of a `Figure`
_ROUNDING: float = 10**-DECIMALS
LONGEST_NAMES = 200  # characters, of `Disclosure.sensitive`

FigureName = Literal[
    "auc", "recall", "share_positive", "brier", "calibration_slope", "calibration_intercept"
]
_UNBOUNDED = ("calibration_slope", "calibration_intercept")
_Share = Annotated[float, Field(ge=0, le=1)]


class _Received(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Figure(_Received):
    """A rounded figure, and its 95% interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _check_interval(self) -> Self:
        if (self.low is None) != (self.high is None) or self.numbers != sorted(self.numbers):
            raise ValueError("an interval has two ends, with its figure between them")
        return self

    @property
    def numbers(self) -> list[float]:
        return [number for number in (self.low, self.value, self.high) if number is not None]

    @property
    def is_share(self) -> bool:
        return all(0 <= number <= 1 for number in self.numbers)


Figures = dict[FigureName, Figure | None]


class SharedConstraint(_Received):
    gap: Figure | None  # None if it is withheld
    tolerance: _Share | None = None
    verdict: Verdict | None = None

    def ruled_out(self, definition: str) -> float | None:
        """The interval's unfair end, or None where it is as unfair as can be."""
        if self.gap is None:
            return None
        is_ratio = DEFINITIONS[definition].is_ratio
        end = self.gap.low if is_ratio else self.gap.high
        return None if end == (0 if is_ratio else 1) else end

    def is_coherent(self, definition: str) -> bool:
        """Whether the gap has an interval, which allows the verdict up to its rounding."""
        if (self.tolerance is None) != (self.verdict is None):
            return False
        if self.gap is None:
            return True
        if self.gap.low is None or not self.gap.is_share:
            return False
        if self.tolerance is None:
            return True
        excess = [DEFINITIONS[definition].excess(end, self.tolerance) for end in self.gap.numbers]
        if self.verdict == "met":
            return max(excess) <= _ROUNDING
        return self.verdict != "violated" or min(excess) >= -_ROUNDING


class Disclosure(_Received):
    """What a site does not share is absent. What it would share but withholds is None."""

    # These four are exact, and all that Evenhand 0.5 and earlier sent.
    accuracy: _Share | None = None
    majority_accuracy: _Share | None = None
    auc: _Share | None = None
    verdict: Verdict | None = None  # the least favourable

    figures: Figures = Field(default_factory=dict)
    # With `classes`, in the place of `figures`: of each against the rest, in the run's order.
    by_class: list[Figures] = Field(default_factory=list)
    fairness: dict[str, SharedConstraint] | None = None  # by definition's name
    is_constant: bool = False  # Decisions that are all alike have no gap.
    sensitive: Annotated[str, Field(max_length=LONGEST_NAMES)] | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for figures in (self.figures, *self.by_class):
            for name, figure in figures.items():
                if figure and name not in _UNBOUNDED and not figure.is_share:
                    raise ValueError(f"{name} is not between 0 and 1")
        for definition, constraint in (self.fairness or {}).items():
            if definition not in DEFINITIONS or not constraint.is_coherent(definition):
                raise ValueError("a constraint is unknown, or contradicts itself")
        if self.verdict not in (None, self.worst_verdict):
            raise ValueError("the least favourable verdict is another")
        return self

    @property
    def worst_verdict(self) -> Verdict | None:
        verdicts = [each.verdict for each in (self.fairness or {}).values() if each.verdict]
        return min(verdicts, key=VERDICTS.index, default=self.verdict)

    def suits(self, classes: int) -> bool:
        """Whether it can be of a run with so many `classes`. A yes or no has none."""
        if classes and (self.figures or self.auc is not None):
            return False
        return len(self.by_class) in (0, classes)

    def of_class(self, place: int) -> "Disclosure":
        """Its figures, as if that class were the positive label."""
        return Disclosure(figures=self.by_class[place] if self.by_class else {})

    def figure(self, name: FigureName) -> Figure | None:
        """A site that shares its accuracy has given its AUC too, with no interval."""
        if name == "auc" and self.figures.get(name) is None and self.auc is not None:
            return Figure(value=self.auc)
        return self.figures.get(name)


@dataclass(frozen=True, kw_only=True)
class Consortium:
    run: str
    method: str
    label: str
    sites: dict[str, Disclosure | None]  # None for a site that has no model
    privacy: Spent | None  # the most that any site has spent
    warnings: tuple[str, ...]
    classes: tuple[str, ...] = ()
    bounds: dict[str, BoundResults] = field(default_factory=dict)  # of `federation_fairness`
