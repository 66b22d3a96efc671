"""Sites that lack columns, have reversed labels, or hold a column in other units."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks import systems
from benchmarks.studies import SEEDS, STUDIES, Settings
from benchmarks.systems import LIGHTGBM_ALONE, Scored
from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.config.names import name_key
from evenhand.dataset.prepare import prepare
from evenhand.federation.trained import TrainedFederation

LACKED_SHARE = 0.25
# For each study with a telling number, that column.
NUMBERS = {
    "acs": "WKHP",
    "adult": "age",
    "stroke": "AGE",
    "students": "studied_credits",
    "credit": "LIMIT_BAL",
    "readmission": "time_in_hospital",
}
FACTORS = (2.2, 24)


def run(names: Iterable[str] = STUDIES, seeds: Sequence[int] = SEEDS) -> None:
    names = list(names)
    print_table(
        f"AUC where each site lacks a random {LACKED_SHARE:.0%} of the columns, {len(seeds)} seeds",
        ("Study", "Evenhand", LIGHTGBM_ALONE, "Sites ahead of it", "With no column lacked"),
        (_lacking_row(name, seeds) for name in names),
    )
    faults = ("Reversed labels", *(f"A column × {factor}" for factor in FACTORS))
    print_table(
        "The other sites' AUC beside a faulty largest site, less that without it (times named)",
        ("Study", *faults, "Warnings with no fault"),
        (_faulty_row(name, seeds) for name in names),
    )


def by_site(settings: Settings) -> Settings:
    """The same federation, with a table for each site."""
    column = settings["site_column"]
    keys = {k: v for k, v in settings.items() if k not in ("data", "test", "site_column")}
    sites: dict[str, dict] = {}
    for role in ("data", "test"):
        for (name,), rows in settings[role].partition_by(column, as_dict=True).items():
            sites.setdefault(str(name), {})[role] = rows.drop(column)
    return keys | {"sites": sites}


def lacking(settings: Settings, seed: int) -> Settings:
    features = prepare(load_federation(settings), seed).features.columns
    random, sites = np.random.default_rng([seed, 3]), {}
    for name, tables in settings["sites"].items():
        lacked = random.choice(features, round(LACKED_SHARE * len(features)), replace=False)
        sites[name] = {role: table.drop(lacked.tolist()) for role, table in tables.items()}
    present = {column for tables in sites.values() for column in tables["data"].columns}
    codes = [column for column in settings.get("categorical", ()) if column in present]
    return settings | {"sites": sites, "categorical": codes}


def site_aucs(scored: Scored) -> np.ndarray:
    return np.array([roc_auc_score(*site) for site in zip(*scored, strict=True)])


def with_largest_site(settings: Settings, change: pl.Expr | None) -> Settings:
    """Changes the largest site's tables, or with None leaves that site out."""
    sites = dict(settings["sites"])
    largest = sites.pop(name := _largest(settings))
    if change is not None:
        sites[name] = {role: table.with_columns(change) for role, table in largest.items()}
    return settings | {"sites": sites}


def _lacking_row(name: str, seeds: Sequence[int]) -> tuple:
    ours, alone, whole = [], [], []
    for seed in seeds:
        complete = by_site(STUDIES[name](seed))
        settings = lacking(complete, seed)
        ours += [*site_aucs(Scored.of(systems.trained(settings, seed)))]
        alone += [*site_aucs(systems.risk_peer(LIGHTGBM_ALONE, settings, seed))]
        whole += [*site_aucs(Scored.of(systems.trained(complete, seed)))]
    ahead = f"{np.greater(ours, alone).sum()} of {len(ours)}"
    return name, np.mean(ours), np.mean(alone), ahead, np.mean(whole)


def _faulty_row(name: str, seeds: Sequence[int]) -> tuple:
    changes, named, false_warnings = [], [], 0
    for seed in seeds:
        settings = _with_true_or_false_labels(by_site(STUDIES[name](seed)))
        largest, column = _largest(settings), NUMBERS[name]
        false_warnings += len(_faults(systems.trained(settings, seed)))
        without = Scored.of(systems.trained(with_largest_site(settings, None), seed)).auc()
        faults = [(~pl.col(settings["label"]), "label")]
        faults += [(pl.col(column) * factor, name_key(column)) for factor in FACTORS]
        for change, fault in faults:
            trained = systems.trained(with_largest_site(settings, change), seed)
            is_other = [site.data.name != largest for site in trained.sites]
            changes.append(site_aucs(Scored.of(trained))[is_other].mean() - without)
            named.append(_faults(trained) == [(largest, fault)])
    changes, named = (np.reshape(each, (len(seeds), -1)).T for each in (changes, named))
    cells = (
        f"{change.mean():+.4f}, at worst {change.min():+.4f} ({found.sum()} of {len(seeds)})"
        for change, found in zip(changes, named, strict=True)
    )
    return name, *cells, false_warnings


def _faults(trained: TrainedFederation) -> list[tuple[str, str]]:
    return [
        (site.data.name, fault)
        for site in trained.sites
        for fault in (*site.data.absent, *["label"] * site.is_reversed)
    ]


def _largest(settings: Settings) -> str:
    return max(settings["sites"], key=lambda name: settings["sites"][name]["data"].height)


def _with_true_or_false_labels(settings: Settings) -> Settings:
    if (positive := settings.get("positive")) is None:
        is_positive = pl.col(settings["label"]).cast(pl.Boolean)
    else:
        is_positive = pl.col(settings["label"]).is_in(np.atleast_1d(positive).tolist())
    sites = {
        name: {role: table.with_columns(is_positive) for role, table in tables.items()}
        for name, tables in settings["sites"].items()
    }
    return settings | {"sites": sites, "positive": True}
