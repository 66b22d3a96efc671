"""Evenhand and its peers, each given the same rows and scored by the same code."""

import hashlib
import json
import os
import sys
from collections.abc import Collection, Mapping
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import plug_in
from benchmarks.process import ROOT, Cost, measure
from evenhand.config import load_federation
from evenhand.config.names import name_key
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.evidence.decisions import logits_of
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
LIGHTGBM_ALONE, RIDGE_ALONE = "LightGBM alone", "Ridge alone"
LIGHTGBM_POOLED, RIDGE_POOLED = "LightGBM pooled", "Ridge pooled"
# Each one's script, and whether it pools the sites.
_RISK_SCRIPTS = {
    LIGHTGBM_ALONE: ("lightgbm_risk", False),
    RIDGE_ALONE: ("ridge_risk", False),
    LIGHTGBM_POOLED: ("lightgbm_risk", True),
    RIDGE_POOLED: ("ridge_risk", True),
}
PRIVATE_EBM = "InterpretML's private EBM, on the pooled rows"
# DecLearn needs older packages than Evenhand's tests do, so it has an environment of its own.
DECLEARN_PYTHON = os.environ.get("DECLEARN_PYTHON", "")
# A folder that keeps the peers' answers, which take most of the time. Timings never use it.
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


class Scored(NamedTuple):
    """A system's risks on each site's held-out rows."""

    labels: list[np.ndarray]
    logits: list[np.ndarray]

    @classmethod
    def of(cls, trained: TrainedFederation) -> "Scored":
        sites = trained.sites
        logits = [
            logits_of(site.risk or site.model, trained.design_of(site), site.data.test)
            for site in sites
        ]
        return cls([site.data.test.label for site in sites], logits)

    def auc(self) -> float:
        """The mean over the sites that hold both labels."""
        sites = zip(self.labels, self.logits, strict=True)
        aucs = [roc_auc_score(label, logit) for label, logit in sites if 0 < label.mean() < 1]
        return float(np.mean(aucs))

    def calibration_slope(self) -> float:
        """Over all the sites' rows together. Under 1, the risks are too extreme."""
        logits = np.concatenate(self.logits).astype(float)[:, None]
        fitted = LogisticRegression(C=np.inf, tol=1e-8).fit(logits, np.concatenate(self.labels))
        return fitted.coef_.item()


class JointChances(NamedTuple):
    """One site's rows, with each one's chance of each group and class together."""

    label: np.ndarray
    group: np.ndarray
    train: np.ndarray
    chances: np.ndarray  # (rows, groups, classes)


def trained(settings: Mapping, seed: int, **changes) -> TrainedFederation:
    return train({**settings, **changes}, seed)[0]


def evenhand(settings: Mapping, seed: int, **changes) -> Judged:
    return Judged.of(trained(settings, seed, **changes))


def peer(name: str, settings: Mapping, seed: int) -> Judged:
    """Runs a peer in a process of its own, on the rows as Evenhand reads and splits them."""
    case = _Case(settings, seed)
    return case.judge(case.answer(_SCRIPTS[name], constraints=case.first_constraints()))


def peer_cost(name: str, settings: Mapping, seed: int) -> Cost:
    case = _Case(settings, seed)
    return case.run(_SCRIPTS[name], constraints=case.first_constraints())[1]


def risk_peer(name: str, settings: Mapping, seed: int) -> Scored:
    script, pooled = _RISK_SCRIPTS[name]
    case = _Case(settings, seed)
    return case.score(case.answer(script, pooled=pooled))


def private_peer(settings: Mapping) -> Scored:
    """At ε = 1. It is never cached, since each run draws its noise anew."""
    case = _Case(settings, 0)
    return case.score(case.run("private_ebm")[0])


def plug_in_peer(settings: Mapping, seed: int) -> Judged:
    """The plug-in rule for demographic parity, over pooled LightGBM."""
    case, (script, pooled) = _Case(settings, seed), _RISK_SCRIPTS[LIGHTGBM_POOLED]
    risk = expit(case.answer(script, pooled=pooled))
    group_chance = expit(case.with_group_as_label().answer(script, pooled=pooled))
    group, held_out = (case.rows[name].to_numpy() for name in ("group", "held_out"))
    decisions = np.zeros(len(risk), bool)
    for site, fairness in case.constraints.items():
        here = (case.rows["site"] == site).to_numpy()
        train = ~held_out[here]
        decisions[here] = plug_in.decide(
            risk[here],
            group_chance[here],
            train,
            group[here][train],
            fairness["demographic_parity"],
        )
    return case.judge(decisions)


