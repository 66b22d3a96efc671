"""FairFed's table: seven methods at five sites, from nearly pure sites to identical ones."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import polars as pl

from evenhand.experiments import federations, measures
from evenhand.experiments.published import FAIRFED_ACCURACY, FAIRFED_ALPHAS, FAIRFED_GAP
from evenhand.experiments.trials import DATA_NAMES, Presentation, Record, band, train
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure

SEEDS = 3
_QUICK_ROUNDS = 4
_LOCAL = "Local / best"
# A row's method, and the mitigations to try under it.
_ROWS: dict[str, tuple[str, tuple[str | None, ...]]] = {
    "FedAvg": ("fedavg", (None,)),
    _LOCAL: ("fair-fedavg", ("reweighing", "fairrep", "fairbatch")),
    "Global RW": ("global-reweighing", (None,)),
    "FedFB": ("fedfb", (None,)),
    "FairFed / RW": ("fairfed", ("reweighing",)),
    "FairFed / FairRep": ("fairfed", ("fairrep",)),
    "FairFed / FairBatch": ("fairfed", ("fairbatch",)),
}


def cases(quick: bool) -> list[Record]:
    skews = [("adult", 0.5)] if quick else product(DATA_NAMES, FAIRFED_ALPHAS)
    return [{"data": data, "alpha": alpha, "method": row} for data, alpha in skews for row in _ROWS]


def run(trial: Record, quick: bool) -> list[Record]:
    method, mitigations = _ROWS[trial["method"]]
    settings = federations.skewed(trial["data"], trial["alpha"], seed=trial["seed"])
    settings |= {"method": method, "model": "logistic", "track": "equal_opportunity"}
    if quick:
        settings["training"] = {"rounds": _QUICK_ROUNDS}
    records = []
    for mitigation in mitigations:
        # A site with no constraint to steer by keeps the weights as they were published.
        unsteered: dict[str, Any] = {"fairness": {}} if mitigation == "reweighing" else {}
        outcome, seconds = train(settings | {"mitigation": mitigation} | unsteered, trial["seed"])
        held_out = measures.measures(measures.site_counts(outcome).sum(axis=0))
        training = measures.measures(measures.site_counts(outcome, "train").sum(axis=0))
        records.append(
            {
                "mitigation": mitigation or "",
                "accuracy": float(held_out["accuracy"]),
                "signed_gap": float(held_out["signed_opportunity"]),
                "gap": float(held_out["opportunity"]),
                "train_gap": float(training["opportunity"]),
                "seconds": seconds,
            }
        )
    return records


def present(runs: pl.DataFrame) -> Presentation:
    # "Best" is by the gap on training rows, so the held-out figures are not picked.
    cell = ("data", "alpha", "method")
    runs = runs.with_columns(pl.mean("train_gap").over(*cell, "mitigation")).filter(
        pl.col("mitigation") == pl.col("mitigation").sort_by("train_gap").first().over(cell)
    )
    tables, figures = [], {}
    for (data,), of_data in runs.group_by("data", maintain_order=True):
        name = f"FairFed, {DATA_NAMES[data]}"
        best = of_data.filter(method=_LOCAL).unique("alpha").sort("alpha")["mitigation"]
        tables += [
            _table(f"{name}: accuracy", of_data, "accuracy", FAIRFED_ACCURACY[data]),
            _table(
                f"{name}: signed equal-opportunity gap", of_data, "signed_gap", FAIRFED_GAP[data]
            ),
            _table(f"{name}: absolute gap", of_data, "gap")._replace(
                note="Ours, then the published figure in brackets. Means over seeds, on all sites' "
                "held-out rows together. Signed gaps of different seeds can cancel; absolute ones "
                f"cannot. The best local mitigation, by α: {', '.join(best)}."
            ),
        ]
        title = f"{name}: ours (mean and standard deviation over seeds) and the published figures"
        figures["" if data == "adult" else f"-{data}"] = chart(
            title, _panels(data, of_data), 4, same_scale=True
        )
    return Presentation(tables, figures)


def _table(
    title: str,
    runs: pl.DataFrame,
    measure: str,
    published: Mapping[str, tuple[float, ...]] | None = None,
) -> Table:
    alphas = runs["alpha"].unique().sort().to_list()
    signed = measure == "signed_gap"

    def cell(method: str, alpha: float) -> str:
        mean = runs.filter(method=method, alpha=alpha).select(pl.mean(measure)).item()
        ours = figure(mean, signed=signed)
        if published is None:
            return ours
        return f"{ours} ({figure(published[method][FAIRFED_ALPHAS.index(alpha)], signed=signed)})"

    rows = [[method, *(cell(method, alpha) for alpha in alphas)] for method in _ROWS]
    return Table(title, ["Method", *(f"α = {alpha:g}" for alpha in alphas)], rows)


def _panels(data: str, runs: pl.DataFrame) -> list[Panel]:
    at = range(len(FAIRFED_ALPHAS))
    runs = runs.with_columns(at=pl.col("alpha").replace_strict(FAIRFED_ALPHAS, at))
    return [
        Panel(
            method,
            "α (small is more skewed)",
            label,
            [
                band("ours", runs.filter(method=method), "at", measure),
                Series("published", at, published[data][method], style="rings", colour=1),
            ],
            [f"{alpha:g}" for alpha in FAIRFED_ALPHAS],
            guides=guides,
            guide_label="no gap",
        )
        for method in _ROWS
        for measure, label, published, guides in (
            ("accuracy", "accuracy", FAIRFED_ACCURACY, ()),
            ("signed_gap", "signed equal-opportunity gap", FAIRFED_GAP, (0.0,)),
        )
    ]
