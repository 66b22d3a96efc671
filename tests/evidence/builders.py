"""Trained federations whose models are written down, so that the right figures are known."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Grouping, Holdings, LabelValues, Rows, SiteData, Unlabelled
from evenhand.encoding.features import CategoryFeature, CurveFeature, Encoding, LinearFeature
from evenhand.evidence.codec import from_json, to_json
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.guarantee import check
from evenhand.fairness.verdicts import estimate
from evenhand.federation.trained import Curve, Sent, TrainedFederation, TrainedSite
from evenhand.models.fitted import FittedModel
from tests.support import fitted_model

ENCODING = Encoding(
    (
        CurveFeature("merit", 0, (-4.0, 0.0, 4.0)),
        LinearFeature("noise", 4, 0.0, 1.0),
        CategoryFeature("district", 6, ("east", "west")),
    )
)


def through_json(evidence):
    """Results or details as they come back from their file."""
    return from_json(type(evidence), json.dumps(to_json(evidence), allow_nan=False).encode())


def check_tallies(constraints, confidence, reserved):
    """A guarantee's check of these counts."""
    tail = 1 - confidence
    estimates = {name: estimate(DEFINITIONS[name], reserved, tail) for name in constraints}
    return check(constraints, confidence, estimates)


def merit_model(east=0.0, threshold=0.0):
    """The logit is `merit`, plus `east` for those who live there."""
    table = np.array([-4, 0, 4, 0, 0, 0, east, 0, 0, 0], np.float32)[:, None]
    return fitted_model(ENCODING, table, threshold=threshold)


@dataclass
class Site:
    """Nine in ten of the first group live in the east, and one in ten of the others."""

    rows: int = 2000
    shares: dict = field(default_factory=lambda: {"f": 0.5, "m": 0.5})
    settings: dict = field(default_factory=dict)
    model: FittedModel = field(default_factory=merit_model)
    unconstrained: FittedModel = field(default_factory=lambda: merit_model(east=1.0))
    column: str = "sex"
    favours_positive: bool = True
    risk: FittedModel | None = None
    # From the rows' groups and `merit` to their weights.
    weigh: Callable | None = None
    rows_a_unit: int | None = None
    unlabelled: int = 0  # so many of its first rows have no label. One in three of them steers.


def build(sites, seed=0):
    """The arguments of `build_results`. Each site holds out its last quarter."""
    rng = np.random.default_rng(seed)
    columns, trained, start = [], [], 0
    for name, site in sites.items():
        codes = rng.choice(len(site.shares), site.rows, p=list(site.shares.values()))
        merit = rng.normal(0, 1.2, site.rows).clip(-4, 4)
        east = rng.random(site.rows) < np.where(codes == 0, 0.9, 0.1)
        columns.append((merit, rng.normal(size=site.rows), np.where(east, "east", "west")))
        grouping = Grouping(site.column, tuple(site.shares), codes.astype(np.int32))
        label = rng.random(site.rows) < 1 / (1 + np.exp(-merit))
        order = np.arange(site.rows)
        rows = Rows(start + order, label, grouping, (grouping,), None)
        if site.weigh:
            rows = replace(rows, weight=site.weigh(codes, merit))
        if site.rows_a_unit:
            rows = replace(rows, unit=order // site.rows_a_unit)
        start += site.rows
        defaults = {"sensitive": [site.column], "fairness": {"demographic_parity": 0.1}}
        settings = SiteSettings(**defaults | site.settings)
        unlabelled, order = np.split(order, [site.unlabelled])
        train, test = np.split(order, [len(order) - len(order) // 4])
        data = SiteData(
            name,
            settings,
            rows.take(train),
            rows.take(test),
            None,
            site.favours_positive,
            {"no label": 3},
            (),
            {f"{name}.csv": "ab" * 32},
        )
        if settings.guarantee:
            data = replace(data, train=rows.take(train[::2]), reserved=rows.take(train[1::2]))
        if site.unlabelled:
            parts = np.split(unlabelled, [site.unlabelled // 3])
            blank = replace(rows, label=np.zeros_like(label))
            data = replace(data, unlabelled=Unlabelled(*map(blank.take, parts)))
        steps = np.arange(1, 6)
        curve = Curve(steps, 0.5 + 0.2 / steps, 0.75 - 0.1 / steps, np.full(5, np.nan))
        sent = (Sent("Update", "The weights after local training", 5, 11, False),)
        trained.append(
            TrainedSite(
                data, site.model, "lagrangian", merit_model(), site.unconstrained, curve, sent, ()
            )
        )
        trained[-1] = replace(trained[-1], risk=site.risk)
    features = pl.DataFrame(
        dict(zip(ENCODING.names, map(np.concatenate, zip(*columns, strict=True)), strict=True))
    )
    holdings = Holdings(tuple(t.data for t in trained), features, LabelValues("grant", "deny"), ())
    return (
        Plan(),
        holdings,
        TrainedFederation(ENCODING, ENCODING.transform(features), tuple(trained)),
    )
