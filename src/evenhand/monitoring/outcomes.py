"""Scores, performance and calibration: of `positive`, or of each class and of them all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from evenhand.monitoring.calibration import judge_calibration, risk_bands
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.performance import judge_accuracy, judge_performance
from evenhand.monitoring.results import (
    Drift,
    Figure,
    HeldOut,
    Interval,
    Outcome,
    OutcomePeriod,
    PeriodCalibration,
    PeriodPerformance,
)
from evenhand.monitoring.scores import judge_scores

_NO_FIGURE = Figure(
    value=None, low=None, high=None, to_date=Interval(value=None, low=None, high=None)
)
_Drift = TypeVar("_Drift", bound=Drift)


def judge_outcomes(watch: Watch) -> tuple[Outcome, dict[str, Outcome]]:
    """The whole label's, and each class's if it has classes."""
    classes = watch.subject.classes
    if not classes:
        return _judge(watch), {}
    accuracies, have_fallen = judge_accuracy(watch)
    by_class = {name: _judge(watch.of_class(place)) for place, name in enumerate(classes)}
    by_period = zip(*(outcome.periods for outcome in by_class.values()), strict=True)
    together = Outcome(
        held_out=_held_out(watch),
        score=_most_moved([outcome.score for outcome in by_class.values()]),
        risk_bands=[],
        periods=list(map(_together, by_period, accuracies, have_fallen)),
    )
    return together, by_class


def _judge(watch: Watch) -> Outcome:
    performance, calibration = judge_performance(watch), judge_calibration(watch)
    score, shares = judge_scores(watch)
    if watch.class_name is not None:
        performance = [replace(one, accuracy=_NO_FIGURE) for one in performance]
    periods = [
        OutcomePeriod(
            score=score.periods[at],
            share_positive=shares[at],
            performance=performance[at],
            calibration=calibration[at],
        )
        for at in range(watch.windows.periods)
    ]
    return Outcome(
        held_out=_held_out(watch),
        score=score.overall,
        risk_bands=risk_bands(watch),
        periods=periods,
    )


def _held_out(watch: Watch) -> HeldOut:
    figures = watch.held_out
    return HeldOut(
        rows=watch.subject.results.rows.test,
        share_positive=figures.share_positive,
        accuracy=figures.accuracy,
        auc=figures.auc,
        recall=figures.recall,
        precision=figures.precision,
    )


def _together(
    classes: Sequence[OutcomePeriod], accuracy: Figure, has_fallen: bool | None
) -> OutcomePeriod:
    """One period's. It has an alarm where any class has one."""
    briers = [one.calibration.brier for one in classes]
    return OutcomePeriod(
        score=_most_moved([one.score for one in classes]),
        share_positive=_NO_FIGURE,
        performance=PeriodPerformance(
            accuracy=accuracy,
            auc=_NO_FIGURE,
            recall=_NO_FIGURE,
            precision=_NO_FIGURE,
            alarm=_any([has_fallen, *(one.performance.alarm for one in classes)]),
        ),
        calibration=PeriodCalibration(
            observed=_NO_FIGURE,
            expected=None,
            brier=None if None in briers else sum(filter(None, briers)),
            slope=None,
            intercept=None,
            alarm=_any(one.calibration.alarm for one in classes),
        ),
    )


def _most_moved(scores: Sequence[_Drift]) -> _Drift:
    return max(scores, key=lambda drift: (bool(drift.alarm), drift.psi or 0))


def _any(alarms: Iterable[bool | None]) -> bool | None:
    judged = [alarm for alarm in alarms if alarm is not None]
    return any(judged) if judged else None
