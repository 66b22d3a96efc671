"""What can be told of drift at a site that trained before runs kept a reference (format 4)."""

from collections.abc import Iterator

import numpy as np

from evenhand.encoding.features import LINEAR_LIMIT, LinearFeature
from evenhand.encoding.profile import SIZE_TAIL, TAIL, FeatureCells, Profile
from evenhand.fairness.counts import divide
from evenhand.monitoring.distributions import Sign, rate_size
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.groups import group_keys, held_out_tallies
from evenhand.monitoring.sequential import joint_rows, log_evidence, rate_evidence
from evenhand.monitoring.subject import Subject

# A profile's median is rounded down to two digits, so the true one is less than this many times it.
_MEDIAN_SLACK = 1.1


def what_is_unjudged(subject: Subject) -> str:
    stored = "its mean effect on the score"
    if _has_profile(subject):
        stored += ", its blanks and the range of its numbers"
    return (
        "Each column's PSI, and any change in its shape. An earlier Evenhand trained this site, so "
        f"a column is judged only by {stored}. Train again to judge it in full."
    )


def column_signs(watch: Watch, position: int, cells: FeatureCells) -> list[Sign]:
    subject = watch.subject
    signs = [_mean_effect(watch, position)]
    profile = Profile._make(subject.model.profile[:, position])
    every_row, rows = np.ones(len(cells.blank), bool), subject.results.rows.train or 0
    if not np.isnan(profile.blanks):
        share = float(profile.blanks / profile.rows)
        signs.append(_too_many(watch, "blank", cells.blank, every_row, share, rows))
        signs.append(_too_many(watch, "filled in", ~cells.blank, every_row, 1 - share, rows))
    if not _has_profile(subject):
        return signs
    # Training chose the known categories, so where it had rare ones, new rows have more.
    if cells.numbers is not None or not profile.strangers:
        what = "new or rare categories" if cells.numbers is None else "text"
        share = float(profile.strangers / profile.rows)
        signs.append(_too_many(watch, what, cells.stranger, every_row, share, rows))
    if cells.numbers is not None:
        signs += _outside_ranges(watch, cells.numbers, profile)
    return signs


def group_counts(subject: Subject, name: str) -> dict[str, list[float]]:
    """In the form of `Reference.groups`, from the held-out rows."""
    rows: dict[str, int] = {}
    for columns, tally in held_out_tallies(subject).items():
        if name in columns:
            rows[""] = 0 if tally.incomplete is None else int(tally.incomplete.sum())
            keys = (key[columns.index(name)] for key in group_keys(tally.groups, len(columns)))
            for key, counts in zip(keys, tally.counts, strict=True):
                rows[key] = rows.get(key, 0) + int(counts.sum())
    effect = subject.held_out_design_effect
    return {key: [count, round(count * effect)] for key, count in rows.items()}


def _has_profile(subject: Subject) -> bool:
    """Format 1 has only an estimate of one, which counts no unknown cells."""
    return not np.isnan(Profile._make(subject.model.profile).strangers).all()


def _training_size(subject: Subject, rows: float) -> float:
    return rows / subject.held_out_design_effect


def _outside_ranges(watch: Watch, numbers: np.ndarray, profile: Profile) -> Iterator[Sign]:
    if profile.numbers > 0:
        known, rows = ~np.isnan(numbers), float(profile.numbers)
        yield _too_many(watch, f"under {profile.low:,g}", numbers < profile.low, known, TAIL, rows)
        yield _too_many(watch, f"over {profile.high:,g}", numbers > profile.high, known, TAIL, rows)
    if profile.sizes > 0:
        sizes, rows = np.abs(numbers), float(profile.sizes)
        for cut, share in ((profile.small, SIZE_TAIL), (profile.median_size, 0.5)):
            yield _too_many(watch, f"smaller than {cut:,g}", sizes < cut, sizes > 0, share, rows)
        for cut, share in ((profile.large, SIZE_TAIL), (profile.median_size * _MEDIAN_SLACK, 0.5)):
            yield _too_many(watch, f"larger than {cut:,g}", sizes > cut, sizes > 0, share, rows)


def _too_many(
    watch: Watch, what: str, marked: np.ndarray, among: np.ndarray, most: float, rows: float
) -> Sign:
    """Whether more rows are marked than the share `most`, which bounds that of training's."""
    counts = watch.windows.counts(np.where(among, marked, -1), 2)
    total = counts.rows.sum(axis=1)
    share = np.nan_to_num(divide(counts.rows[:, 1], total))
    size = _training_size(watch.subject, rows)
    return Sign(
        rate_evidence(share, total / counts.design_effect, most, size),
        np.where(share > most, rate_size(share, most), -1),
        lambda window: f"{share[window]:.1%} are {what}, against at most {most:.1%} in training.",
    )


def _mean_effect(watch: Watch, position: int) -> Sign:
    """Every run has the mean, over the training rows, of what each column adds to the logit."""
    model, design = watch.subject.model, watch.rows.design
    feature, span = model.encoding.features[position], model.encoding.spans[position]
    weights = model.fitted.parameters.direct.astype(np.float64)
    effect = (weights[design.index[:, span]] * design.value[:, span]).sum(axis=1)
    apart = effect - model.typical[position]
    counts = watch.windows.counts(np.zeros(len(effect), np.int32), 1)
    rows = counts.rows[:, 0]
    change, square = watch.windows.sums(np.column_stack([apart, apart**2])).T / rows

    own = weights[feature.start : feature.start + feature.slots]
    reach = np.ptp(own) + (abs(own[0]) * LINEAR_LIMIT if isinstance(feature, LinearFeature) else 0)
    # The second part allows for a rare value that training had, and these rows happen to lack.
    variance = np.maximum(square, np.abs(change) * reach).clip(1e-12)
    training = _training_size(watch.subject, watch.subject.results.rows.train or 0)
    size = joint_rows(rows / counts.design_effect, training)
    return Sign(
        log_evidence(size * change**2 / variance, size),
        change**2 / square.clip(1e-12),
        lambda window: f"It adds {change[window]:+.2g} to the mean log-odds, against training.",
    )
