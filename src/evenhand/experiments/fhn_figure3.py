"""Figure 3 of the FHN paper: 10 new sites join 90, and all differ in their share of positives."""

import numpy as np
import polars as pl

from evenhand.config import Federation, load_federation
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.experiments import datasets, federations, measures, partitions
from evenhand.experiments.partitions import SITE, Split
from evenhand.experiments.published import FHN_FIGURE_3_BOUNDS
from evenhand.experiments.trials import FHN_MEASURES, QUICK_ROUNDS, Presentation, Row, over_seeds
from evenhand.federation.local import join_sites, simulate
from evenhand.federation.trained import TrainedFederation
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table

SEEDS = 5
# The paper's set-up. Each site's share of positives is drawn from Beta(ρ, ρ).
_MEMBERS, _NEWCOMERS = 90, 10
_MEMBER_RHO = 0.5
_NEWCOMER_RHOS = (0.1, 0.5, 1.0, 2.0, 3.0)
_TRAINING = {"local_steps": 10}
_QUICK_MEMBERS = 10
# Each draw of newcomers takes the trial's seed plus a multiple of this, which no trial's reaches.
_SEED_STRIDE = 2**32


def cases(quick: bool) -> list[Row]:
    return [{}]


def run(trial: Row, quick: bool) -> list[Row]:
    seed, adult = trial["seed"], datasets.adult()
    training = _TRAINING | ({"rounds": QUICK_ROUNDS} if quick else {})
    sites = _QUICK_MEMBERS if quick else _MEMBERS
    split = partitions.beta(adult, "income", sites=sites, rho=_MEMBER_RHO, seed=seed)
    federation = _federation(split, training)
    plan, members = federation.plan(seed=seed), prepare(federation, seed)
    trained, checkpoint = simulate(plan, members, baselines=False)
    of_members = _summary(trained)
    rows = []
    for draw, rho in enumerate(_NEWCOMER_RHOS[:1] if quick else _NEWCOMER_RHOS, start=1):
        split = _newcomers(adult, rho, seed + draw * _SEED_STRIDE)
        newcomers = prepare(_federation(split, training), seed)
        of_newcomers = _summary(join_sites(plan, checkpoint, newcomers, baselines=False))
        rows.append(
            {"rho": rho, "total_variation": _total_variation(newcomers, members)}
            | {name: of_newcomers[name] - value for name, value in of_members.items()}
            | {f"members_{name}": value for name, value in of_members.items()}
        )
    return rows


def _newcomers(adult: Split, rho: float, seed: int) -> Split:
    split = partitions.beta(adult, "income", sites=_NEWCOMERS, rho=rho, seed=seed)
    new_name = ("new-" + pl.col(SITE)).alias(SITE)
    return Split(split.train.with_columns(new_name), split.test.with_columns(new_name))


def _federation(split: Split, training: dict[str, int]) -> Federation:
    method = {"method": "fhn-paper", "model": "logistic", "training": training}
    return load_federation(federations.paper_sites("adult", split) | method)


def _summary(trained: TrainedFederation) -> dict[str, float]:
    counts = measures.site_counts(trained)
    summary = measures.summarise(counts, measures.constraints_of(trained))
    by_site_and_label = counts.sum(axis=(1, 3))
    majority = by_site_and_label.max(axis=1).sum() / counts.sum()
    return {name: summary[name] for name in FHN_MEASURES} | {"majority_accuracy": float(majority)}


def _total_variation(newcomers: Holdings, members: Holdings) -> float:
    """The mean distance to the nearest member. For two labels it is the difference in shares."""
    distances = np.abs(_positive_shares(newcomers)[:, None] - _positive_shares(members))
    return float(distances.min(axis=1).mean())


def _positive_shares(holdings: Holdings) -> np.ndarray:
    return np.array([site.train.label.mean() for site in holdings.sites])


def present(runs: pl.DataFrame) -> Presentation:
    by_rho = {rho: rows for (rho,), rows in runs.group_by("rho", maintain_order=True)}
    panels = [
        _panel(by_rho, measure, bound)
        for measure, bound in zip(FHN_MEASURES, FHN_FIGURE_3_BOUNDS, strict=True)
    ]
    title = "FHN Figure 3: new sites minus members, with a point for each seed"
    return Presentation([_table(by_rho)], {"": chart(title, panels, columns=3)})


def _table(by_rho: dict[float, pl.DataFrame]) -> Table:
    rows = []
    for rho, runs in by_rho.items():
        distance = runs.select(pl.mean("total_variation")).item()
        differences = [
            over_seeds(runs, name, signed=True) for name in (*FHN_MEASURES, "majority_accuracy")
        ]
        rows.append([f"{rho:g}", f"{distance:.4f}", *differences])
    bounds = [f"within ±{bound:g}" for bound in FHN_FIGURE_3_BOUNDS]
    rows.append(["Paper", "", *bounds, ""])
    header = ("ρ", "Total variation", "Accuracy", "Average odds", "Parity gap", "Majority guess")
    note = (
        "New sites minus members: mean and standard deviation over seeds. The last column is the "
        "same difference for always guessing a site's commoner label."
    )
    return Table("FHN Figure 3", header, rows, note)


def _panel(by_rho: dict[float, pl.DataFrame], measure: str, bound: float) -> Panel:
    series = [
        Series(
            f"ρ = {rho:g}", runs["total_variation"], runs[measure], style="points", colour=colour
        )
        for colour, (rho, runs) in enumerate(by_rho.items())
    ]
    return Panel(
        "",
        "total variation to the nearest member",
        FHN_MEASURES[measure],
        series,
        guides=(-bound, bound),
        guide_label="the paper's bounds",
    )
