"""How often the bound on two groups' gap is wrong, summed over every outcome, and its width."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import gammaln

from evenhand.fairness.intervals import pair_bounds, pair_floors, rate_bounds
from evenhand.fairness.verdicts import TAIL

Sizes = tuple[int, int]
# Takes rates, sizes, a tail and whether the gap is a ratio, as `pair_floors` does.
Method = Callable[[np.ndarray, np.ndarray, float, bool], np.ndarray]

_OUTCOMES_AT_ONCE = 300
_LEVELS = 61


def mover_floors(rates: np.ndarray, sizes: np.ndarray, tail: float, is_ratio: bool) -> np.ndarray:
    """The bounds of version 0.1, to compare with: MOVER, widened where rates near 0 and 1 meet."""
    low, high = rate_bounds(rates, sizes, tail)
    first, second, low, high = rates[:, None], rates[None], low[:, None], high[None]
    if is_ratio:
        product, above, below = first * second, low * (2 * first - low), high * (2 * second - high)
        root = product + np.sqrt(np.maximum(product**2 - above * below, 0))
        return above / np.where(root > 0, root, np.inf)
    down, up = first - low, high - second
    pressed = down * up / np.maximum(first * (1 - second), 1e-300)
    return first - second - np.sqrt(down**2 + up**2 + 2 * pressed**3 * down * up)


def floors_between(
    rates: Iterable[np.ndarray], sizes: Sizes, tail: float, is_ratio: bool, method: Method
) -> np.ndarray:
    """[direction, first's rate, second's rate]: first against second, then second against first.

    Each rate is passed as a group of its own, so that one call bounds many outcomes.
    """
    first, second = rates
    blocks = []
    for some in np.array_split(second, len(second) // _OUTCOMES_AT_ONCE + 1):
        each_size = np.repeat(sizes, [len(first), len(some)])
        floors = method(np.concatenate([first, some]), each_size, tail, is_ratio)
        blocks.append(np.stack([way[: len(first), len(first) :] for way in (floors, floors.T)]))
    return np.concatenate(blocks, axis=2)


def worst_error(
    sizes: Sizes, tail: float, is_ratio: bool, gaps: int, method: Method = pair_floors
) -> float:
    """The greatest chance found that a bound, in either direction, is past the true gap.

    That chance peaks where the true gap is just short of a value that the bound can take. So the
    bounds of at most `gaps` outcomes are the true gaps tried.
    """
    forward, backward = floors_between(_outcomes(sizes), sizes, tail, is_ratio, method)
    worst = 0.0
    for floors, order in ((forward, sizes), (backward.T, sizes[::-1])):
        attained = floors if floors.size <= gaps else floors[_telling_hits(order, gaps)]
        for gap in np.unique(attained[attained > (0 if is_ratio else -1)]):
            worst = max(worst, _greatest_chance(floors >= gap, gap, is_ratio))
    return worst


def worst_false_alarm(sizes: Sizes, tolerance: float, is_ratio: bool) -> float:
    """The greatest chance of `violated`, by either group, when the true gap is the tolerance."""
    fair_end, _ = floors_between(_outcomes(sizes), sizes, TAIL, is_ratio, _fair_ends)
    violated = fair_end < tolerance if is_ratio else fair_end > tolerance
    gap = 1 / tolerance if is_ratio else tolerance
    return max(_greatest_chance(order, gap, is_ratio) for order in (violated, violated.T))


def width_ratios(sizes: Sizes, is_ratio: bool, pairs: int = 1) -> np.ndarray:
    """The 95% interval's width over that of version 0.1, at measured rates from 0.05 to 0.95."""
    rates = [np.linspace(0.05, 0.95, 91)] * 2
    widths = []
    for method in (pair_floors, mover_floors):
        hopeful = floors_between(rates, sizes, TAIL / pairs, is_ratio, method).max(axis=0)
        wary = floors_between(rates, sizes, TAIL, is_ratio, method).min(axis=0)
        fair_end = 1 / np.maximum(hopeful, 1) if is_ratio else -np.maximum(hopeful, 0)
        widths.append(fair_end - wary)
    return widths[0] / widths[1]


def _fair_ends(rates: np.ndarray, sizes: np.ndarray, tail: float, is_ratio: bool) -> np.ndarray:
    return pair_bounds(rates, sizes, tail, tail, is_ratio)[0]


def _outcomes(sizes: Sizes) -> list[np.ndarray]:
    return [np.arange(size + 1) / size for size in sizes]


def _telling_hits(sizes: Sizes, count: int) -> tuple[np.ndarray, ...]:
    """Outcomes for each group, mostly with few hits or few misses, where the skew is greatest."""
    rng = np.random.default_rng(0)
    hits = []
    for size in sizes:
        from_an_end = ((size + 2) ** rng.random(count)).astype(int) - 1
        hits.append(np.where(rng.random(count) < 0.5, from_an_end, size - from_an_end))
    return tuple(hits)


def _greatest_chance(happens: np.ndarray, gap: float, is_ratio: bool) -> float:
    """Of the [first's hits, second's hits] that are marked, over true rates that have this gap."""
    level = np.linspace(0, 1, _LEVELS)
    for _ in range(2):  # Crowds the levels towards rates of 0 and 1.
        level = np.sin(level * np.pi / 2) ** 2
    if is_ratio:
        rates = level * min(gap, 1), level / max(gap, 1)
    else:
        rates = level * (1 - abs(gap)) + max(gap, 0), level * (1 - abs(gap)) + max(-gap, 0)
    first, second = map(_binomial, happens.shape, rates)
    return float(((first @ happens) * second).sum(axis=1).max())


def _binomial(outcomes: int, rates: np.ndarray) -> np.ndarray:
    """[rate, hits]. SciPy's `binom.pmf` would take most of the search's time."""
    hits = np.arange(outcomes)
    misses = hits[::-1]
    log_hit, log_miss = np.log(np.maximum([rates, 1 - rates], 1e-300))[..., None]
    ways = gammaln(outcomes) - gammaln(hits + 1) - gammaln(misses + 1)
    return np.exp(ways + hits * log_hit + misses * log_miss)
