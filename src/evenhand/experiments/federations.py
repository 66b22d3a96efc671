"""The public data sets as federations. Each is a mapping that `evenhand.train` takes."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from evenhand.errors import EvenhandError
from evenhand.experiments import datasets, partitions
from evenhand.experiments.partitions import SITE, Split

Setting = Literal["none", "demographic_parity", "equalized_odds", "mixed"]
PaperData = Literal["adult", "compas"]

_TOLERANCE = 0.01  # the FHN paper's
_COMPAS_HOLDOUT = 0.15  # COMPAS comes with no test file.
# For each state. More would judge a site more precisely, and make every benchmark slower.
_ACS_TEST_ROWS = 3_000
# Related occupations have neighbouring codes, so bands of this width make about 25 categories.
_OCCUPATION_BAND = 400
_LABELS: dict[str, dict[str, Any]] = {
    "adult": {"label": "income", "positive": ">50K"},
    "compas": {"label": "two_year_recid", "positive": 1},
}


def adult(setting: Setting = "mixed", *, seed: int = 0) -> dict[str, Any]:
    """The FHN paper's four sites on Adult.

    Two share the government workers, and two the rest.

    Args:
        setting: `none`, `demographic_parity`, `equalized_odds`, or `mixed` for those two in turn.
        seed: The random seed.
    """
    private = ~pl.col("workclass").str.ends_with("-gov")
    split = partitions.by_attribute(datasets.adult(), private, sites_per_value=2, seed=seed)
    return paper_sites("adult", split, setting)


def compas(
    setting: Setting = "mixed", *, seed: int = 0, parity_tolerance: float = _TOLERANCE
) -> dict[str, Any]:
    """The FHN paper's four sites on COMPAS.

    Two share the ages up to 31, and two the rest.

    Args:
        setting: `none`, `demographic_parity`, `equalized_odds`, or `mixed` for those two in turn.
        seed: The random seed.
        parity_tolerance: The tolerance of demographic parity.
    """
    split = partitions.hold_out(datasets.compas(), _COMPAS_HOLDOUT, seed=seed)
    split = partitions.by_attribute(split, pl.col("age") > 31, sites_per_value=2, seed=seed)
    return paper_sites("compas", split, setting, parity_tolerance)


def paper_sites(
    data: PaperData, split: Split, setting: Setting = "mixed", parity_tolerance: float = _TOLERANCE
) -> dict[str, Any]:
    """Any partition of Adult or COMPAS, under the FHN paper's constraints on sex.

    Args:
        data: `adult` or `compas`.
        split: Its partition.
        setting: `none`, `demographic_parity`, `equalized_odds`, or `mixed` for those two in turn.
        parity_tolerance: The tolerance of demographic parity.
    """
    return {
        **_LABELS[data],
        "sensitive": ["sex"],
        "use_sensitive": True,
        "data": split.train,
        "test": split.test,
        "site_column": SITE,
        "sites": _constraints(split.train[SITE].unique().to_list(), setting, parity_tolerance),
    }


def skewed(data: PaperData, alpha: float, *, seed: int = 0, sites: int = 5) -> dict[str, Any]:
    """FairFed's sites, skewed in sex on Adult and in race (white or not) on COMPAS.

    Args:
        data: `adult` or `compas`.
        alpha: As in `dirichlet`.
        seed: The random seed.
        sites: The number of sites.
    """
    if data == "adult":
        sensitive, favourable = "sex", {}
        split = datasets.adult()
    else:
        sensitive, favourable = "race", {"favourable": 0}
        white = pl.when(pl.col("race") == "Caucasian").then(pl.lit("white"))
        frame = datasets.compas().with_columns(race=white.otherwise(pl.lit("not white")))
        split = partitions.hold_out(frame, _COMPAS_HOLDOUT, seed=seed)
    split = partitions.dirichlet(split, sensitive, sites=sites, alpha=alpha, seed=seed)
    return {
        **_LABELS[data],
        **favourable,
        "sensitive": [sensitive],
        "use_sensitive": True,
        "fairness": {"equal_opportunity": _TOLERANCE},
        "data": split.train,
        "test": split.test,
        "site_column": SITE,
    }


def hospitals(tolerance: float = 0.05) -> dict[str, Any]:
    """The four heart-disease hospitals, from their unedited files.

    Args:
        tolerance: The tolerance of equal opportunity between the sexes.
    """
    return {
        "columns": datasets.HOSPITAL_COLUMNS,
        "label": "num",
        "positive": [1, 2, 3, 4],
        "sensitive": ["sex"],
        "categorical": ["cp", "restecg", "slope", "thal"],
        "missing": {"chol": [0]},
        "fairness": {"equal_opportunity": tolerance},
        "sites": {site: {"data": str(path)} for site, path in datasets.hospitals().items()},
    }


def acs_states() -> list[str]:
    """The states in the ACS file, sorted."""
    return datasets.acs()["STATE"].unique().sort().to_list()


def acs(
    rows: int | None = 500,
    *,
    seed: int = 0,
    states: Sequence[str] | None = None,
    detailed: bool = False,
    setting: Setting = "mixed",
    test_rows: int = _ACS_TEST_ROWS,
) -> dict[str, Any]:
    """One site for each state, with up to `test_rows` rows to test on.

    A state that is short of rows keeps at least half of them for training.

    Args:
        rows: Each site's training rows. None takes every row, with the usual holdout.
        seed: The random seed.
        states: The default is all of them.
        detailed: Keep the place of birth, and each occupation in place of bands of them.
        setting: `none`, `demographic_parity`, `equalized_odds`, or `mixed` for those two in turn.
        test_rows: The most test rows that a state gets, where `rows` is given.
    """
    if test_rows < 1:
        raise EvenhandError(f"`test_rows` is {test_rows}. Give 1 or more.")
    frame = datasets.acs()
    if not detailed:
        frame = frame.drop("POBP").with_columns(pl.col("OCCP") // _OCCUPATION_BAND)
    if states is not None:
        if unknown := sorted(set(states) - set(frame["STATE"].unique())):
            raise EvenhandError(f"The ACS file has no state {', '.join(unknown)}.")
        frame = frame.filter(pl.col("STATE").is_in(list(states)))
    categorical = ["COW", "MAR", "OCCP", "RELP", "RAC1P"] + (["POBP"] if detailed else [])
    tables = {"data": frame}
    if rows is not None:
        by_state = frame.partition_by("STATE")
        splits = [_sample_state(state, rows, test_rows, seed) for state in by_state]
        tables = {
            "data": pl.concat(split.train for split in splits),
            "test": pl.concat(split.test for split in splits),
        }
    return {
        "label": "PINCP",
        "sensitive": ["SEX"],
        "categorical": categorical,
        **tables,
        "site_column": "STATE",
        "sites": _constraints(frame["STATE"].unique().to_list(), setting, _TOLERANCE),
    }


def _sample_state(frame: pl.DataFrame, rows: int, test_rows: int, seed: int) -> Split:
    """Keyed by the state, so its rows do not depend on which other states take part."""
    rng = np.random.default_rng([seed, zlib.crc32(frame["STATE"][0].encode())])
    order = rng.permutation(frame.height)
    most_to_train_on = max(frame.height - test_rows, frame.height // 2)
    train, rest = np.split(order, [min(rows, most_to_train_on)])
    # Taken from the far end, so that a large state is tested on the same rows whatever `rows` is.
    return Split(frame[train], frame[rest[-test_rows:]])


def _constraints(names: Sequence[str], setting: Setting, parity_tolerance: float) -> dict[str, Any]:
    """In the mixed setting the sorted sites alternate, starting with demographic parity."""
    parity, odds = {"demographic_parity": parity_tolerance}, {"equalized_odds": _TOLERANCE}
    cycles: dict[str, list[dict[str, float]]] = {
        "none": [{}],
        "demographic_parity": [parity],
        "equalized_odds": [odds],
        "mixed": [parity, odds],
    }
    if setting not in cycles:
        raise EvenhandError(f"There is no setting {setting!r}. Use one of: {', '.join(cycles)}.")
    cycle = cycles[setting]
    return {
        name: {"fairness": dict(cycle[position % len(cycle)])}
        for position, name in enumerate(sorted(names))
    }
