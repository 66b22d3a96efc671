"""What the report shows of each site beyond results.json. It holds no rows."""

from dataclasses import asdict

import numpy as np
from scipy.special import expit

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, Rows, SiteData
from evenhand.encoding.design import Design
from evenhand.evidence.decisions import logits_of, score
from evenhand.evidence.features import FeatureLayout, rounded
from evenhand.evidence.judging import FORMAT, Json, performance
from evenhand.federation.trained import Curve, TrainedFederation, TrainedSite
from evenhand.models.fitted import FittedModel
from evenhand.runtime import stages

_CALIBRATION_BINS = 10
_CURVE_POINTS = 50


def details(plan: Plan, holdings: Holdings, outcome: TrainedFederation) -> Json:
    layout = FeatureLayout(outcome.encoding)
    sites = stages.counting(outcome.sites, "sites")
    return {
        "format": FORMAT,
        "model": plan.model,
        "labels": asdict(holdings.labels),
        "encoding": layout.to_json(),
        "sites": {site.data.name: _site(site, outcome, layout) for site in sites},
    }


def merge_details(run: Json, joined: Json) -> Json:
    """A run's details with more sites, which share its encoding."""
    return run | {"sites": dict(sorted((run["sites"] | joined["sites"]).items()))}


def _site(trained: TrainedSite, outcome: TrainedFederation, layout: FeatureLayout) -> Json:
    site, settings = trained.data, trained.data.settings
    logits = logits_of(trained.model, outcome.design, site.test)
    return {
        "mitigation": trained.mitigation,
        "decision": {"share": settings.decision.share, "cost_ratio": settings.decision.cost_ratio},
        "unit": settings.unit,
        "reads_groups": bool(trained.model.groups),
        "calibration": _calibration(site.test, expit(logits)),
        "alone": _baseline(trained.alone, site, outcome.design),
        "unconstrained": _unconstrained(trained, outcome),
        "curve": _curve(trained.curve),
        **layout.describe(trained.model, outcome.design, site.train),
        "set_aside": {reason: int(rows) for reason, rows in site.set_aside.items()},
        "sent": [vars(sent) for sent in trained.sent],
        "hashes": site.hashes,
    }


def _unconstrained(trained: TrainedSite, outcome: TrainedFederation) -> Json | None:
    design = outcome.unconstrained_design or outcome.design
    entry = _baseline(trained.unconstrained, trained.data, design)
    return entry and entry | {"basis": outcome.unconstrained_basis}


def _baseline(model: FittedModel | None, site: SiteData, design: Design) -> Json | None:
    """Another model, on the same held-out rows."""
    if model is None:
        return None
    other = score(model, design, site, site.test)
    return {
        **performance(site.test.label, other.decided, None),
        "groups": {one.name: one.to_json() for one in other.tallies},
    }


def _calibration(rows: Rows, scores: np.ndarray) -> Json:
    """By grouping and group, for each tenth of the score: [rows, their scores' sum, positives]."""
    bins = np.minimum((scores * _CALIBRATION_BINS).astype(np.int64), _CALIBRATION_BINS - 1)
    calibration = {}
    for grouping in rows.groupings:
        cell = (grouping.codes + 1) * _CALIBRATION_BINS + bins
        cells = (len(grouping.groups) + 1) * _CALIBRATION_BINS
        sums = np.stack(
            [np.bincount(cell, terms, cells) for terms in (None, scores, rows.label)], 1
        )
        by_group = sums.round(2).reshape(-1, _CALIBRATION_BINS, 3)[1:].tolist()
        calibration[grouping.name] = dict(zip(grouping.shown, by_group, strict=True))
    return calibration


def _curve(curve: Curve) -> Json:
    count = len(curve.rounds)
    kept = np.linspace(0, count - 1, _CURVE_POINTS).astype(int) if count > _CURVE_POINTS else ...
    return {name: rounded(np.asarray(values)[kept]) for name, values in vars(curve).items()}
