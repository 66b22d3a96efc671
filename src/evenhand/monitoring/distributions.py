"""Turns the evidence on one column, or on the score, into its figures and its alarm."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.config.names import quoted
from evenhand.monitoring.drift import Expected, psi_terms, shift
from evenhand.monitoring.findings import Watch
from evenhand.monitoring.results import AlarmKind, BinShares, Distribution, Drift
from evenhand.monitoring.sequential import mean_evidence

# Of many categories, those that moved most are listed.
_LISTED_BINS = 15
_THE_REST = "(the rest)"
# Keeps an empty bin from counting as the one that moved most.
_SMOOTHING = 0.005


class Sign(NamedTuple):
    """One kind of evidence of a change, by window."""

    log_evidence: np.ndarray
    size: np.ndarray  # on the scale of PSI
    describe: Callable[[int], str]
    size_by_chance: np.ndarray | float = 0.0


class Judged(NamedTuple):
    overall: Distribution
    periods: list[Drift]


def judge_bins(
    watch: Watch,
    kind: AlarmKind,
    name: str,
    expected: Expected,
    bins: np.ndarray,
    error: float,
    other_signs: Sequence[Sign] = (),
) -> Judged:
    found = watch.windows.counts(bins, len(expected.names))
    evidence, psi, by_chance = shift(expected, found)
    before = expected.counts.rows / expected.counts.rows.sum()
    shares = found.rows / np.maximum(found.rows.sum(axis=1, keepdims=True), 1)
    things, against = ("rows", "in training") if kind == "column" else ("scores", "held out")

    def describe(window: int) -> str:
        what, now, was = _largest_change(expected, before, shares[window])
        return (
            f"PSI {psi[window]:.2f}. {now:.1%} of {things} are {what}, against {was:.1%} {against}."
        )

    def drift(window: int, alarm: bool) -> Drift:
        if not found.rows[window].any():
            return Drift(psi=None, psi_by_chance=None, alarm=None)
        return Drift(psi=float(psi[window]), psi_by_chance=float(by_chance[window]), alarm=alarm)

    signs = [Sign(evidence, psi, describe, by_chance), *other_signs]
    alarmed, window = _raise_alarm(watch, kind, name, signs, error)
    since, through = watch.span(window)
    listed = _listed(expected, before, shares[window])
    overall = Distribution(
        **vars(drift(window, any(alarmed))), since=since, through=through, bins=listed
    )
    return Judged(overall, list(map(drift, watch.windows.alone, alarmed)))


def judge_signs(
    watch: Watch, kind: AlarmKind, name: str, signs: Sequence[Sign], error: float
) -> Judged:
    """For what has no bins in the run, and so no PSI. With no signs, nothing is judged."""

    def drift(alarm: bool) -> Drift:
        return Drift(psi=None, psi_by_chance=None, alarm=alarm if signs else None)

    alarmed, window = _raise_alarm(watch, kind, name, signs, error)
    since, through = watch.span(window)
    overall = Distribution(**vars(drift(any(alarmed))), since=since, through=through, bins=[])
    return Judged(overall, list(map(drift, alarmed)))


def rate_size(rate: np.ndarray, reference: np.ndarray | float) -> np.ndarray:
    """The PSI of two bins."""
    now, before = (np.clip(one, 1e-4, 1 - 1e-4) for one in (rate, np.asarray(reference)))
    return np.asarray(psi_terms(now, before) + psi_terms(1 - now, 1 - before))


def _raise_alarm(
    watch: Watch, kind: AlarmKind, name: str, signs: Sequence[Sign], error: float
) -> tuple[list[bool], int]:
    """Which periods have an alarm, and the window that shows the last one, or else all rows."""
    windows = watch.windows
    if not signs:
        return [False] * windows.periods, windows.to_date[-1]
    logs = np.full((len(signs), len(windows)), -np.inf)
    for position, sign in enumerate(signs):
        matters = sign.size - sign.size_by_chance >= watch.min_psi
        matters &= windows.in_last_period(sign.size >= watch.min_psi)
        logs[position, matters] = sign.log_evidence[matters]
    shown_by = windows.alarms(mean_evidence(logs), error)
    watch.raise_if_shown(
        kind, name, shown_by, lambda window: signs[int(logs[:, window].argmax())].describe(window)
    )
    shown = shown_by[shown_by >= 0]
    return (shown_by >= 0).tolist(), shown[-1] if len(shown) else windows.to_date[-1]


def _largest_change(
    expected: Expected, before: np.ndarray, now: np.ndarray
) -> tuple[str, float, float]:
    """The bin or the tail that grew most: its name, its share now and its share before."""
    parts = [(name, slice(at, at + 1)) for at, name in enumerate(expected.names)]
    parts = [*expected.tails.items(), *parts]
    grown, was = np.array([(now[bins].sum(), before[bins].sum()) for _, bins in parts]).T
    best = int((np.sign(grown - was) * psi_terms(grown + _SMOOTHING, was + _SMOOTHING)).argmax())
    name = parts[best][0]
    is_users_text = not expected.ordered and best < len(expected.names) - 2
    what = quoted(name) if is_users_text else name.removeprefix("(").removesuffix(")")
    return what, grown[best], was[best]


def _listed(expected: Expected, before: np.ndarray, now: np.ndarray) -> list[BinShares]:
    used = np.flatnonzero(before + now > 0)
    rest = used[:0]
    if len(used) > _LISTED_BINS:
        by_change = used[np.argsort(-np.abs(now - before)[used], kind="stable")]
        used, rest = by_change[: _LISTED_BINS - 1], by_change[_LISTED_BINS - 1 :]
    parts = [(expected.names[position], [position]) for position in used.tolist()]
    parts += [(_THE_REST, rest.tolist())] if len(rest) else []
    return [
        BinShares(name=name, reference=float(before[bins].sum()), now=float(now[bins].sum()))
        for name, bins in parts
    ]
