"""A lower bound on ε, from how well the coordinator can tell which planted rows a site holds.

Each planted row is in or out by a fair coin. The auditor knows the other rows, and sees every noisy
sum. It is never told a coin.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import polars as pl
from scipy import optimize, stats
from scipy.special import expit

from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.private_coordinator import coordinate
from evenhand.federation.private_host import PrivateHost
from evenhand.privacy import noise
from evenhand.privacy.accountant import NoisyRequest, NoisySum
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.messages import AskNoisyCounts, AskNoisyGradient, budget_of
from evenhand.private_fit.sums import BoundedSums

EPSILON, DELTA, RISK = 1.0, 1e-6, 0.05
# The noise as a share of what is accounted, and the runs that are scored.
BUILDS = ((1.0, 120), (0.5, 32), (0.1, 8))
# Each planted row has a category of its own, so that they hardly mask each other.
CODES = [f"c{number:03}" for number in range(128)]
_PLANTED_LABELS = np.arange(len(CODES)) % 2
_ROWS_OF_A_CODE = 400  # With fewer, the shared model stays flat, and planted rows do not stand out.
_SHARES_GUESSED = (1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)


class Guesses(NamedTuple):
    is_in: np.ndarray
    scores: np.ndarray  # above 0 for "in", and further from 0 the surer

    def right_and_made(self, least_score: float = 0) -> tuple[int, int]:
        is_made = np.abs(self.scores) >= least_score
        return int(((self.scores > 0) == self.is_in)[is_made].sum()), int(is_made.sum())


def run() -> None:
    header = ["Noise", "Runs", "Planted rows", "Guessed right", "Of the surest"]
    header += ["ε at least", "If the loss is Gaussian"]
    title = f"Planted rows: the claim is ε = {EPSILON:g}, and bounds hold at {1 - RISK:.0%}"
    print_table(title, header, _rows())


def _rows() -> Iterator[list[object]]:
    coins = np.random.default_rng(0)
    for share, runs in BUILDS:
        least_score = best_least_score(audited(share, runs // 4, coins))
        guesses = audited(share, runs, coins)
        (right, made), (sure_right, sure) = map(guesses.right_and_made, (0, least_score))
        yield [
            *(f"× {share:g}", runs, f"{made:,}", f"{right / made:.1%}"),
            f"{sure_right / sure:.1%} of {sure:,}",
            *(f"{lower_bound(guesses, least_score):.2f}", f"{gaussian_bound(guesses):.2f}"),
        ]


def lower_bound(guesses: Guesses, least_score: float) -> float:
    """Corollary 5.4 of Steinke, Nasr and Jagielski (2023). It assumes nothing of the mechanism."""
    right, made = guesses.right_and_made(least_score)

    def chance(epsilon: float) -> float:
        fewer = np.arange(1, right + 1)
        tails = stats.binom.sf(right - 1 - np.append(0, fewer), made, expit(epsilon))
        of_delta = ((tails[1:] - tails[0]) / fewer).max(initial=0)
        return float(tails[0] + 2 * len(guesses.scores) * DELTA * of_delta)

    return 0.0 if chance(0) > RISK else optimize.brentq(lambda e: chance(e) - RISK, 0, 30)


def best_least_score(pilot: Guesses) -> float:
    """`pilot` must be from other runs than those that are scored."""
    tried = np.quantile(np.abs(pilot.scores), 1 - np.array(_SHARES_GUESSED))
    return float(max(tried, key=lambda least_score: lower_bound(pilot, least_score)))


def gaussian_bound(guesses: Guesses) -> float:
    """Sharper, but it takes the mechanism to be Gaussian and the guesses to be independent."""
    right, made = guesses.right_and_made()
    accuracy = stats.beta.ppf(RISK, right, made - right + 1)  # Clopper and Pearson
    return gaussian_epsilon(2 * stats.norm.ppf(accuracy))


def gaussian_epsilon(shift: float) -> float:
    """Of noise with deviation 1, where one row moves the sum by `shift` (Balle and Wang, 2018)."""

    def excess_delta(epsilon: float) -> float:
        near, far = stats.norm.cdf(np.array([shift, -shift]) / 2 - epsilon / shift)
        return float(near - np.exp(epsilon) * far - DELTA)

    return optimize.brentq(excess_delta, 0, 200) if shift > 0 and excess_delta(0) > 0 else 0.0


def audited(share_of_noise: float, runs: int, coins: np.random.Generator) -> Guesses:
    """No row is in two runs, so all the runs together have the ε of one."""
    sampler = noise.with_gaussian

    def cut(values: np.ndarray, deviation: float) -> np.ndarray:
        return sampler(values, share_of_noise * deviation)

    is_in, scores = coins.random((runs, len(CODES))) < 0.5, []
    known = BoundedSums(_site(np.zeros(len(CODES), bool))[1])
    for own in is_in:
        plan, holdings = _site(own)
        sites = _Overheard(PrivateHost(plan, holdings, {}), holdings)
        with mock.patch.object(noise, "with_gaussian", cut):
            coordinate(plan, sites)
        scores.append(_scores(plan, sites.heard, known))
    return Guesses(is_in.ravel(), np.concatenate(scores))


def _site(is_in: np.ndarray) -> tuple[Plan, Holdings]:
    """A planted row has the other label than the rest of its code, for the longest gradient.

    A site by itself adds just the accounted noise, which is the least that a sum can have.
    """
    by_code = pl.DataFrame({"code": CODES, "y": _PLANTED_LABELS})
    known = by_code.with_columns(y=1 - pl.col("y"))
    rows = pl.concat([*[known] * _ROWS_OF_A_CODE, by_code.filter(is_in)])
    federation = load_federation(
        {
            "label": "y",
            "privacy": {"epsilon": EPSILON, "delta": DELTA},
            "dictionary": {"code": {"values": CODES}},
            "sites": {"only": {"data": rows, "test": rows.head(1)}},
        }
    )
    return federation.plan(), prepare(federation, 0, sites=["only"])


class _Overheard(LocalSites):
    """Keeps each sum that the coordinator is given."""

    def __init__(self, host: PrivateHost, holdings: Holdings) -> None:
        super().__init__(host, holdings)
        self.heard: list[tuple[NoisyRequest, NoisySum]] = []

    def total(self, request: Any, reply: type) -> Any:
        self.heard.append((request, answer := super().total(request, reply)))
        return answer


def _scores(
    plan: Plan, heard: list[tuple[NoisyRequest, NoisySum]], known: BoundedSums
) -> np.ndarray:
    """Each coin by least squares, less a half, in standard errors."""
    budget, evidence = budget_of(plan), np.zeros(len(CODES))
    precision = 1e-6 * np.eye(len(CODES))
    for request, answer in heard:
        deviation = budget.deviation(request.release) / noise.PERSON
        unexplained = (answer.steps - known.exact(request)) / noise.PERSON / deviation
        effects = _effects(request, len(unexplained)) / deviation
        evidence += effects @ (unexplained - effects.sum(axis=0) / 2)
        precision += effects @ effects.T
    covariance = np.linalg.inv(precision)
    return covariance @ evidence / np.sqrt(covariance.diagonal())


def _effects(request: NoisyRequest, size: int) -> np.ndarray:
    """What each planted row would add to the sum, in people."""
    if isinstance(request, AskNoisyCounts):
        asked = request.categories.get("code")
        return _slots(asked) if asked else np.zeros((len(CODES), size))
    assert isinstance(request, AskNoisyGradient), f"the audit cannot read {request.release}"
    (feature,) = SharedColumns.from_json(request.columns).encoding.features
    slots, (weights,), (axes,) = _slots(feature.categories), request.weights, request.axes
    of_code = slots @ axes[:-1].reshape(feature.slots, feature.slots)
    errors = expit(slots @ weights[:-1] + weights[-1]) - _PLANTED_LABELS
    gradients = errors[:, None] * np.column_stack([of_code, np.full(len(CODES), axes[-1])])
    return gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1)


def _slots(listed: Sequence[str]) -> np.ndarray:
    """(planted rows, slots). After the listed codes come any other, and a blank."""
    place = {code: at for at, code in enumerate(listed)}
    return np.eye(len(listed) + 2)[[place.get(code, len(listed)) for code in CODES]]
