"""How often an interval holds the true gap, by simulation and by enumeration, and its width."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from benchmarks.enumeration import mover_floors, width_ratios, worst_error, worst_false_alarm
from benchmarks.tables import print_table
from benchmarks.weight_spreads import Weights, lognormal, pareto, rarely
from evenhand.evidence.auc import areas
from evenhand.fairness.counts import gap, rates, spread
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.fairness.intervals import pair_floors
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.verdicts import Estimate, estimate

TRIALS = 4000

_GAPS_TRIED = 200
_AUCS = (0.5, 0.75, 0.9, 0.98)
# Those of guarantees, of the 95% interval, and of its fair end with up to 500 groups.
_TAILS = (0.5, 0.2, 0.05, 0.025, 0.01, 1e-3, 1e-5, 1e-7)
_SIZES = (
    *((1, 1), (2, 2), (2, 5), (4, 4), (10, 10), (7, 23), (40, 40), (100, 100), (300, 500)),
    *((1, 300), (3, 100), (10, 200), (20, 400), (30, 600), (50, 1000), (6, 2000), (17, 5000)),
)
# Among the hardest for a wrong `violated`: a vast group adds no slack, and equal ones add little.
_MORE_SIZES = ((12, 200_000), (30, 100_000), (72, 20_000), (84, 20_000), (81, 81), (1000, 1000))
_ORDINARY_SIZES = (
    *((100, other) for other in (100, 120, 150, 200, 250, 300, 500, 1000, 10_000, 1_000_000)),
    *((200, 200), (200, 1000), (500, 500), (1000, 1000), (1000, 10_000), (100_000, 100_000)),
)


@dataclass(frozen=True)
class Population:
    """Groups of fixed sizes, each with its own true and false positive rates."""

    name: str
    sizes: tuple[int, ...]
    true_positive: tuple[float, ...]
    false_positive: tuple[float, ...]
    favourable: float = 0.4
    # For units that are not selected, then for those that are.
    mean_rows: tuple[int, int] = (1, 1)
    weights: Weights | None = None

    def cells(self) -> np.ndarray:
        """In proportion to the weighted rows, by group, label and decision."""
        return self._units() * self.mean_rows * (self.weights.means if self.weights else 1)

    def _units(self) -> np.ndarray:
        selected = np.stack([self.false_positive, self.true_positive], axis=1)
        label = np.array([1 - self.favourable, self.favourable])
        return np.stack([1 - selected, selected], axis=2) * label[:, None]

    def draw(self, rng: np.random.Generator) -> Tally:
        """A unit's rows are copies of each other, the hardest case for an interval."""
        names = tuple(map(str, range(len(self.sizes))))
        counts = rng.multinomial(self.sizes, self._units().reshape(-1, 4))
        if self.mean_rows == (1, 1) and self.weights is None:
            return Tally("group", names, counts.reshape(-1, 2, 2))
        units = np.repeat(np.arange(counts.size), counts.ravel())
        copies = rng.geometric(1 / np.array(self.mean_rows)[units % 2])
        unit = np.repeat(np.arange(len(units)), copies)
        cell = units[unit]
        weight = None
        if self.weights is not None:
            weight = self.weights.draw(rng, units % 2, units // 4 == len(names) - 1)[unit]
        shared = None if self.mean_rows == (1, 1) else unit
        return tally("group", names, cell // 4, cell % 4 >= 2, cell % 2 == 1, shared, weight)


def _steps(first: float, last: float, groups: int) -> tuple[float, ...]:
    return tuple(np.linspace(first, last, groups))


POPULATIONS = (
    Population("2 groups of 200, equal at 0.3", (200, 200), (0.3, 0.3), (0.3, 0.3)),
    Population("2 groups of 200, 0.25 and 0.35", (200, 200), (0.25, 0.35), (0.25, 0.35)),
    Population("2 groups of 5,000, equal", (5000, 5000), (0.7, 0.7), (0.2, 0.2)),
    Population("2 groups of 5,000, far apart", (5000, 5000), (0.8, 0.4), (0.4, 0.1)),
    Population("500 beside 8", (500, 8), (0.8, 0.5), (0.3, 0.1)),
    Population("2 groups of 10", (10, 10), (0.9, 0.4), (0.5, 0.2)),
    Population("rates near 0", (300, 60), (0.01, 0.06), (0.002, 0.02)),
    Population("rates near 1", (300, 60), (0.999, 0.93), (0.99, 0.9)),
    Population("8 groups of 2,000, equal", (2000,) * 8, (0.7,) * 8, (0.2,) * 8),
    Population("8 groups of 2,000, two camps", (2000,) * 8, (0.7, 0.6) * 4, (0.3, 0.2) * 4),
    Population(
        "6 groups, 3,000 down to 4",
        (3000, 800, 200, 50, 12, 4),
        _steps(0.8, 0.4, 6),
        _steps(0.3, 0.1, 6),
    ),
    Population("30 groups of 40", (40,) * 30, _steps(0.9, 0.3, 30), _steps(0.5, 0.1, 30)),
    Population("2 x 300 units of 7 rows", (300, 300), (0.7, 0.5), (0.3, 0.2), 0.4, (7, 7)),
    Population("100 units beside 8, of 7 rows", (100, 8), (0.7, 0.5), (0.3, 0.2), 0.4, (7, 7)),
    Population(
        "300 units beside 60, 7 rows if selected", (300, 60), (0.3, 0.1), (0.1, 0.03), 0.4, (1, 7)
    ),
    Population(
        "100 units beside 20, 7 rows if selected", (100, 20), (0.5, 0.3), (0.2, 0.1), 0.4, (1, 7)
    ),
)


def _weighted(
    name: str, sizes: tuple[int, int], weights: Weights, mean_rows: tuple[int, int] = (1, 1)
) -> Population:
    title = f"{sizes[0]:,} beside {sizes[1]:,}, {name}"
    return Population(title, sizes, (0.6, 0.4), (0.2, 0.08), 0.4, mean_rows, weights)


_EVEN, _MILD, _WIDE, _VERY_WIDE = map(lognormal, (0, 0.6, 1, 1.5))
WEIGHTED_POPULATIONS = (
    _weighted("lognormal σ 0.6", (2000, 2000), Weights((_MILD, _MILD))),
    _weighted(
        "σ 0.6, a tenth in the small group", (1000, 200), Weights((_MILD, _MILD), (1, 1), 0.1)
    ),
    _weighted("σ 1.5", (1000, 1000), Weights((_VERY_WIDE, _VERY_WIDE))),
    _weighted("σ 1, 5 times if selected", (500, 500), Weights((_WIDE, _WIDE), (1, 5))),
    _weighted("σ 1, 5 times if not selected", (500, 500), Weights((_WIDE, _WIDE), (5, 1))),
    _weighted("σ 1, 10 times in the small group", (500, 15), Weights((_WIDE, _WIDE), (1, 3), 10)),
    _weighted("σ 1.5 only if selected", (1000, 40), Weights((_EVEN, _VERY_WIDE), (1, 3))),
    _weighted("Pareto 1.5 only if selected", (300, 300), Weights((_EVEN, pareto(1.5)), (1, 3))),
    _weighted("σ 1, 4 rows if selected", (300, 40), Weights((_WIDE, _WIDE), (1, 3)), (1, 4)),
    # Many samples hold no heavy row at all, and no interval could know of them.
    _weighted(
        "2% of the selected weigh 30", (200, 200), Weights((_EVEN, rarely(0.02, 30)), (1, 1.58))
    ),
)


def auc_coverage(
    auc: float, classes: tuple[int, int], trials: int, sigma: float = 0, mean_rows: int = 1
) -> float:
    """With normal scores, lognormal weights, and units whose rows are copies of each other."""
    rng, size = np.random.default_rng(0), sum(classes)
    label = np.tile(np.arange(size) < classes[0], trials)
    score = rng.normal(size=len(label)) + label * ndtri(auc) * math.sqrt(2)
    unit = np.repeat(np.arange(len(label)), rng.geometric(1 / mean_rows, len(label)))
    weight = lognormal(sigma)(rng, len(label))[unit]
    _, low, high = areas(unit // size, trials, label[unit], score[unit], weight, unit)
    return float(np.mean((low <= auc) & (auc <= high)))


def _auc_coverages() -> Iterator[list[object]]:
    for name, design in (("Plain", ()), ("Weights, σ 1", (1,)), ("Units of 3 rows", (0, 3))):
        for classes in ((3, 30), (10, 100), (30, 30), (50, 400)):
            found = (auc_coverage(auc, classes, TRIALS, *design) for auc in _AUCS)
            yield [name, "{} and {}".format(*classes), *found]


def simulate(population: Population, trials: int) -> dict[str, tuple[float, float]]:
    """By definition: the coverage and mean width, over the trials in which there was a gap."""
    rng = np.random.default_rng(0)
    samples = [population.draw(rng) for _ in range(trials)]
    figures = {}
    for name, definition in DEFINITIONS.items():
        found = [estimate(definition, [sample]) for sample in samples]
        found = [one for one in found if one.comparisons]
        whole = float(gap(definition, population.cells()))
        truth = [
            _compared_gap(definition, population, one) if one.left_out else whole for one in found
        ]
        low, high = np.array([(one.low, one.high) for one in found]).T
        covered = (low - 1e-12 <= truth) & (truth <= high + 1e-12)
        figures[name] = (float(covered.mean()), float((high - low).mean()))
    return figures


def _compared_gap(definition: Definition, population: Population, found: Estimate) -> float:
    """An interval speaks for the groups that it does not name as left out."""
    gaps = [
        float(spread(rates(one.rate, population.cells())[one.members], definition.is_ratio))
        for one in found.comparisons
    ]
    return max(gaps)


def _errors() -> Iterator[list[str]]:
    for tail in _TAILS:
        worst = [
            max(worst_error(sizes, tail, is_ratio, _GAPS_TRIED, method) for sizes in _SIZES)
            for method in (pair_floors, mover_floors)
            for is_ratio in (False, True)
        ]
        yield [f"{chance:.4g}" for chance in (tail, *worst)]


def _false_alarms() -> Iterator[list[str]]:
    all_sizes = _SIZES + _MORE_SIZES
    for is_ratio, tolerances in ((False, (0.2, 0.1, 0.05, 0.02, 0)), (True, (0.8, 0.9, 0.95, 1))):
        for tolerance in tolerances:
            worst = max(worst_false_alarm(sizes, tolerance, is_ratio) for sizes in all_sizes)
            yield ["Ratio" if is_ratio else "Difference", str(tolerance), f"{worst:.4f}"]


def _widths() -> Iterator[list[object]]:
    for groups in (2, 8):
        for is_ratio in (False, True):
            pairs = math.comb(groups, 2)
            ratios = np.array([width_ratios(sizes, is_ratio, pairs) for sizes in _ORDINARY_SIZES])
            yield [groups, "Ratio" if is_ratio else "Difference", ratios.mean(), ratios.max()]


def print_simulated(what: str, populations: tuple[Population, ...]) -> None:
    rows = []
    for population in populations:
        figures = simulate(population, TRIALS)
        weakest = min(figures, key=lambda name: figures[name][0])
        rows.append([population.name, *figures["demographic_parity"], figures[weakest][0], weakest])
    print_table(
        f"Simulated coverage {what}, {TRIALS:,} trials each",
        ["Population", "Parity: coverage", "Parity: mean width", "Least coverage", "Which"],
        rows,
    )


def run() -> None:
    print_simulated("without weights", POPULATIONS)
    print_simulated("with weights", WEIGHTED_POPULATIONS)
    print_table(
        f"Simulated coverage of the AUC's interval, {TRIALS:,} trials each",
        ["Rows", "Positives and negatives", *(f"AUC {auc}" for auc in _AUCS)],
        _auc_coverages(),
    )
    print_table(
        f"Greatest exact error of one bound, over {len(_SIZES)} pairs of sizes",
        ["Promised", "Difference", "Ratio", "Version 0.1: difference", "Version 0.1: ratio"],
        _errors(),
    )
    print_table(
        "Greatest exact chance of a wrong `violated`, with the true gap on the tolerance",
        ["Gap", "Tolerance", "Chance"],
        _false_alarms(),
    )
    print_table(
        "Width of a pair's 95% interval over that of version 0.1, with 100 rows a group or more",
        ["Groups", "Gap", "Mean", "Greatest"],
        _widths(),
    )
