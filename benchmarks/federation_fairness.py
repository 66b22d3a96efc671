"""Demographic parity at each site and over all of them, beside the best rule for both."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from benchmarks import both_levels, systems
from benchmarks.studies import SEEDS, Settings
from benchmarks.tables import print_table
from evenhand.evidence.decisions import logits_of
from evenhand.experiments import federations
from evenhand.federation.trained import TrainedFederation

PARITY = "demographic_parity"
SITE_TOLERANCE, FEDERATION_TOLERANCE = 0.05, 0.02
BEST = "Linear programme on pooled LightGBM"
_JUDGED_GROUP = 100  # held-out rows; a site with a smaller group has too noisy a gap to count

_SHARED = {"federation_fairness": {PARITY: FEDERATION_TOLERANCE}}
_ON_TRAINING_ROWS = {"aim": "training-rows"}
SYSTEMS = {
    "`fhn`, sites' constraints alone, `training-rows`": _ON_TRAINING_ROWS,
    "`fhn`, both levels, `training-rows`": _SHARED | _ON_TRAINING_ROWS,
    "`fhn`, sites' constraints alone, `new-rows`": {},
    "`fhn`, both levels, `new-rows`": _SHARED,
    "`fairfed`": {"method": "fairfed"},
    "`fedfb`": {"method": "fedfb"},
}


def adult(seed: int) -> Settings:
    """Dealt to five sites by Dirichlet 0.5 in sex."""
    return federations.skewed("adult", 0.5, seed=seed) | {"use_sensitive": False}


def acs(seed: int) -> Settings:
    """2,000 training rows in each state. The groups are white people and all others."""
    settings = federations.acs(2_000, seed=seed)
    race = pl.when(pl.col("RAC1P") == 1).then(pl.lit("white")).otherwise(pl.lit("other"))
    tables = {key: settings[key].with_columns(RAC1P=race) for key in ("data", "test")}
    codes = [name for name in settings["categorical"] if name != "RAC1P"]
    return settings | tables | {"sensitive": ["RAC1P"], "categorical": codes, "sites": {}}


STUDIES: dict[str, Callable[[int], Settings]] = {"Adult by sex": adult, "ACS by race": acs}


def run(seeds: Sequence[int] = SEEDS) -> None:
    header = (
        "System",
        "Accuracy",
        "Less the best rule's",
        "Federation's gap, training",
        "Federation's gap, held out",
        "Worst site's, training",
        "Worst site's, held out",
    )
    for name, study in STUDIES.items():
        by_seed = [trial(study(seed), seed) for seed in seeds]
        means = {key: np.mean([each[key] for each in by_seed], axis=0) for key in by_seed[0]}
        rows = (
            (system, f"{accuracy:.4f}", f"{accuracy - means[BEST][0]:+.4f}", *gaps)
            for system, (accuracy, *gaps) in means.items()
        )
        print_table(f"{name}, {len(seeds)} seeds", header, rows)


def trial(settings: Settings, seed: int, names: Sequence[str] = (*SYSTEMS,)) -> dict[str, list]:
    settings = settings | {"fairness": {PARITY: SITE_TOLERANCE}}
    rows = systems.pooled_chances(settings, seed)
    decided = {BEST: both_levels.decide(rows, SITE_TOLERANCE, FEDERATION_TOLERANCE)}
    for name in names:
        decided[name] = _decisions(systems.trained(settings, seed, **SYSTEMS[name]))
    return {name: _figures(rows.with_columns(decided=each)) for name, each in decided.items()}


def _decisions(trained: TrainedFederation) -> np.ndarray:
    """In the order of the rows that a peer is given."""
    return np.concatenate(
        [
            site.model.decide(logits_of(site.model, trained.design_of(site), rows))
            for site in trained.sites
            for rows in (site.data.train, site.data.test)
        ]
    )


def _figures(rows: pl.DataFrame) -> list[float]:
    training, held_out = rows.filter(~pl.col("held_out")), rows.filter("held_out")
    sizeable = held_out.filter(pl.len().over("site", "group").min().over("site") >= _JUDGED_GROUP)
    accuracy = (held_out["decided"] == held_out["label"]).mean()
    gaps = [_widest_gap(each.with_columns(site=0)) for each in (training, held_out)]
    return [accuracy, *gaps, _widest_gap(training), _widest_gap(sizeable)]


def _widest_gap(rows: pl.DataFrame) -> float:
    rates = rows.group_by("site", "group").agg(rate=pl.col("decided").mean())
    gaps = rates.group_by("site").agg(gap=pl.col("rate").max() - pl.col("rate").min())
    return gaps["gap"].max()
