"""A site's model with random weights and every kind of term, which needs no training."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.config.dictionary import ColumnEntry
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    ExtraTerm,
    LinearFeature,
    end_to_end,
)
from evenhand.encoding.profile import Profile
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.parameters import Parameters
from evenhand.models.terms.pair import default_levels
from evenhand.serving.predictor import Predictor
from evenhand.serving.site_model import SiteModel
from tests.support import fitted_model

FEATURES = {
    feature.name: feature
    for feature in end_to_end(
        [
            CurveFeature("age", 0, (18.0, 25.0, 40.5, 60.0)),
            CurveFeature("debt", 0, (-5.0, 0.0, 0.001, 300.0, 2e4, 9e6), monotone=1),
            CurveFeature("owner", 0, (0.0, 1.0)),
            LinearFeature("income", 0, 3000.0, 210.7),
            CategoryFeature("job", 0, ("=cmd", "clerk", "farm hand", "none")),
            CategoryFeature("code", 0, ("1", "2.5", "4")),
            CategoryFeature("phone", 0, ("no", "yes")),
        ]
    )
}
PAIRS = [("age", "debt"), ("age", "job"), ("code", "phone"), ("owner", "job")]


def made_model(seed=0, *, known_groups=(), dictionary=None, threshold=0.3, hidden=0, **settings):
    pairs = (
        ExtraTerm("pair", pair, tuple(default_levels(FEATURES[name]) for name in pair))
        for pair in PAIRS
    )
    encoding = Encoding(tuple(FEATURES.values()), extra_terms=tuple(pairs))
    model, rng = Model(encoding), np.random.default_rng(seed)

    def fitted(**keys):
        table = rng.normal(size=(model.slots, 1 + hidden)).astype(np.float32)
        table[rng.random(model.slots) < 0.1] = 0
        table[:, 0] = model.project_direct(table[:, 0])
        bias, output = rng.normal(size=1 + hidden), np.ones(hidden)
        return fitted_model(encoding, table, bias=bias, output=output, **keys)

    return SiteModel(
        "north",
        SiteSettings(**settings),
        LabelValues("grant", "deny"),
        encoding,
        fitted(threshold=float(threshold), offsets={group: rng.normal() for group in known_groups}),
        typical=rng.normal(0, 0.3, len(model.terms)),
        profile=np.full((len(Profile._fields), len(FEATURES)), np.nan),
        risk=fitted(),
        dictionary={name: ColumnEntry(**entry) for name, entry in (dictionary or {}).items()},
    )


def made_class_model(classes, seed=0, **keys):
    """Each class's logit is that of a `made_model`."""
    each = [made_model([seed, place], **keys) for place in range(len(classes))]
    model = replace(each[0].fitted.model, classes=len(classes))

    def stacked(fitted):
        by_field = zip(*(one.parameters for one in fitted), strict=True)
        return FittedModel(model, Parameters(*map(np.stack, by_field)), threshold=0)

    return replace(
        each[0],
        labels=LabelValues.of_classes(classes),
        fitted=stacked(one.fitted for one in each),
        risk=stacked(one.risk for one in each),
        typical=np.stack([one.typical for one in each]),
    )


def made_rows(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.uniform(10, 70, rows).round(1),
        "debt": rng.lognormal(5, 4, rows).round(2),
        "owner": rng.choice([0.0, 1.0, np.nan], rows),
        "income": rng.normal(3000, 300, rows).round(),
        "job": rng.choice(["clerk", "Farm hand", "pilot", ""], rows),
        "code": rng.choice(["1", "2.5", "4"], rows),
        "phone": rng.choice(["no", "yes"], rows),
        "sex": rng.choice(["female", "male", "other"], rows),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def decide(model, table, *, reasons=None, risk=False, keep=()):
    """What `predict` gives, and its warnings."""
    predictor = Predictor(
        [model], model.settings, None, keep, explain=False, reasons=reasons, risk=risk
    )
    return pl.concat(predictor.decide(table, {})), " ".join(predictor.warnings())
