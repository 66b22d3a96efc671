"""One shared model over skewed sites: the federation-wide equal-opportunity gap on Adult."""

from collections.abc import Iterator

import numpy as np

from benchmarks import systems
from benchmarks.systems import REWEIGHED, Judged
from benchmarks.tables import print_table
from evenhand.experiments import federations

_SEEDS = 3
_CASES = ((0.1, False), (0.5, False), (0.5, True))  # α, and `use_sensitive`
_ROWS = {
    "`fedavg`": {"method": "fedavg"},
    "`fairfed` over reweighing": {"method": "fairfed", "mitigation": "reweighing"},
    "`fairfed` over FairBatch": {"method": "fairfed", "mitigation": "fairbatch"},
    "`fedfb`": {"method": "fedfb"},
}


def run() -> None:
    header = ("α", "Sex is a feature", "Method", "Pooled accuracy", "Mean gap", "Worst gap")
    print_table(f"Adult at five skewed sites, {_SEEDS} seeds", header, _rows())


def _rows() -> Iterator[tuple]:
    for alpha, reads_sex in _CASES:
        cases = [(federations.skewed("adult", alpha, seed=seed), seed) for seed in range(_SEEDS)]
        for name, keys in _ROWS.items():
            runs = [systems.evenhand(*case, use_sensitive=reads_sex, **keys) for case in cases]
            yield f"{alpha:g}", "yes" if reads_sex else "no", name, *_figures(runs)
    # Pooling undoes the partition, so one seed and one α say it all.
    pooled = systems.peer(REWEIGHED, federations.skewed("adult", _CASES[-1][0]), 0)
    yield "", "yes", REWEIGHED, *_figures([pooled])


def _figures(runs: list[Judged]) -> tuple[float, float, float]:
    accuracy, gap = (np.array([r.pooled()[m] for r in runs]) for m in ("accuracy", "opportunity"))
    return accuracy.mean(), gap.mean(), gap.max()
