"""How many decisions change when a federation is retrained with a tenth more rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

import evenhand
from benchmarks.studies import SEEDS, STUDIES, Settings
from benchmarks.tables import print_table

CONSTRAINTS = {
    "none": {},
    "parity 0.05": {"fairness": {"demographic_parity": 0.05}},
    "equalized odds 0.05": {"fairness": {"equalized_odds": 0.05}},
}
# At a cut of 0.5 hardly anyone is flagged in this study, and no decision could change.
_OPERATING_POINTS = {"readmission": {"decision": {"share": 0.15}}}


def run(names: Iterable[str] = STUDIES, seeds: Sequence[int] = SEEDS, **keys: object) -> None:
    print_table(
        f"Retraining with a tenth more rows, {len(seeds)} seeds",
        (
            *("Study", "Constraint", "Changed afresh", "Changed with `--from` (most)"),
            *("Accuracy, less afresh", "AUC, less afresh"),
        ),
        (_row(name, constraint, seeds, keys) for name in names for constraint in CONSTRAINTS),
    )


def _row(name: str, constraint: str, seeds: Sequence[int], keys: Settings) -> tuple:
    keys = keys | CONSTRAINTS[constraint] | _OPERATING_POINTS.get(name, {})
    figures = np.array([_trial(STUDIES[name](seed) | keys, seed) for seed in seeds])
    afresh, retrained, accuracy, auc = figures.mean(axis=0)
    changed = f"{retrained:.1%} ({figures[:, 1].max():.1%})"
    return name, constraint, f"{afresh:.1%}", changed, f"{accuracy:+.4f}", f"{auc:+.4f}"


def _trial(settings: Settings, seed: int) -> list[float]:
    rows = settings["data"].sample(fraction=1, shuffle=True, seed=seed)
    earlier = evenhand.train(settings | {"data": rows[: rows.height * 10 // 11]}, seed=seed)
    afresh = evenhand.train(settings | {"data": rows}, seed=seed)
    retrained = evenhand.train(settings | {"data": rows}, seed=seed, from_run=earlier)
    before, *after = (_decisions(run, settings["test"]) for run in (earlier, afresh, retrained))
    gains = [_mean(retrained, figure) - _mean(afresh, figure) for figure in ("accuracy", "auc")]
    return [*((before != decisions).mean() for decisions in after), *gains]


def _decisions(run: evenhand.Run, rows: pl.DataFrame) -> pl.Series:
    return evenhand.predict(run, rows, on_warning=lambda _: None)["prediction"]


def _mean(run: evenhand.Run, figure: str) -> float:
    return float(np.mean([site[figure] for site in run.results["sites"].values()]))
