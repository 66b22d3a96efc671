import shutil

import polars as pl
import pytest

import evenhand
from tests.support import SITES, people, write_toml


@pytest.fixture(scope="session")
def applicants():
    """Three sites in one table, with an identifier and labels in words."""
    table = pl.concat(
        people(seed=seed, shift=seed - 1).with_columns(branch=pl.lit(name))
        for seed, name in enumerate(SITES)
    ).sample(fraction=1, shuffle=True, seed=0)
    return table.with_columns(
        y=pl.col("y").replace_strict({0: "deny", 1: "grant"}),
        id=pl.int_range(pl.len()).cast(pl.String).str.zfill(5),
    )


@pytest.fixture(scope="session")
def moved_run(tmp_path_factory, applicants):
    """A run whose folder has moved, and whose training files are gone. Do not change it."""
    folder = tmp_path_factory.mktemp("trained")
    applicants.write_csv(folder / "all.csv")
    settings = {
        "label": "y",
        "positive": "grant",
        "sensitive": ["sex"],
        "drop": ["id"],
        "missing": {"income": [-999]},
        "data": "all.csv",
        "site_column": "branch",
        "holdout": {"last": 0.25},
        "fairness": {"demographic_parity": 0.05},
        "sites": {"south": {"decision": {"share": 0.3}}},
    }
    evenhand.train(write_toml(folder / "federation.toml", settings), folder / "run")
    moved = shutil.move(folder / "run", tmp_path_factory.mktemp("moved"))
    shutil.rmtree(folder)
    return evenhand.load(moved)


@pytest.fixture
def run_copy(moved_run, tmp_path):
    return shutil.copytree(moved_run.path, tmp_path / "run")
