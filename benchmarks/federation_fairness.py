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


# Adult's sites differ much from seed to seed, so it takes more.
STUDIES: dict[str, tuple[Callable[[int], Settings], Sequence[int], float | None]] = {
    "Adult by sex": (adult, range(5), SITE_TOLERANCE),
    "ACS by race": (acs, SEEDS, SITE_TOLERANCE),
    # The states' own constraints leave the federation's little to do.
    "ACS by race, with no site's constraint": (acs, SEEDS, None),
}
_HEADER = (
    "System",
    "Accuracy",
    "Less the best rule's",
    "By seed",
    "Federation's gap, training",
    "Held out",
    "Worst site's gap, training",
    "Held out",
)


def run(studies: Sequence[str] = (*STUDIES,)) -> None:
    for name in studies:
        study, seeds, tolerance = STUDIES[name]
        by_seed = [trial(study(seed), seed, tolerance) for seed in seeds]
        _print(f"{name}, {len(seeds)} seeds", by_seed)


def trial(settings: Settings, seed: int, site_tolerance: float | None) -> dict[str, list[float]]:
    rows = systems.pooled_chances(settings, seed)
    fairness = {PARITY: site_tolerance} if site_tolerance else {}
    settings = settings | {"fairness": fairness, "track": PARITY}
    decided = {BEST: both_levels.decide(rows, site_tolerance, FEDERATION_TOLERANCE)}
    for name, changes in SYSTEMS.items():
        decided[name] = _decisions(systems.trained(settings, seed, **changes))
    return {name: _figures(rows.with_columns(decided=each)) for name, each in decided.items()}


def _print(title: str, by_seed: list[dict[str, list[float]]]) -> None:
    best, rows = np.array([each[BEST][0] for each in by_seed]), []
    for system in by_seed[0]:
        accuracy, *gaps = np.transpose([each[system] for each in by_seed])
        leads = [f"{lead:+.4f}" for lead in (np.mean(accuracy - best), *(accuracy - best))]
        leads = ["", ""] if system == BEST else [leads[0], ", ".join(leads[1:])]
        rows.append((system, f"{accuracy.mean():.4f}", *leads, *np.mean(gaps, axis=1)))
    print_table(title, _HEADER, rows)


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
    return [
        accuracy,
        *gaps,
        *(_widest_gap(each) for each in (training, sizeable)),
    ]


def _widest_gap(rows: pl.DataFrame) -> float:
    rates = rows.group_by("site", "group").agg(rate=pl.col("decided").mean())
    gaps = rates.group_by("site").agg(gap=pl.col("rate").max() - pl.col("rate").min())
    return gaps["gap"].max()
