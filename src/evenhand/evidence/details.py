"""details.json: what the report shows of each site beyond its results. It holds no rows.

The fields are the JSON's keys, as `codec` explains.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from evenhand.config import Value
from evenhand.evidence.groups import GroupCounts, as_tally
from evenhand.evidence.performance import Performance
from evenhand.fairness.tally import Tally
from evenhand.federation.trained import Basis, Sent, Spent

# For each of ten bins: [rows, the sum of their risks or scores, positive labels]. Risks are binned
# by the site's deciles, and scores by tenths of their range. With weights each is a weighted sum,
# scaled so that a group's rows add up to their real number. They are stored as floats, but as
# integer zeros where a site has no held-out rows.
CalibrationBins = list[list[float | int]]


class Proxy(NamedTuple):
    """A feature that gives away a row's group, and Cramér's V between the two."""

    feature: str
    strength: float


@dataclass(frozen=True)
class CurveEffect:
    """What a number adds to the logit, against its average at the site."""

    feature: str
    curve: list[float]  # at each of `EncodingDetails.points`
    missing: float | None  # None if the site's rows never lack the number


@dataclass(frozen=True)
class CategoryEffect:
    """What a category adds to the logit, against its column's average at the site."""

    feature: str
    categories: list[tuple[str, float]]  # the commonest
    more: int  # how many rarer ones the site has


@dataclass(frozen=True)
class PairEffect:
    """What two columns add to the logit together, against the pair's average at the site."""

    feature: str  # the pair's name in `EncodingDetails.pairs`
    rows: list[int]  # the first column's commonest levels
    columns: list[int]  # the second's
    cells: list[list[float]]


Effect = CurveEffect | CategoryEffect | PairEffect


@dataclass(frozen=True, kw_only=True)
class Baseline(Performance):
    """Another model, on the same held-out rows."""

    groups: dict[str, dict[str, GroupCounts]]  # by grouping and group
    basis: Basis | None = None  # of an unconstrained model. Release 0.1.0 did not store it.

    @property
    def is_retrained(self) -> bool:
        """Whether no site's constraint had any part in this model."""
        return self.basis == "retrained"

    def tallies(self) -> list[Tally]:
        return [
            as_tally(name, groups, classes=self.classes) for name, groups in self.groups.items()
        ]


@dataclass(frozen=True)
class OperatingPoint:
    share: float | None
    cost_ratio: float | None


@dataclass(frozen=True)
class TrainingCurve:
    """A sample of the points of `trained.Curve`, with None for NaN."""

    rounds: list[float]
    loss: list[float | None]
    accuracy: list[float | None]
    excess: list[float | None]

    @property
    def ignores_constraints(self) -> bool:
        """Whether there were rounds, and none of them measured a constraint."""
        return bool(self.rounds) and all(value is None for value in self.excess)


@dataclass(frozen=True)
class PairSide:
    """One column of a pair, and what each of its levels holds."""

    feature: str
    levels: list[str]


@dataclass(frozen=True)
class EncodingDetails:
    features: int
    points: dict[str, list[float]]  # by feature, the values at which its curve is drawn
    pairs: dict[str, tuple[PairSide, PairSide]] = field(default_factory=dict)
    monotone: dict[str, Literal["up", "down"]] = field(default_factory=dict)


@dataclass(frozen=True)
class ClassDetails:
    """As a binary label's, for one class: its risk against the others, and its own logit."""

    calibration: dict[str, dict[str, CalibrationBins]]
    effects: list[Effect]


@dataclass(frozen=True, kw_only=True)
class SiteDetails:
    mitigation: str
    aim: Literal["new-rows", "training-rows"] | None = None  # where it had a part in the model
    decision: OperatingPoint
    unit: str | None
    reads_groups: bool  # whether the model needs a row's group to decide
    calibration: dict[str, dict[str, CalibrationBins]]  # by grouping and group
    calibration_of: Literal["risk", "score"] = "score"
    alone: Baseline | None  # trained with the same constraints, and no federation
    unconstrained: Baseline | None
    curve: TrainingCurve
    effects: list[Effect]  # the features and then the pairs, each most influential first
    proxies: dict[str, list[Proxy]]  # by grouping, strongest first
    set_aside: dict[str, int]  # rows, by reason
    sent: tuple[Sent, ...]
    hashes: dict[str, str]  # SHA-256, by file name
    # These two only in a private run, where each site has an encoding of its own.
    encoding: EncodingDetails | None = None
    spent: Spent | None = None
    # With `classes`, in place of `calibration` and `effects`, which are then empty.
    by_class: dict[str, ClassDetails] = field(default_factory=dict)


@dataclass(frozen=True)
class LabelDetails:
    """`LabelValues` as it is stored here: with every key, except by release 0.1.0."""

    positive: Value
    negative: Value
    positives: tuple[Value, ...] | None = None
    negatives: tuple[Value, ...] | None = None
    classes: tuple[Value, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Details:
    format: int
    model: str
    labels: LabelDetails
    encoding: EncodingDetails
    sites: dict[str, SiteDetails]

    def merged(self, joined: Self) -> Self:
        """These details with more sites."""
        return replace(self, sites=dict(sorted((self.sites | joined.sites).items())))
