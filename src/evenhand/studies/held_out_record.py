"""Every alternative as `train` would give it, against the chosen model on the held-out rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from evenhand.evidence.decisions import logits_of
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.fairness.verdicts import TAIL
from evenhand.federation.trained import TrainedFederation, TrainedSite
from evenhand.studies.alternative_rows import FIGURES, MODEL, alternative_rows, with_marks
from evenhand.studies.alternatives import CHOSEN, Alternative, Trainer
from evenhand.studies.operating_figures import decided_positive, losses, objective_of
from evenhand.studies.paired import difference_interval, fairness_interval
from evenhand.studies.stand_ins import Strengths

_INTERVALS = ("fairer_low", "fairer_high", "better_low", "better_high")
_COLUMNS = (
    "site", "constraint", "point", "tolerance", "dropped", "stand_in", "accuracy", "train_gap",
    "gap", "low", "high", "verdict", "constant", *FIGURES, "judged_by",
    "fairer_by", "fairer_low", "fairer_high", "better_by", "better_low", "better_high",
    "beats_chosen", "beyond_chance",
)  # fmt: skip


def held_out_rows(
    trainer: Trainer, alternative: Alternative, trained: TrainedFederation, tried: int
) -> pl.DataFrame:
    """A site's intervals share their 5% of error among the `tried` alternatives (Bonferroni)."""
    rows = alternative_rows(trainer, alternative, trained)
    if alternative == CHOSEN:
        return rows
    schema = {"site": pl.String, "constraint": pl.String} | dict.fromkeys(_INTERVALS, pl.Float64)
    intervals = pl.DataFrame(list(_intervals(trainer, trained, TAIL / tried)), schema, orient="row")
    return rows.join(intervals, on=["site", "constraint"], maintain_order="left")


def held_out_record(rows: Sequence[pl.DataFrame], strengths: Strengths) -> pl.DataFrame:
    record = with_marks(pl.concat(rows, how="diagonal"), "gap")
    is_shown = ((pl.col("fairer_low") > 0) & (pl.col("better_low") >= 0)).fill_null(False)
    stand_in = [
        strengths.get(site, {}).get(name) for site, name in record["site", "dropped"].rows()
    ]
    return (
        record.with_columns(
            stand_in=pl.Series(stand_in, dtype=pl.Float64),
            beyond_chance=pl.col("beats_chosen") & is_shown.all().over("site", *MODEL),
        )
        .select(_COLUMNS)
        .sort("site", "constraint", maintain_order=True)
    )


def _intervals(
    trainer: Trainer, trained: TrainedFederation, tail: float
) -> Iterator[tuple[object, ...]]:
    for position, site in enumerate(trainer.holdings.sites):
        both = [(each, each.sites[position]) for each in (trainer.chosen, trained)]
        before, after = (losses(site, decided_positive(*one), objective_of(site)) for one in both)
        better = difference_interval(site.test, before, after, tail)
        for name in site.settings.fairness:
            definition = DEFINITIONS[name]
            rows = site.judging(needs_label=definition.needs_label)
            chosen, other = (_selected(*one, definition) for one in both)
            favourable = rows.label == site.favours_positive
            fairer = fairness_interval(definition, rows, favourable, (chosen, other), tail)
            yield site.name, name, *fairer, *better


def _selected(trained: TrainedFederation, site: TrainedSite, definition: Definition) -> np.ndarray:
    rows = site.data.judging(needs_label=definition.needs_label)
    logits = logits_of(site.model, trained.design_of(site), rows)
    selected: np.ndarray = (logits > site.model.threshold) == site.data.favours_positive
    return selected
