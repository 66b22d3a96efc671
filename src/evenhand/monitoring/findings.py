"""What every check shares: its part of the error, and how its evidence becomes an alarm."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.config.names import quoted
from evenhand.evidence.gaps import none_if_nan
from evenhand.evidence.performance import Performance
from evenhand.fairness.intervals import rate_bounds
from evenhand.monitoring.reference import ScoreReference
from evenhand.monitoring.results import Alarm, AlarmKind, Figure, Interval
from evenhand.monitoring.rows import NewRows
from evenhand.monitoring.sequential import tail_at_any_time
from evenhand.monitoring.subject import Subject
from evenhand.monitoring.windows import Windows

# The chance that each kind ever raises a false alarm. They add up to 5%.
FALSE_ALARMS: dict[AlarmKind, float] = {
    "column": 0.02,
    "score": 0.005,
    "performance": 0.01,
    "calibration": 0.01,
    "constraint": 0.005,
}
# The chance that any of one figure's intervals, over all periods, ever misses.
INTERVAL_ERROR = 0.05


@dataclass
class Watch:
    """One table under watch, and what the checks have found so far."""

    subject: Subject
    rows: NewRows
    windows: Windows
    min_psi: float
    alarms: list[Alarm] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    place: int | None = None  # of the one class that `rows` set against all the others

    def of_class(self, place: int) -> "Watch":
        """It adds its alarms to this one's."""
        return replace(self, rows=self.rows.of_class(place), place=place)

    @property
    def class_name(self) -> str | None:
        return None if self.place is None else self.subject.classes[self.place]

    @property
    def outcome(self) -> str:
        """What a label or a decision of 1 is, for a sentence."""
        return "positive" if self.class_name is None else quoted(self.class_name)

    @property
    def held_out(self) -> Performance:
        results = self.subject.results
        return results if self.class_name is None else results.of_class(self.class_name)

    @property
    def score_reference(self) -> ScoreReference | None:
        reference = self.subject.reference
        return None if reference is None else reference.scores[self.place or 0]

    def error(self, kind: AlarmKind) -> float:
        """The classes share what a binary label has."""
        return FALSE_ALARMS[kind] / (1 if self.place is None else len(self.subject.classes))

    def raise_if_shown(
        self, kind: AlarmKind, name: str, shown_by: np.ndarray, message: Callable[[int], str]
    ) -> None:
        """`shown_by` is from `Windows.alarms`. `message` describes a window."""
        alarmed = np.flatnonzero(shown_by >= 0)
        if not len(alarmed):
            return
        window = int(shown_by[alarmed[-1]])
        since, last = self.span(window)
        raised = self.rows.periods[alarmed[0]]
        self.alarms.append(
            Alarm(
                kind=kind,
                name=name,
                raised=raised,
                since=since,
                last=last,
                message=message(window),
                of_class=self.class_name,
            )
        )

    def span(self, window: int) -> tuple[str, str]:
        periods = self.rows.periods
        return periods[self.windows.first[window]], periods[self.windows.last[window]]

    def figures(self, rates: np.ndarray, sizes: np.ndarray) -> list[Figure]:
        """By period, from each window's rate and the independent rows that it is worth."""
        tail = tail_at_any_time(sizes, INTERVAL_ERROR * self.windows.share)
        lows, highs = np.where(np.isnan(rates), np.nan, rate_bounds(rates, sizes, tail))

        def interval(window: int) -> Interval:
            value, low, high = (none_if_nan(one[window]) for one in (rates, lows, highs))
            return Interval(value=value, low=low, high=high)

        return [
            Figure(**vars(interval(alone)), to_date=interval(to_date))
            for alone, to_date in zip(self.windows.alone, self.windows.to_date, strict=True)
        ]


def either(*shown_by: np.ndarray) -> np.ndarray:
    """By period, a window of any of these alarms, or -1."""
    return np.asarray(np.max(shown_by, axis=0))
