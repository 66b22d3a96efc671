"""monitor.json. The fields are its keys, as `evidence.codec` explains. Undefined is None."""

from dataclasses import dataclass, field
from typing import Literal

from evenhand.config import Value
from evenhand.fairness.verdicts import Verdict

FORMAT = 1

AlarmKind = Literal["column", "score", "performance", "calibration", "constraint"]


@dataclass(frozen=True, kw_only=True)
class Alarm:
    kind: AlarmKind
    name: str
    raised: str  # the first period with enough evidence
    since: str  # the period in which the change most likely began
    last: str  # the last period with enough evidence
    message: str
    of_class: str | None = None


@dataclass(frozen=True, kw_only=True)
class Interval:
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Figure(Interval):
    """Of one period's rows. `to_date` is of all rows up to its end."""

    to_date: Interval


@dataclass(frozen=True, kw_only=True)
class Drift:
    psi: float | None
    psi_by_chance: float | None
    alarm: bool | None  # None if it could not be judged


@dataclass(frozen=True, kw_only=True)
class BinShares:
    name: str
    reference: float
    now: float


@dataclass(frozen=True, kw_only=True)
class Distribution(Drift):
    """From `since` to `through`: the periods that show its alarm, or else all of them."""

    since: str
    through: str
    bins: list[BinShares]


@dataclass(frozen=True, kw_only=True)
class PeriodPerformance:
    accuracy: Figure
    auc: Figure
    recall: Figure
    precision: Figure
    alarm: bool | None


@dataclass(frozen=True, kw_only=True)
class PeriodCalibration:
    observed: Figure  # the share of positive labels
    expected: float | None  # the mean risk of the same rows
    brier: float | None
    slope: float | None
    intercept: float | None
    alarm: bool | None


@dataclass(frozen=True, kw_only=True)
class JudgedGap:
    gap: float | None
    low: float | None
    high: float | None
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class PeriodGap(JudgedGap):
    to_date: JudgedGap
    alarm: bool | None


@dataclass(frozen=True, kw_only=True)
class Constraint(JudgedGap):
    """From `since` to `through`: the periods that show a violation, or else all those judged."""

    tolerance: float
    held_out: float | None
    since: str | None
    through: str | None
    # The two groups that are furthest apart, the higher rate first, and their sensitive columns.
    between: list[str]
    grouping: str | None
    rate: str | None = None  # with `classes`: the one in which they are


@dataclass(frozen=True, kw_only=True)
class Period:
    period: str
    rows: int
    labelled: int
    drifted: list[str]
    columns: dict[str, Drift]
    score: Drift
    share_positive: Figure  # of the decisions
    performance: PeriodPerformance
    calibration: PeriodCalibration
    fairness: dict[str, PeriodGap]


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """The run's own figures, which new rows are compared with."""

    rows: int
    share_positive: float | None
    accuracy: float | None
    auc: float | None
    recall: float | None
    precision: float | None


@dataclass(frozen=True, kw_only=True)
class RiskBand:
    rows: int
    expected: float
    observed: float


@dataclass(frozen=True, kw_only=True)
class OutcomePeriod:
    """The fields of `Period` that are about one scored outcome."""

    score: Drift
    share_positive: Figure
    performance: PeriodPerformance
    calibration: PeriodCalibration


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The fields of `Monitoring` that are about `positive`, or about one class against the rest."""

    held_out: HeldOut
    score: Distribution
    risk_bands: list[RiskBand]
    periods: list[OutcomePeriod]


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What another run would decide differently for some rows."""

    rows: int
    changed: int
    share_changed: float | None
    # With `classes` and no `favourable`, these two and the shares selected are None.
    to_favourable: int | None
    to_unfavourable: int | None
    # Of the changed decisions whose outcome is known.
    put_right: int
    put_wrong: int
    # The share with the favourable decision.
    selected: float | None
    selected_by_other: float | None


@dataclass(frozen=True, kw_only=True)
class Against(Changes):
    run: str | None
    site: str
    groups: dict[str, dict[str, Changes]]  # by grouping and group
    periods: dict[str, Changes]
    # By constraint, the gap over all rows with this run's decisions and with the other's.
    gaps: dict[str, float | None]
    gaps_by_other: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    format: int
    site: str
    by: str | None
    rows: int
    labelled: int
    drifted: list[str]
    alarms: list[Alarm]
    fairness: dict[str, Constraint]
    unjudged: list[str]
    warnings: list[str]
    label: str
    positive: Value | None  # None with `classes`
    favourable: Value | None
    weight: str | None = None  # the column that the figures are weighted by
    min_psi: float
    held_out: HeldOut
    columns: dict[str, Distribution]
    score: Distribution
    risk_bands: list[RiskBand]
    periods: list[Period]
    against: Against | None
    by_class: dict[str, Outcome] = field(default_factory=dict)
