"""How often an interval holds the true gap of a label with four classes."""

from dataclasses import dataclass

import numpy as np

from benchmarks.tables import print_table
from evenhand.fairness.counts import gap
from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES, definitions_for
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.verdicts import estimate

TRIALS = 4000

_CLASSES = ("a", "b", "c", "d")
# [group, label, decided]: how `fhn`, with no constraint, decides the two studies' held-out women
# and men. The students' last class is given to one in a thousand.
STROKE = np.array(
    [
        [[521, 480, 17, 25], [298, 1447, 93, 71], [27, 369, 171, 102], [23, 282, 114, 127]],
        [[303, 559, 44, 43], [172, 1338, 177, 117], [22, 548, 352, 183], [26, 420, 211, 252]],
    ]
)
STUDENTS = np.array(
    [
        [[981, 137, 967, 1], [414, 222, 849, 0], [594, 171, 1901, 5], [133, 28, 505, 4]],
        [[1370, 102, 942, 3], [656, 172, 836, 1], [835, 111, 1802, 4], [181, 9, 449, 8]],
    ]
)


@dataclass(frozen=True)
class Population:
    name: str
    sizes: tuple[int, ...]
    cells: np.ndarray  # in proportion to the rows, by group, label and decision
    favourable: int | None = None
    mean_rows: int = 1  # of a unit, whose rows are copies of each other
    sigma: float = 0  # of lognormal weights

    def draw(self, rng: np.random.Generator) -> Tally:
        names, flat = tuple(map(str, range(len(self.sizes)))), self.cells.reshape(-1, 16)
        counts = rng.multinomial(self.sizes, flat / flat.sum(axis=1, keepdims=True))
        if self.mean_rows == 1 and not self.sigma:
            return Tally("group", names, counts.reshape(-1, 4, 4), classes=_CLASSES)
        units = np.repeat(np.arange(counts.size), counts.ravel())
        unit = np.repeat(np.arange(len(units)), rng.geometric(1 / self.mean_rows, len(units)))
        weight = rng.lognormal(0, self.sigma, len(units))[unit] if self.sigma else None
        group, label, decided = np.unravel_index(units[unit], self.cells.shape)
        return tally("group", names, group, label, decided, unit, weight, classes=_CLASSES)


def _alike(cells: np.ndarray, groups: int) -> np.ndarray:
    return np.array([cells.sum(axis=0)] * groups)


_RARE = STROKE * np.array([1, 1, 1, 0.05])[:, None]
POPULATIONS = (
    Population("Stroke, all sites: 4,200 and 4,800", (4200, 4800), STROKE),
    Population("Stroke, a usual site: 120 and 130", (120, 130), STROKE),
    Population("Stroke, 500 beside 12", (500, 12), STROKE),
    Population("Stroke, one class in 1% of 300 and 300", (300, 300), _RARE),
    Population("Stroke, no gap, 4,200 and 4,800", (4200, 4800), _alike(STROKE, 2)),
    Population("Stroke, no gap, 120 and 130", (120, 130), _alike(STROKE, 2)),
    Population("Stroke, favourable class only", (4200, 4800), STROKE, favourable=3),
    Population("The same with no gap", (4200, 4800), _alike(STROKE, 2), favourable=3),
    Population("Stroke, 300 and 300 units of 3 rows", (300, 300), STROKE, mean_rows=3),
    Population("Stroke, 500 and 500, weights of σ 1", (500, 500), STROKE, sigma=1),
    Population("Students, all sites: 6,900 and 7,500", (6900, 7500), STUDENTS),
    Population("Students, a small site: 150 and 200", (150, 200), STUDENTS),
    Population("Students, no gap, 6,900 and 7,500", (6900, 7500), _alike(STUDENTS, 2)),
    Population("Students, the rare class only", (6900, 7500), STUDENTS, favourable=3),
    Population("Students, no gap, 4 groups of 2,000", (2000,) * 4, _alike(STUDENTS, 4)),
    Population("Students, 4 groups, 3,000 down to 20", (3000, 600, 100, 20), STUDENTS[[0, 1] * 2]),
)


def simulate(population: Population, trials: int) -> dict[str, tuple[float, float]]:
    """By definition: the coverage and mean width, over the trials in which there was a gap.

    The truth is over all classes and groups, even where a sample lacks some.
    """
    rng = np.random.default_rng(0)
    samples = [population.draw(rng) for _ in range(trials)]
    figures = {}
    for name, definition in definitions_for(_CLASSES, population.favourable).items():
        found = [estimate(definition, [sample]) for sample in samples]
        low, high = np.array([(one.low, one.high) for one in found if one.comparisons]).T
        truth = float(gap(definition, population.cells))
        figures[name] = float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low))
    return figures


def run() -> None:
    def row(population: Population) -> list[str]:
        figures = simulate(population, TRIALS).values()
        return [population.name, *(f"{held:.3f} ({width:.3f})" for held, width in figures)]

    print_table(
        f"Simulated coverage (and mean width) with four classes, {TRIALS:,} trials each",
        ["Population", *(f"`{name}`" for name in DEFINITIONS_FOR_CLASSES)],
        map(row, POPULATIONS),
    )