def pooled_chances(settings: Mapping, seed: int) -> pl.DataFrame:
    """Every row, with pooled LightGBM's chance of its label and of the second of two groups."""
    case, (script, pooled) = _Case(settings, seed), _RISK_SCRIPTS[LIGHTGBM_POOLED]
    return case.rows.with_columns(
        risk=expit(case.answer(script, pooled=pooled)),
        group_chance=expit(case.with_group_as_label().answer(script, pooled=pooled)),
    )


def joint_chances(settings: Mapping, seed: int) -> list[JointChances]:
    """By site, from pooled LightGBM on a label that is the group and the class together."""
    case, (script, pooled) = _Case(settings, seed), _RISK_SCRIPTS[LIGHTGBM_POOLED]
    label, group, held_out = (case.rows[n].to_numpy() for n in ("label", "group", "held_out"))
    classes = label.max() + 1
    case.rows = case.rows.with_columns(label=group * classes + label)
    chances = softmax(case.answer(script, pooled=pooled), axis=1).reshape(len(label), -1, classes)
    sites = ((case.rows["site"] == site).to_numpy() for site in case.constraints)
    return [JointChances(label[at], group[at], ~held_out[at], chances[at]) for at in sites]


class _Case:
    """The rows that a peer is given. Nothing here depends on how Evenhand learns."""

    def __init__(self, settings: Mapping, seed: int) -> None:
        holdings = prepare(load_federation(settings), seed)
        self._seed, self.rows = seed, _rows(holdings)
        self._features = _features(holdings)[self.rows.drop_in_place("source")]
        self.constraints = {site.name: site.settings.fairness for site in holdings.sites}

    def first_constraints(self) -> dict[str, tuple[str, float]]:
        return {site: min(fairness.items()) for site, fairness in self.constraints.items()}

    def with_group_as_label(self) -> "_Case":
        case = copy(self)
        case.rows = self.rows.with_columns(label=pl.col("group") == 1)
        return case

    def answer(self, script: str, **options) -> np.ndarray:
        """The peer's decision or logit for each row."""
        if not _CACHE:
            return self.run(script, **options)[0]
        kept = Path(_CACHE, f"{self._digest(script, options)}.npy")
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            np.save(kept, self.run(script, **options)[0])
        return np.load(kept)

    def run(self, script: str, **options) -> tuple[np.ndarray, Cost]:
        python = DECLEARN_PYTHON if script == _SCRIPTS[DECLEARN] else sys.executable
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "case.json").write_text(self._json(options))
            self.rows.write_parquet(folder / "rows.parquet")
            self._features.write_parquet(folder / "features.parquet")
            cost = measure([python, "-m", f"benchmarks.peers.{script}", folder])
            return np.load(folder / "answer.npy"), cost

    def judge(self, decisions: np.ndarray) -> Judged:
        counts = []
        for site in self._held_out(decisions):
            group, label, decided = site.select("group", "label", "answer")
            counts.append(confusion(group.to_numpy(), 2, label.to_numpy(), decided.to_numpy()))
        return Judged([*self.constraints], np.array(counts), [*self.constraints.values()])

    def score(self, logits: np.ndarray) -> Scored:
        sites = self._held_out(logits)
        return Scored(*([site[name].to_numpy() for site in sites] for name in ("label", "answer")))

    def _held_out(self, answer: np.ndarray) -> list[pl.DataFrame]:
        held_out = self.rows.with_columns(answer=answer).filter("held_out")
        return [held_out.filter(site=site) for site in self.constraints]

    def _json(self, options: Mapping) -> str:
        return json.dumps({"seed": self._seed, **options})

    def _digest(self, script: str, options: Mapping) -> str:
        scripts = (ROOT / f"benchmarks/peers/{name}.py" for name in ("case", "risks", script))
        parts = [self._json(options), self.rows.write_csv(), self._features.write_csv()]
        return hashlib.sha256("".join([*parts, *map(Path.read_text, scripts)]).encode()).hexdigest()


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
