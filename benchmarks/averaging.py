"""One shared model over skewed sites: the federation-wide equal-opportunity gap on Adult."""

from collections.abc import Iterator

import numpy as np

from benchmarks import systems
from benchmarks.systems import Judged
from benchmarks.tables import print_table
from evenhand.experiments import federations

_SEEDS = 3
_ALPHAS = (0.1, 0.5)
_ROWS = {
    "`fedavg`": {"method": "fedavg"},
    "`fairfed` over reweighing": {"method": "fairfed", "mitigation": "reweighing"},
    "`fairfed` over FairBatch": {"method": "fairfed", "mitigation": "fairbatch"},
    "`fedfb`": {"method": "fedfb"},
}


def run() -> None:
    header = ("α", "Method", "Pooled accuracy", "Mean gap", "Worst gap")
    print_table(f"Adult at five skewed sites, {_SEEDS} seeds", header, _rows())


def _rows() -> Iterator[tuple]:
    for alpha in _ALPHAS:
        cases = [(federations.skewed("adult", alpha, seed=seed), seed) for seed in range(_SEEDS)]
        for name, keys in _ROWS.items():
            yield f"{alpha:g}", name, *_figures([systems.evenhand(*case, **keys) for case in cases])


def _figures(runs: list[Judged]) -> tuple[float, float, float]:
    accuracy, gap = (np.array([r.pooled()[m] for r in runs]) for m in ("accuracy", "opportunity"))
    return accuracy.mean(), gap.mean(), gap.max()
