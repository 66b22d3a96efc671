"""Table IV and Figure 2 of the FHN paper: Adult resampled into 10 to 100 sites."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.experiments import datasets, federations, measures, partitions
from evenhand.experiments.published import FHN_TABLE_4
from evenhand.experiments.trials import FHN_MEASURES, Presentation, Record, band, over_seeds
from evenhand.federation.local import refinish, simulate
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure

SEEDS = 5
_ROWS = (4_000, 13_378)
_ROUNDS, _QUICK_ROUNDS = 5_000, 4
# Figure 2 follows the first seed at these sizes.
_FOLLOWED_SITES = (10, 100)
_SNAPSHOTS = 20
_SITE_MEASURES = {"accuracy": "accuracy"} | dict(list(FHN_MEASURES.items())[1:])


def cases(quick: bool) -> list[Record]:
    return [{"sites": sites} for sites in ([10] if quick else FHN_TABLE_4)]


def run(trial: Record, quick: bool) -> list[Record]:
    seed, rounds = trial["seed"], _QUICK_ROUNDS if quick else _ROUNDS
    split = partitions.resample(datasets.adult(), sites=trial["sites"], rows=_ROWS, seed=seed)
    federation = load_federation(
        federations.paper_sites("adult", split)
        | {"method": "fhn-paper", "model": "logistic", "training": {"rounds": rounds}}
    )
    plan, holdings = federation.plan(seed=seed), prepare(federation, seed)
    followed = seed == 0 and trial["sites"] in _FOLLOWED_SITES
    snapshots: list[Checkpoint] = []

    def keep(done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if followed and total > done >= (len(snapshots) + 1) * total / _SNAPSHOTS:
            snapshots.append(checkpoint())

    outcome, _ = simulate(plan, holdings, on_round=keep, baselines=False)
    earlier = [_record(refinish(plan, kept, holdings), kept.round) for kept in snapshots]
    return [*earlier, _record(outcome, rounds)]


def _record(outcome: TrainedFederation, rounds: int) -> Record:
    counts, constraints = measures.site_counts(outcome), measures.constraints_of(outcome)
    record: Record = {"round": rounds, **measures.summarise(counts, constraints)}
    by_site = measures.judged_measures(counts, constraints)
    for measure in _SITE_MEASURES:
        for name, statistic in (("sd", np.nanstd), ("min", np.nanmin), ("max", np.nanmax)):
            record[f"{measure}_site_{name}"] = float(statistic(by_site[measure]))
    return record


def present(runs: pl.DataFrame) -> Presentation:
    final = runs.filter(pl.col("round") == pl.max("round"))
    rows = [
        [
            str(sites),
            *(
                f"{over_seeds(of_size, measure)} ({figure(published[0])})"
                for measure, published in zip(FHN_MEASURES, FHN_TABLE_4[sites], strict=True)
            ),
        ]
        for (sites,), of_size in final.group_by("sites", maintain_order=True)
    ]
    note = (
        "Our mean and standard deviation over seeds, then the paper's mean in brackets. Its spread "
        "is in the figure. A gap is the mean over the sites that constrain it."
    )
    table = Table("FHN Table IV", ("Sites", "Accuracy", "Average odds", "Parity gap"), rows, note)
    over_rounds = "FHN Figure 2: the sites' held-out figures as training goes on"
    figures = {
        "": chart("FHN Table IV: mean and standard deviation over seeds", [*_by_size(final)], 3),
        "-figure2": chart(over_rounds, [*_by_round(runs)], 3),
    }
    return Presentation([table], figures)


def _by_size(final: pl.DataFrame) -> Iterator[Panel]:
    published = np.array(list(FHN_TABLE_4.values()))
    for position, (measure, label) in enumerate(FHN_MEASURES.items()):
        mean, deviation = published[:, position].T
        theirs = Series(
            "published", [*FHN_TABLE_4], mean, mean - deviation, mean + deviation, "rings", 1
        )
        yield Panel("", "sites", label, [band("ours", final, "sites", measure), theirs])


def _by_round(runs: pl.DataFrame) -> Iterator[Panel]:
    followed = runs.filter(pl.col("sites").is_in(_FOLLOWED_SITES), seed=0)
    for (sites,), rows in followed.group_by("sites", maintain_order=True):
        for measure, label in _SITE_MEASURES.items():
            at, mean, deviation = rows["round"], rows[measure], rows[f"{measure}_site_sd"]
            series = [
                Series("mean and standard deviation", at, mean, mean - deviation, mean + deviation),
                *(
                    Series(
                        "lowest and highest site", at, rows[f"{measure}_site_{end}"], style="dotted"
                    )
                    for end in ("min", "max")
                ),
            ]
            yield Panel(f"{sites} sites", "round", label, series)
