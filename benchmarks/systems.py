"""Evenhand and its peers, each given the same rows and scored by the same code."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.process import Cost, measure
from evenhand.config import load_federation
from evenhand.config.names import name_key
from evenhand.data import cells
from evenhand.data.holdings import Holdings
from evenhand.data.prepare import prepare
from evenhand.experiments import scores
from evenhand.fairness.counts import confusion

ALONE = "Fairlearn, each site alone"
POOLED = "Fairlearn, pooled with thresholds"
DECLEARN = "DecLearn FairGrad"
_SCRIPTS = {ALONE: "fairlearn_alone", POOLED: "fairlearn_pooled", DECLEARN: "declearn_fairgrad"}
# DecLearn needs older packages than Evenhand's tests do, so it has an environment of its own.
DECLEARN_PYTHON = os.environ.get("DECLEARN_PYTHON", "")


def evenhand(settings: Mapping, seed: int, **changes) -> dict[str, float]:
    from evenhand.experiments.trials import train

    return scores.summarise_outcome(train({**settings, **changes}, seed)[0])


def peer(name: str, settings: Mapping, seed: int) -> tuple[dict[str, float], Cost]:
    """Runs a peer in a process of its own, on the rows as Evenhand reads and splits them."""
    holdings = prepare(load_federation(settings), seed)
    rows = _rows(holdings)
    constraints = {site.name: site.settings.fairness for site in holdings.sites}
    case = {"seed": seed, "constraints": {site: min(c.items()) for site, c in constraints.items()}}
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "case.json").write_text(json.dumps(case))
        rows.write_parquet(folder / "rows.parquet")
        _features(holdings)[rows["source"]].write_parquet(folder / "features.parquet")
        cost = measure([_python(name), "-m", f"benchmarks.peers.{_SCRIPTS[name]}", folder])
        rows = rows.with_columns(decided=np.load(folder / "decisions.npy"))
    counts = [
        confusion(*_judged(rows.filter("held_out", site=site))) for site in constraints
    ]
    return scores.summarise(np.array(counts), list(constraints.values())), cost


def _python(name: str) -> str:
    return DECLEARN_PYTHON if name == DECLEARN else sys.executable


def _judged(rows: pl.DataFrame) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    return rows["group"].to_numpy(), 2, rows["label"].to_numpy(), rows["decided"].to_numpy()


def _rows(holdings: Holdings) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame({"source": rows.source, "label": rows.label, "group": rows.joint.codes}).with_columns(
            site=pl.lit(site.name), held_out=rows is site.test
        )
        for site in holdings.sites
        for rows in (site.train, site.test)
    )


def _features(holdings: Holdings) -> pl.DataFrame:
    """Numbers as floats and categories as text, which is how a peer tells them apart."""
    return pl.DataFrame(
        {
            column.name: pl.Series(cells.categories(column).codes).cast(pl.String)
            if name_key(column.name) in holdings.categorical or cells.unreadable(column).any()
            else cells.numbers(column)
            for column in holdings.features
        }
    )
