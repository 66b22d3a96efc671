"""Table II of the FHN paper: four methods at four sites, under four fairness settings."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import polars as pl

from evenhand.experiments import federations, measures
from evenhand.experiments.published import FHN_TABLE_2, Table2Row
from evenhand.experiments.trials import (
    DATA_NAMES,
    FHN_MEASURES,
    QUICK_ROUNDS,
    Presentation,
    Row,
    band,
    train,
)
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure

SEEDS = 3
# Each setting, and its name in the table.
_SETTINGS = {"none": "none", "demographic_parity": "DP", "equalized_odds": "EO", "mixed": "mixed"}
# The paper's four methods use its logistic model. The last row is Evenhand as it comes.
_METHODS: dict[str, dict[str, Any]] = {
    "DFL": {"method": "local", "model": "logistic", "aim": "training-rows"},
    "FFLvFA": {"method": "fair-fedavg", "model": "logistic"},
    "FairFed": {"method": "fairfed-exp", "model": "logistic"},
    "FHN": {"method": "fhn-paper", "model": "logistic"},
    "Evenhand": {},
}
# Table III. Adult's settings are the defaults of fhn-paper.
_COMPAS_TRAINING = {"batch_size": 64, "learning_rate": 5e-2, "hypernetwork_rate": 5e-5}
_COMPAS_PARITY_TOLERANCE = 0.1


def cases(quick: bool) -> list[Row]:
    settings = [("adult", "mixed")] if quick else list(FHN_TABLE_2)
    methods = [name for name in _METHODS if name != "Evenhand" or not quick]
    return [
        {"data": data, "setting": setting, "method": method}
        for (data, setting), method in product(settings, methods)
    ]


def run(trial: Row, quick: bool) -> list[Row]:
    trained, seconds = train(_federation(trial, quick), trial["seed"])
    counts = measures.site_counts(trained)
    row: Row = measures.summarise(counts, measures.constraints_of(trained))
    row["seconds"] = seconds
    by_site = measures.measures(counts)
    for position, site in enumerate(trained.sites):
        for measure in ("accuracy", "average_odds", "parity"):
            row[f"{site.data.name}_{measure}"] = float(by_site[measure][position])
    return [row]


def _federation(trial: Row, quick: bool) -> dict[str, Any]:
    setting, seed = trial["setting"], trial["seed"]
    if trial["data"] == "adult":
        settings = federations.adult(setting, seed=seed)
    else:
        settings = federations.compas(setting, seed=seed, parity_tolerance=_COMPAS_PARITY_TOLERANCE)
        if trial["method"] == "FHN":
            settings["training"] = _COMPAS_TRAINING
    if trial["method"] == "FairFed" and setting == "none":
        # The paper says that with no constraint FairFed is plain averaging.
        settings |= {"method": "fedavg", "model": "logistic"}
    else:
        settings |= _METHODS[trial["method"]]
    if setting == "mixed":
        # FairFed steers by one definition, and the paper does not say which.
        settings["track"] = "equalized_odds"
    if quick:
        settings["training"] = {"rounds": QUICK_ROUNDS}
    return settings


def present(runs: pl.DataFrame) -> Presentation:
    tables, panels = [], []
    for (data,), of_data in runs.group_by("data", maintain_order=True):
        rows = []
        for (setting,), of_setting in of_data.group_by("setting", maintain_order=True):
            published = FHN_TABLE_2[data, setting]
            for (method,), of_method in of_setting.group_by("method", maintain_order=True):
                figures = _beside_published(of_method, published.get(method))
                rows.append([_SETTINGS[setting], method, *figures])
            title = f"{DATA_NAMES[data]}, constraint: {_SETTINGS[setting]}"
            panels += _panels(title, of_setting, published)
        header = ("Setting", "Method", "Accuracy", "Average odds", "Parity gap", "Seconds")
        note = (
            "Ours, then the paper's in brackets. Ours are means over seeds, whose spread is in "
            "the figure. Accuracy is over all held-out rows. In the mixed setting a gap is the "
            "mean over the sites that constrain it. The paper's times are on a V100."
        )
        tables.append(Table(f"FHN Table II, {DATA_NAMES[data]}", header, rows, note))
    title = "FHN Table II: ours (mean and standard deviation over seeds) and the paper's"
    return Presentation(tables, {"": chart(title, panels, columns=3)})


def _beside_published(runs: pl.DataFrame, published: Table2Row | None) -> list[str]:
    ours = [figure(runs.select(pl.mean(measure)).item()) for measure in FHN_MEASURES]
    ours.append(f"{runs.select(pl.median('seconds')).item():.1f}")
    if published is None:
        return ours
    theirs = [
        f"{published.accuracy:.3f}",
        f"{published.average_odds:.3f}",
        f"{published.parity:.3f}",
        str(published.seconds),
    ]
    return [f"{our} ({their})" for our, their in zip(ours, theirs, strict=True)]


def _panels(title: str, runs: pl.DataFrame, published: Mapping[str, Table2Row]) -> list[Panel]:
    """A panel for each measure, in which a method's position is its place in the runs."""
    methods = runs["method"].unique(maintain_order=True).to_list()
    runs = runs.with_columns(at=pl.col("method").replace_strict(methods, range(len(methods))))
    at = [methods.index(method) for method in published]
    panels = []
    for position, (measure, label) in enumerate(FHN_MEASURES.items()):
        theirs = [figures[position] for figures in published.values()]
        series = [
            band("ours", runs, "at", measure, style="points"),
            Series("published", at, theirs, style="rings", colour=1),
        ]
        panels.append(Panel(title, "", label, series, methods, sideways=True))
    return panels
