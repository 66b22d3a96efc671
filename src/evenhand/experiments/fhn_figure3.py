"""Figure 3 of the FHN paper: 10 new sites join 90, and all differ in their share of positives."""

import numpy as np
import polars as pl

from evenhand.config import Federation, load_federation
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.experiments import datasets, federations, measures, partitions
from evenhand.experiments.partitions import SITE, Split
from evenhand.experiments.published import FHN_FIGURE_3_BOUNDS
from evenhand.experiments.trials import FHN_MEASURES, Presentation, Record, over_seeds
from evenhand.federation.local import join_sites, simulate
from evenhand.federation.trained import TrainedFederation
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table

SEEDS = 5
_MEMBERS, _NEWCOMERS = 90, 10
_MEMBER_RHO = 0.5
_NEWCOMER_RHOS = (0.1, 0.5, 1.0, 2.0, 3.0)
_TRAINING = {"local_steps": 10}
_QUICK_ROUNDS = 4


def cases(quick: bool) -> list[Record]:
    return [{}]


def run(trial: Record, quick: bool) -> list[Record]:
    seed, adult = trial["seed"], datasets.adult()
    training = _TRAINING | ({"rounds": _QUICK_ROUNDS} if quick else {})
    count = _NEWCOMERS if quick else _MEMBERS
    split = partitions.beta(adult, "income", sites=count, rho=_MEMBER_RHO, seed=seed)
    federation = _federation(split, training)
    plan, members = federation.plan(seed=seed), prepare(federation, seed)
    outcome, checkpoint = simulate(plan, members, baselines=False)
    trained = _summary(outcome)
    records = []
    for draw, rho in enumerate(_NEWCOMER_RHOS[:1] if quick else _NEWCOMER_RHOS, 1):
        split = partitions.beta(
            adult, "income", sites=_NEWCOMERS, rho=rho, seed=seed + (draw << 32)
        )
        renamed = Split(*(rows.with_columns(("new-" + pl.col(SITE)).alias(SITE)) for rows in split))
        newcomers = prepare(_federation(renamed, training), seed)
        joined = _summary(join_sites(plan, checkpoint, newcomers, baselines=False))
        records.append(
            {"rho": rho, "total_variation": _total_variation(newcomers, members)}
            | {name: joined[name] - trained[name] for name in joined}
            | {f"members_{name}": value for name, value in trained.items()}
        )
    return records


def _federation(split: Split, training: dict[str, int]) -> Federation:
    method = {"method": "fhn-paper", "model": "logistic", "training": training}
    return load_federation(federations.paper_sites("adult", split) | method)


def _summary(outcome: TrainedFederation) -> dict[str, float]:
    counts = measures.site_counts(outcome)
    summary = measures.summarise(counts, measures.constraints_of(outcome))
    majority = counts.sum(axis=(1, 3)).max(axis=1).sum() / counts.sum()
    return {name: summary[name] for name in FHN_MEASURES} | {"majority_accuracy": float(majority)}


def _total_variation(newcomers: Holdings, members: Holdings) -> float:
    """The mean distance to the nearest member. For two labels it is the difference in shares."""
    new, old = (
        np.array([site.train.label.mean() for site in holdings.sites])
        for holdings in (newcomers, members)
    )
    return float(np.abs(new[:, None] - old).min(axis=1).mean())


def present(runs: pl.DataFrame) -> Presentation:
    rows = [
        [
            f"{rho:g}",
            f"{of_rho.select(pl.mean('total_variation')).item():.4f}",
            *(
                over_seeds(of_rho, name, signed=True)
                for name in (*FHN_MEASURES, "majority_accuracy")
            ),
        ]
        for (rho,), of_rho in runs.group_by("rho", maintain_order=True)
    ]
    rows.append(["Paper", "", *(f"within ±{bound:g}" for bound in FHN_FIGURE_3_BOUNDS), ""])
    header = ("ρ", "Total variation", "Accuracy", "Average odds", "Parity gap", "Majority guess")
    note = (
        "New sites minus members: mean and standard deviation over seeds. The last column is the "
        "same difference for always guessing a site's commoner label."
    )
    panels = [
        Panel(
            "",
            "total variation to the nearest member",
            label,
            [
                Series(
                    f"ρ = {rho:g}",
                    one["total_variation"],
                    one[measure],
                    style="points",
                    colour=colour,
                )
                for colour, ((rho,), one) in enumerate(runs.group_by("rho", maintain_order=True))
            ],
            guides=(-bound, bound),
            guide_label="the paper's bounds",
        )
        for (measure, label), bound in zip(FHN_MEASURES.items(), FHN_FIGURE_3_BOUNDS, strict=True)
    ]
    title = "FHN Figure 3: new sites minus members, with a point for each seed"
    return Presentation([Table("FHN Figure 3", header, rows, note)], {"": chart(title, panels, 3)})
