"""Evenhand and its peers, each given the same rows and scored by the same code."""

import hashlib
import json
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.process import ROOT, Cost, measure
from evenhand.config import load_federation
from evenhand.config.names import name_key
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.experiments import measures
from evenhand.experiments.trials import train
from evenhand.fairness.counts import confusion
from evenhand.federation.trained import TrainedFederation
from evenhand.tables import cells

EVENHAND = "Evenhand"
ALONE = "Fairlearn, each site alone"
POOLED = "Fairlearn, pooled with thresholds"
DECLEARN = "DecLearn FairGrad"
REWEIGHED = "scikit-learn, pooled and reweighed"
_SCRIPTS = {
    ALONE: "fairlearn_alone",
    POOLED: "fairlearn_pooled",
    DECLEARN: "declearn_fairgrad",
    REWEIGHED: "sklearn_reweighed",
}
# DecLearn needs older packages than Evenhand's tests do, so it has an environment of its own.
DECLEARN_PYTHON = os.environ.get("DECLEARN_PYTHON", "")
# A folder that keeps the peers' decisions, which take most of the time. Timings never use it.
_CACHE = os.environ.get("PEER_CACHE", "")


class Judged(NamedTuple):
    """A system's decisions on each site's held-out rows."""

    sites: list[str]
    counts: np.ndarray  # [site, group, label, decision]
    constraints: list[Collection[str]]

    @classmethod
    def of(cls, trained: TrainedFederation) -> "Judged":
        names = [site.data.name for site in trained.sites]
        return cls(names, measures.site_counts(trained), measures.constraints_of(trained))

    def by_site(self) -> pl.DataFrame:
        figures = measures.judged_measures(self.counts, self.constraints)
        rows = self.counts.sum(axis=(1, 2, 3))
        return pl.DataFrame({"site": self.sites, "rows": rows, **figures}).fill_nan(None)

    def pooled(self) -> dict[str, float]:
        """Over all the sites' rows together."""
        return {name: float(value) for name, value in measures.measures(self.counts.sum(0)).items()}


def evenhand(settings: Mapping, seed: int, **changes) -> Judged:
    return Judged.of(train({**settings, **changes}, seed)[0])


def peer(name: str, settings: Mapping, seed: int) -> Judged:
    """Runs a peer in a process of its own, on the rows as Evenhand reads and splits them."""
    case = _Case(name, settings, seed)
    if not _CACHE:
        return case.judge(case.run()[0])
    kept = Path(_CACHE, f"{case.digest()}.npy")
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, case.run()[0])
    return case.judge(np.load(kept))


def peer_cost(name: str, settings: Mapping, seed: int) -> Cost:
    return _Case(name, settings, seed).run()[1]


class _Case:
    def __init__(self, peer: str, settings: Mapping, seed: int) -> None:
        holdings = prepare(load_federation(settings), seed)
        self._peer, self._rows = peer, _rows(holdings)
        self._features = _features(holdings)[self._rows.drop_in_place("source")]
        self._constraints = {site.name: site.settings.fairness for site in holdings.sites}
        first = {site: min(fairness.items()) for site, fairness in self._constraints.items()}
        self._settings = json.dumps({"seed": seed, "constraints": first})

    def digest(self) -> str:
        scripts = (ROOT / f"benchmarks/peers/{name}.py" for name in ("case", _SCRIPTS[self._peer]))
        parts = [self._settings, self._rows.write_csv(), self._features.write_csv()]
        return hashlib.sha256("".join([*parts, *map(Path.read_text, scripts)]).encode()).hexdigest()

    def run(self) -> tuple[np.ndarray, Cost]:
        python = DECLEARN_PYTHON if self._peer == DECLEARN else sys.executable
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "case.json").write_text(self._settings)
            self._rows.write_parquet(folder / "rows.parquet")
            self._features.write_parquet(folder / "features.parquet")
            cost = measure([python, "-m", f"benchmarks.peers.{_SCRIPTS[self._peer]}", folder])
            return np.load(folder / "decisions.npy"), cost

    def judge(self, decisions: np.ndarray) -> Judged:
        held_out = self._rows.with_columns(decided=decisions).filter("held_out")
        counts = []
        for site in self._constraints:
            group, label, decided = held_out.filter(site=site).select("group", "label", "decided")
            counts.append(confusion(group.to_numpy(), 2, label.to_numpy(), decided.to_numpy()))
        return Judged([*self._constraints], np.array(counts), [*self._constraints.values()])


def _rows(holdings: Holdings) -> pl.DataFrame:
    """Groups are numbered across the federation, since a site may lack one."""
    groups = sorted({group for site in holdings.sites for group in site.train.joint.groups})
    return pl.concat(
        pl.DataFrame(
            {
                "source": rows.source,
                "label": rows.label,
                "group": np.searchsorted(groups, rows.joint.groups)[rows.joint.codes],
            }
        ).with_columns(site=pl.lit(site.name), held_out=rows is site.test)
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
