"""Drift in the model's scores, against those of the held-out rows."""

import numpy as np
from scipy.special import expit

from evenhand.monitoring import bins
from evenhand.monitoring.distributions import Judged, Sign, judge_bins, judge_signs, rate_size
from evenhand.monitoring.drift import Expected
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.performance import rate_and_size
from evenhand.monitoring.reference import Counts
from evenhand.monitoring.results import Figure
from evenhand.monitoring.sequential import rate_evidence

_NAME = "score"
_SCORE = "{:.3g}"


def judge_scores(watch: Watch) -> tuple[Judged, list[Figure]]:
    """Also gives each period's share of positive decisions."""
    counts = watch.windows.counts(watch.rows.decided.astype(np.int32), 2)
    rows = counts.rows.sum(axis=1)
    share, size = counts.rows[:, 1] / rows, rows / counts.design_effect
    if watch.rows.weight is not None:
        share, size = rate_and_size(counts, [1], [0])
    error, results = watch.error("score"), watch.subject.results
    figures, before = watch.figures(share, size), watch.held_out.share_positive
    if before is None:
        return judge_signs(watch, "score", _NAME, [], error), figures
    held_out = results.rows.test / watch.subject.held_out_design_effect
    decisions = Sign(
        rate_evidence(share, size, before, held_out),
        rate_size(share, before),
        lambda at: (
            f"{share[at]:.1%} of rows are decided {watch.outcome}, against {before:.1%} held out."
        ),
    )
    if binned := _ranges(watch) or _tenths(watch):
        return judge_bins(watch, "score", _NAME, *binned, error, [decisions]), figures
    watch.unjudged.append("The score's PSI. Only the share of positive decisions is judged.")
    return judge_signs(watch, "score", _NAME, [decisions], error), figures


def _ranges(watch: Watch) -> tuple[Expected, np.ndarray] | None:
    if watch.score_reference is None:
        return None
    counts, cuts, *_ = watch.score_reference
    names, tails = bins.range_names(expit(cuts), _SCORE), bins.tails(expit(cuts), _SCORE)
    return Expected(names, counts, bins.RANGES, tails), bins.ranges_of(watch.rows.logits, cuts)


def _tenths(watch: Watch) -> tuple[Expected, np.ndarray] | None:
    """An earlier run's report counted the held-out scores of each group in equal steps."""
    subject = watch.subject
    if subject.details.calibration_of != "score":
        return None
    for by_group in subject.details.calibration.values():
        if not by_group:
            continue
        rows = np.array(list(by_group.values()), np.float64)[..., 0].sum(axis=0)
        if rows.sum() == subject.results.rows.test:  # Rows in no group were not counted.
            steps = len(rows)
            names = [f"{step / steps:g} to under {(step + 1) / steps:g}" for step in range(steps)]
            counts = Counts(rows, rows * subject.held_out_design_effect)
            step = np.minimum(expit(watch.rows.logits) * steps, steps - 1).astype(np.int32)
            return Expected(names, counts, ordered=steps), step
    return None
