"""Works out each site's details from its trained model."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Grouping, Holdings, Rows, SiteData
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.evidence.codec import FORMAT
from evenhand.evidence.decisions import decide, logits_of
from evenhand.evidence.details import (
    Baseline,
    CalibrationBins,
    CategoryEffect,
    ClassDetails,
    CurveEffect,
    Details,
    Effect,
    EncodingDetails,
    LabelDetails,
    OperatingPoint,
    PairEffect,
    PairSide,
    SiteDetails,
    TrainingCurve,
)
from evenhand.evidence.groups import group_counts
from evenhand.evidence.performance import log_odds_of_class, performance
from evenhand.evidence.proxies import ProxyFinder
from evenhand.fairness.counts import divide
from evenhand.federation.trained import Basis, Curve, TrainedFederation, TrainedSite
from evenhand.mitigations import mitigation_class
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.terms.base import CurveShape, PairShape
from evenhand.models.terms.level_labels import level_labels
from evenhand.models.terms.pair import Pair
from evenhand.runtime import stages

# Ten, as is usual in a reliability diagram.
_CALIBRATION_BINS = 10
_CALIBRATION_DECIMALS = 3
# Enough for a small chart. More only make details.json larger, for every site.
_CURVE_POINTS = 50
_CURVE_DECIMALS = 4
# Each effect is a chart in the report, so this bounds the length of a site's section.
_EFFECTS_KEPT = 36
# A pair's table is as long as several curves. So among very many sites, each keeps fewer.
_PAIRS_KEPT = 24
_PAIRS_KEPT_IN_ALL = 10_000
# Effects and proxies are measured on a sample of a large site. Its size in entries of the design
# bounds the time, but a wide table keeps rows enough for steady figures.
_SAMPLE_ENTRIES = 400_000
_LEAST_SAMPLE_ROWS = 2_000


def build_details(plan: Plan, holdings: Holdings, trained: TrainedFederation) -> Details:
    sites, labels = {}, holdings.labels
    for part, _ in trained.by_encoding(holdings.features):
        proxy_finder = ProxyFinder(part.encoding)
        for site in stages.counting(part.sites, "sites") if part is trained else part.sites:
            sites[site.data.name] = _site_details(site, part, proxy_finder)
    return Details(
        format=FORMAT,
        model=plan.model,
        labels=LabelDetails(**vars(labels)),
        encoding=_encoding_details(trained.encoding),
        sites=sites,
    )


def _encoding_details(encoding: Encoding) -> EncodingDetails:
    terms = Model(encoding).terms
    return EncodingDetails(
        features=len(encoding.features),
        points={term.name: term.points for term in terms if term.points is not None},
        pairs={term.name: _sides(term) for term in terms if isinstance(term, Pair)},
        monotone={
            feature.name: "up" if feature.monotone > 0 else "down"
            for feature in encoding.features
            if feature.monotone
        },
    )


def _sides(pair: Pair) -> tuple[PairSide, PairSide]:
    first, second = (
        PairSide(feature.name, level_labels(feature, levels))
        for feature, levels in zip(pair.features, pair.levels, strict=True)
    )
    return first, second


def _site_details(
    trained: TrainedSite, federation: TrainedFederation, proxy_finder: ProxyFinder
) -> SiteDetails:
    site, settings, design = trained.data, trained.data.settings, federation.design
    encoded, proxies = None, {}
    if federation.encoding.features and len(site.train):
        sample = _sample(site.train, design)
        encoded = design.take(sample.source)
        proxies = proxy_finder.proxies(encoded, sample.groupings)
    logits = logits_of(trained.risk or trained.model, design, site.test)

    def against_the_rest(model: FittedModel, odds: np.ndarray, label: np.ndarray) -> ClassDetails:
        chances, test = expit(odds), replace(site.test, label=label)
        bins = _calibration_bins(chances, by_deciles=trained.risk is not None)
        return ClassDetails(
            {one.name: _calibration(one, bins, chances, test) for one in test.groupings},
            [] if encoded is None else _effects(model, encoded, len(federation.sites)),
        )

    by_class = {
        name: against_the_rest(
            trained.model.of_class(at), log_odds_of_class(logits, at), site.test.label == at
        )
        for at, name in enumerate(site.classes)
    }
    positive = ClassDetails({}, [])
    if not site.classes:
        positive = against_the_rest(trained.model, logits, site.test.label)
    curve = _training_curve(trained.curve)
    mitigation = mitigation_class(trained.mitigation)
    # Multipliers, which stand in for prices where the rounds carry a constraint, have no `aim`.
    has_multipliers = mitigation.sets_prices and not curve.ignores_constraints
    follows_aim = mitigation.meets_tolerance and not has_multipliers
    return SiteDetails(
        mitigation=trained.mitigation,
        aim=settings.aim if follows_aim and settings.fairness else None,
        decision=OperatingPoint(settings.decision.share, settings.decision.cost_ratio),
        unit=settings.unit,
        reads_groups=bool(trained.model.groups),
        calibration=positive.calibration,
        calibration_of="score" if trained.risk is None else "risk",
        alone=_baseline(trained.alone, site, design),
        unconstrained=_baseline(
            trained.unconstrained,
            site,
            federation.unconstrained_design or design,
            federation.unconstrained_basis,
        ),
        curve=curve,
        effects=positive.effects,
        proxies=proxies,
        set_aside={reason: int(rows) for reason, rows in site.set_aside.items()},
        sent=trained.sent,
        hashes=site.hashes,
        encoding=_encoding_details(federation.encoding) if trained.own else None,
        spent=trained.spent,
        by_class=by_class,
    )


def _sample(rows: Rows, design: Design) -> Rows:
    most = max(_SAMPLE_ENTRIES // design.index.shape[1], _LEAST_SAMPLE_ROWS)
    if len(rows) <= most:
        return rows
    return rows.take(np.random.default_rng(0).choice(len(rows), most, replace=False))


def _effects(fitted: FittedModel, encoded: Design, sites: int) -> list[Effect]:
    if not fitted.model.is_additive:
        return []
    effects: list[Effect] = []
    most_pairs = min(_PAIRS_KEPT, math.ceil(_PAIRS_KEPT_IN_ALL / sites))
    for name, shape in fitted.shapes(encoded, _EFFECTS_KEPT, most_pairs).items():
        if isinstance(shape, CurveShape):
            effects.append(CurveEffect(name, shape.curve, shape.missing))
        elif isinstance(shape, PairShape):
            effects.append(PairEffect(name, shape.rows, shape.columns, shape.cells))
        else:
            effects.append(CategoryEffect(name, shape.categories, shape.more))
    return effects


def _baseline(
    model: FittedModel | None, site: SiteData, design: Design, basis: Basis | None = None
) -> Baseline | None:
    if model is None:
        return None
    rows = site.test
    test = decide(model, design, site, rows)
    measured = performance(
        rows.label, test.decided, weight=rows.weight, unit=rows.unit, classes=site.classes
    )
    return Baseline(
        **vars(measured),
        groups={tally.name: group_counts(tally) for tally in test.tallies},
        basis=basis,
    )


def _calibration_bins(chances: np.ndarray, by_deciles: bool) -> np.ndarray:
    """With a rare outcome, nearly all risks lie in the first tenth of their range."""
    cuts = np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
    if by_deciles and len(chances):
        cuts = np.sort(chances)[(cuts * len(chances)).astype(np.intp)]
    return np.asarray(cuts.searchsorted(chances, "right"))


def _calibration(
    grouping: Grouping, bins: np.ndarray, chances: np.ndarray, test: Rows
) -> dict[str, CalibrationBins]:
    weight = np.ones(len(test))
    if test.weight is not None:
        group = grouping.codes + 1
        weight = test.weight / divide(np.bincount(group, test.weight), np.bincount(group))[group]
    # The bins of all groups lie in one flat table. Those of group -1 come first, and are dropped.
    places = (grouping.codes + 1) * _CALIBRATION_BINS + bins
    size = (len(grouping.groups) + 1) * _CALIBRATION_BINS
    sums = [np.bincount(places, weight * values, size) for values in (1, chances, test.label)]
    table = np.stack(sums, axis=1).round(_CALIBRATION_DECIMALS)
    by_group = table.reshape(-1, _CALIBRATION_BINS, 3)[1:].tolist()
    return dict(zip(grouping.shown, by_group, strict=True))


def _training_curve(curve: Curve) -> TrainingCurve:
    count = len(curve.rounds)
    kept = np.arange(count)
    if count > _CURVE_POINTS:
        kept = np.linspace(0, count - 1, _CURVE_POINTS).astype(int)

    def points(values: np.ndarray) -> list[float | None]:
        rounded = values[kept].astype(np.float64).round(_CURVE_DECIMALS).tolist()
        return [None if math.isnan(value) else value for value in rounded]

    rounds = curve.rounds[kept].astype(np.float64).tolist()
    return TrainingCurve(rounds, points(curve.loss), points(curve.accuracy), points(curve.excess))
