"""Table IV and Figure 2 of the FHN paper: Adult resampled into 10 to 100 sites."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.experiments import datasets, federations, measures, partitions
from evenhand.experiments.published import FHN_TABLE_4
from evenhand.experiments.trials import (
    FHN_MEASURES,
    QUICK_ROUNDS,
    Presentation,
    Row,
    band,
    over_seeds,
)
from evenhand.federation.local import refinish, simulate
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure

SEEDS = 5
# The paper's fewest and most rows at a site, and its number of rounds.
_SITE_ROWS = (4_000, 13_378)
_ROUNDS = 5_000
# Figure 2 follows the first seed at these sizes.
_FOLLOWED_SITES = (10, 100)
# Points on each of its curves. Every one costs a finish at all the sites.
_SNAPSHOTS = 20
# Those of `FHN_MEASURES` as they are at one site, where accuracy is not pooled.
_SITE_MEASURES = {
    "accuracy": "accuracy",
    "average_odds": FHN_MEASURES["average_odds"],
    "parity": FHN_MEASURES["parity"],
}


def cases(quick: bool) -> list[Row]:
    return [{"sites": sites} for sites in ([10] if quick else FHN_TABLE_4)]


def run(trial: Row, quick: bool) -> list[Row]:
    seed = trial["seed"]
    rounds = QUICK_ROUNDS if quick else _ROUNDS
    split = partitions.resample(datasets.adult(), sites=trial["sites"], rows=_SITE_ROWS, seed=seed)
    federation = load_federation(
        federations.paper_sites("adult", split)
        | {"method": "fhn-paper", "model": "logistic", "training": {"rounds": rounds}}
    )
    plan, holdings = federation.plan(seed=seed), prepare(federation, seed)
    followed = seed == 0 and trial["sites"] in _FOLLOWED_SITES
    snapshots: list[Checkpoint] = []

    def keep(done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        next_due = (len(snapshots) + 1) * total / _SNAPSHOTS
        if followed and next_due <= done < total:
            snapshots.append(checkpoint())

    trained, _ = simulate(plan, holdings, on_round=keep, baselines=False)
    earlier = [_row(refinish(plan, kept, holdings), kept.round) for kept in snapshots]
    return [*earlier, _row(trained, rounds)]


def _row(trained: TrainedFederation, rounds: int) -> Row:
    counts, constraints = measures.site_counts(trained), measures.constraints_of(trained)
    row: Row = {"round": rounds, **measures.summarise(counts, constraints)}
    by_site = measures.judged_measures(counts, constraints)
    for measure in _SITE_MEASURES:
        for name, statistic in (("sd", np.nanstd), ("min", np.nanmin), ("max", np.nanmax)):
            row[f"{measure}_site_{name}"] = float(statistic(by_site[measure]))
    return row


def present(runs: pl.DataFrame) -> Presentation:
    final = runs.filter(pl.col("round") == pl.max("round"))
    rows = []
    for (sites,), of_size in final.group_by("sites", maintain_order=True):
        row = [str(sites)]
        for measure, (published_mean, _) in zip(FHN_MEASURES, FHN_TABLE_4[sites], strict=True):
            row.append(f"{over_seeds(of_size, measure)} ({figure(published_mean)})")
        rows.append(row)
    note = (
        "Our mean and standard deviation over seeds, then the paper's mean in brackets. Its spread "
        "is in the figure. A gap is the mean over the sites that constrain it."
    )
    table = Table("FHN Table IV", ("Sites", "Accuracy", "Average odds", "Parity gap"), rows, note)
    size_title = "FHN Table IV: mean and standard deviation over seeds"
    round_title = "FHN Figure 2: the sites' held-out figures as training goes on"
    figures = {
        "": chart(size_title, list(_by_size(final)), columns=3),
        "-figure2": chart(round_title, list(_by_round(runs)), columns=3),
    }
    return Presentation([table], figures)


def _by_size(final: pl.DataFrame) -> Iterator[Panel]:
    published = np.array(list(FHN_TABLE_4.values()))
    for position, (measure, label) in enumerate(FHN_MEASURES.items()):
        mean, deviation = published[:, position].T
        low, high = mean - deviation, mean + deviation
        theirs = Series("published", list(FHN_TABLE_4), mean, low, high, style="rings", colour=1)
        yield Panel("", "sites", label, [band("ours", final, "sites", measure), theirs])


def _by_round(runs: pl.DataFrame) -> Iterator[Panel]:
    followed = runs.filter(pl.col("sites").is_in(_FOLLOWED_SITES), seed=0)
    for (sites,), rows in followed.group_by("sites", maintain_order=True):
        for measure, label in _SITE_MEASURES.items():
            at, mean, deviation = rows["round"], rows[measure], rows[f"{measure}_site_sd"]
            lowest, highest = rows[f"{measure}_site_min"], rows[f"{measure}_site_max"]
            series = [
                Series("mean and standard deviation", at, mean, mean - deviation, mean + deviation),
                Series("lowest and highest site", at, lowest, style="dotted"),
                Series("lowest and highest site", at, highest, style="dotted"),
            ]
            yield Panel(f"{sites} sites", "round", label, series)
