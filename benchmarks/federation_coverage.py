"""How often the intervals under `federation_fairness` hold the true gap, and a site's true cost."""

from dataclasses import dataclass

import numpy as np

from benchmarks.tables import print_table
from evenhand.across_sites.outcome import SharedBound
from evenhand.dataset.holdings import Grouping, Rows
from evenhand.evidence.bounds import judge_bound
from evenhand.evidence.decisions import DecidedRows
from evenhand.evidence.shared_cost import shared_cost
from evenhand.fairness.counts import gap
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally, tally
from evenhand.fairness.tally_sums import from_sums, to_sums

TRIALS = 4000

_LINEAR = [name for name, definition in DEFINITIONS.items() if definition.is_linear]
_RECALL, _SHARE_OF_FALSE_ALARMS = 0.5, 0.4
# The shares of a site's rows that the bound makes wrong, and those that it makes right.
_CHANGES = ((0.002, 0), (0.01, 0), (0.03, 0.01), (0.05, 0.05), (0.15, 0.05))
_SITE_ROWS = (30, 100, 500, 5000)


@dataclass(frozen=True)
class Federation:
    """Each site treats its groups alike, so any gap comes from where the groups live."""

    name: str
    rows: tuple[int, ...]  # by site
    mix: np.ndarray  # [site, group]
    favourable: np.ndarray  # by site, the share of labels that are
    mean_rows: int = 1  # of a unit, whose rows are copies of each other
    sigma: float = 0  # of lognormal weights

    def cells(self) -> np.ndarray:
        """[site, group, label, decision]: shares of each site's rows."""
        base = self.favourable
        selected = np.stack([_SHARE_OF_FALSE_ALARMS * base, _RECALL + base / 2], axis=1)
        label = np.stack([1 - base, base], axis=1)
        by_site = np.stack([1 - selected, selected], axis=2) * label[:, :, None]
        return self.mix[:, :, None, None] * by_site[:, None]

    def draw(self, rng: np.random.Generator) -> Tally:
        """As a deployment has it: from the sum of the sites' counts."""
        groups = tuple(map(str, range(self.mix.shape[1])))
        counts = rng.multinomial(self.rows, self.cells().reshape(len(self.rows), -1))
        if self.mean_rows == 1 and not self.sigma:
            sites = [Tally("group", groups, counts.sum(axis=0).reshape(-1, 2, 2))]
        else:
            sites = [self._site(groups, own, rng) for own in counts]
        return from_sums("group", groups, np.sum([to_sums(site) for site in sites], axis=0))

    def _site(self, groups: tuple[str, ...], counts: np.ndarray, rng: np.random.Generator) -> Tally:
        units = np.repeat(np.arange(counts.size), counts)
        unit = np.repeat(np.arange(len(units)), rng.geometric(1 / self.mean_rows, len(units)))
        weight = rng.lognormal(0, self.sigma, len(units))[unit]
        group, label, selected = np.unravel_index(units[unit], (len(groups), 2, 2))
        return tally("group", groups, group, label, selected, unit, weight / weight.mean())


def _two_groups(*first: float) -> np.ndarray:
    return np.column_stack([first, 1 - np.array(first)])


_FIVE = (4000, 2500, 1500, 700, 300)
_FIVE_SMALL = (200, 120, 80, 40, 15)
_UNEVEN, _BASES = _two_groups(0.05, 0.6, 0.3, 0.9, 0.5), np.array([0.35, 0.15, 0.25, 0.1, 0.2])
_RACES = np.random.default_rng(0).dirichlet([7, 1.2, 0.6, 0.5, 0.1], 50)
FEDERATIONS = (
    Federation("5 sites, 9,000 rows", _FIVE, _UNEVEN, _BASES),
    Federation("The same, with sites alike and no gap", _FIVE, _UNEVEN, np.full(5, 0.25)),
    Federation("The same, with mixes alike and no gap", _FIVE, _two_groups(*[0.3] * 5), _BASES),
    Federation("5 sites, 455 rows", _FIVE_SMALL, _UNEVEN, _BASES),
    Federation("2 sites of 1,000, one group each", (1000, 1000), np.eye(2), _BASES[:2]),
    Federation("50 sites of 200, 5 groups, one of 1%", (200,) * 50, _RACES, _RACES[:, 0] / 2),
    Federation("5 sites, 455 units of 3 rows", _FIVE_SMALL, _UNEVEN, _BASES, mean_rows=3),
    Federation("5 sites, 9,000 rows, weights of σ 0.6", _FIVE, _UNEVEN, _BASES, sigma=0.6),
)


def simulate(federation: Federation, trials: int) -> dict[str, tuple[float, float]]:
    """By definition: the coverage and mean width."""
    rng = np.random.default_rng(0)
    samples = [federation.draw(rng) for _ in range(trials)]
    everyone, figures = np.tensordot(federation.rows, federation.cells(), 1), {}
    for name in _LINEAR:
        truth = round(float(gap(DEFINITIONS[name], everyone)), 12)
        found = [judge_bound(SharedBound(name, truth, None, False), [one]) for one in samples]
        low, high = np.array([(one.low, one.high) for one in found], float).T
        figures[name] = float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low))
    return figures


def cost_coverage(size: int, made_wrong: float, made_right: float, trials: int) -> float:
    rng, nobody = np.random.default_rng(0), Grouping("", (), np.full(size, -1))
    rows, covered = Rows(np.arange(size), np.ones(size, bool), nobody, (), None), 0
    for _ in range(trials):
        luck = rng.random(size)
        released, without = (
            DecidedRows(luck, right, []) for right in (luck >= made_wrong, luck < 1 - made_right)
        )
        cost = shared_cost(rows, released, without)
        assert cost.low is not None and cost.high is not None
        covered += cost.low <= made_wrong - made_right <= cost.high
    return covered / trials


def run() -> None:
    def row(federation: Federation) -> list[object]:
        figures = simulate(federation, TRIALS)
        least = min(coverage for coverage, _ in figures.values())
        return [federation.name, *figures["demographic_parity"], least]

    print_table(
        f"Simulated coverage of the federation's gap, {TRIALS:,} trials each",
        ["Federation", "Parity: coverage", "Parity: mean width", "Least coverage"],
        map(row, FEDERATIONS),
    )
    print_table(
        f"Simulated coverage of a site's cost, {TRIALS:,} trials each",
        ["Held-out rows", *(f"{wrong:.1%} and {right:.0%}" for wrong, right in _CHANGES)],
        ([size, *(cost_coverage(size, *one, TRIALS) for one in _CHANGES)] for size in _SITE_ROWS),
    )
