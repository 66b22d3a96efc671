"""FairFed's table: seven methods at five sites, from nearly pure sites to identical ones."""

from collections.abc import Mapping
from itertools import product

import polars as pl

from evenhand.experiments import federations, measures
from evenhand.experiments.published import FAIRFED_ACCURACY, FAIRFED_ALPHAS, FAIRFED_GAP
from evenhand.experiments.trials import DATA_NAMES, QUICK_ROUNDS, Presentation, Row, band, train
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure

SEEDS = 3
_LOCAL = "Local / best"
# By the table's name for it: a method, and the mitigations to try under it.
_METHODS: dict[str, tuple[str, tuple[str | None, ...]]] = {
    "FedAvg": ("fedavg", (None,)),
    _LOCAL: ("fair-fedavg", ("reweighing", "fairrep", "fairbatch")),
    "Global RW": ("global-reweighing", (None,)),
    "FedFB": ("fedfb", (None,)),
    "FairFed / RW": ("fairfed", ("reweighing",)),
    "FairFed / FairRep": ("fairfed", ("fairrep",)),
    "FairFed / FairBatch": ("fairfed", ("fairbatch",)),
}


def cases(quick: bool) -> list[Row]:
    skews = [("adult", 0.5)] if quick else product(DATA_NAMES, FAIRFED_ALPHAS)
    return [
        {"data": data, "alpha": alpha, "method": method}
        for (data, alpha), method in product(skews, _METHODS)
    ]


def run(trial: Row, quick: bool) -> list[Row]:
    method, mitigations = _METHODS[trial["method"]]
    settings = federations.skewed(trial["data"], trial["alpha"], seed=trial["seed"])
    settings |= {"method": method, "model": "logistic", "track": "equal_opportunity"}
    if quick:
        settings["training"] = {"rounds": QUICK_ROUNDS}
    rows = []
    for mitigation in mitigations:
        variant = settings | {"mitigation": mitigation}
        if mitigation == "reweighing":
            # With no constraint to adjust them to, the sample weights are the published ones.
            variant["fairness"] = {}
        trained, seconds = train(variant, trial["seed"])
        held_out = measures.measures(measures.site_counts(trained).sum(axis=0))
        training = measures.measures(measures.site_counts(trained, "train").sum(axis=0))
        rows.append(
            {
                "mitigation": mitigation or "",
                "accuracy": float(held_out["accuracy"]),
                "signed_gap": float(held_out["signed_opportunity"]),
                "gap": float(held_out["opportunity"]),
                "train_gap": float(training["opportunity"]),
                "seconds": seconds,
            }
        )
    return rows


def present(runs: pl.DataFrame) -> Presentation:
    runs = _with_best_mitigation(runs)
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
            title, _panels(data, of_data), columns=4, same_scale=True
        )
    return Presentation(tables, figures)


def _with_best_mitigation(runs: pl.DataFrame) -> pl.DataFrame:
    """Best is by the mean gap on training rows, so that the held-out figures are not picked."""
    case = ("data", "alpha", "method")
    runs = runs.with_columns(pl.mean("train_gap").over(*case, "mitigation"))
    best = pl.col("mitigation").sort_by("train_gap").first().over(case)
    return runs.filter(pl.col("mitigation") == best)


def _table(
    title: str,
    runs: pl.DataFrame,
    measure: str,
    published: Mapping[str, tuple[float, ...]] | None = None,
) -> Table:
    alphas = runs["alpha"].unique().sort().to_list()
    signed = measure == "signed_gap"

    def entry(method: str, alpha: float) -> str:
        mean = runs.filter(method=method, alpha=alpha).select(pl.mean(measure)).item()
        ours = figure(mean, signed=signed)
        if published is None:
            return ours
        theirs = published[method][FAIRFED_ALPHAS.index(alpha)]
        return f"{ours} ({figure(theirs, signed=signed)})"

    rows = [[method, *(entry(method, alpha) for alpha in alphas)] for method in _METHODS]
    return Table(title, ["Method", *(f"α = {alpha:g}" for alpha in alphas)], rows)


def _panels(data: str, runs: pl.DataFrame) -> list[Panel]:
    """Two for each method: its accuracy and its gap, with the values of α evenly spaced."""
    at = range(len(FAIRFED_ALPHAS))
    runs = runs.with_columns(at=pl.col("alpha").replace_strict(FAIRFED_ALPHAS, at))

    def panel(method: str, measure: str, label: str, published: tuple[float, ...]) -> Panel:
        series = [
            band("ours", runs.filter(method=method), "at", measure),
            Series("published", at, published, style="rings", colour=1),
        ]
        return Panel(
            method,
            "α (small is more skewed)",
            label,
            series,
            names=[f"{alpha:g}" for alpha in FAIRFED_ALPHAS],
            guides=(0.0,) if measure == "signed_gap" else (),
            guide_label="no gap",
        )

    panels = []
    for method in _METHODS:
        panels += [
            panel(method, "accuracy", "accuracy", FAIRFED_ACCURACY[data][method]),
            panel(method, "signed_gap", "signed equal-opportunity gap", FAIRFED_GAP[data][method]),
        ]
    return panels
