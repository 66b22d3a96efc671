"""All that the report works out for one site, ready for the templates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.evidence.details import (
    Baseline,
    ClassDetails,
    Details,
    Effect,
    EncodingDetails,
    SiteDetails,
)
from evenhand.evidence.gaps import worst_gap
from evenhand.evidence.results import SiteResults
from evenhand.fairness.verdicts import Estimate, estimate
from evenhand.report import (
    accuracy_wording,
    cost_view,
    gap_view,
    model_view,
    pair_view,
    prediction_view,
)
from evenhand.report.charts import LineChart
from evenhand.report.formatting import heading, named
from evenhand.report.vocabulary import Vocabulary, vocabulary


@dataclass(frozen=True)
class ModelRow:
    """The released model or a baseline, on the labelled held-out rows."""

    title: str
    model: SiteResults | Baseline
    gaps: list[float | None]  # one for each of the site's constraints


@dataclass(frozen=True)
class SiteView:
    """What follows from a site's results alone."""

    estimates: dict[str, Estimate]  # of every definition, if the site has groups
    constraints: list[gap_view.GapRow]
    pairs: dict[str, gap_view.PairTable]  # by definition
    others: list[gap_view.GapRow]
    decision_curves: prediction_view.DecisionCurves | None
    shared_costs: list[cost_view.CostTable]  # of `federation_fairness`


@dataclass(frozen=True)
class OutcomeView:
    """Of the one outcome that a logit is for: `positive`, or a class."""

    words: str  # its values, in quotes
    calibration: list[prediction_view.Calibration]
    effects: model_view.EffectCharts
    heat_maps: list[pair_view.HeatMap]


@dataclass(frozen=True)
class DetailView:
    """What needs its details too."""

    encoding: EncodingDetails
    models: list[ModelRow]
    costs: list[cost_view.CostTable]
    levelling_down: str
    outcomes: list[OutcomeView]
    training: dict[str, LineChart]


@dataclass(frozen=True)
class Section:
    """One site's part of the report."""

    name: str
    site: SiteResults
    words: Vocabulary
    view: SiteView
    detail: SiteDetails | None = None
    detail_view: DetailView | None = None


def section(
    name: str, site: SiteResults, details: Details | None, settings: Mapping[str, Any]
) -> Section:
    words = vocabulary(site, details.labels if details else None, settings)
    view = _site_view(site, words)
    if details is None or name not in details.sites:
        return Section(name, site, words, view)
    detail = details.sites[name]
    return Section(name, site, words, view, detail, _detail_view(site, detail, details, words))


def _site_view(site: SiteResults, words: Vocabulary) -> SiteView:
    estimates = {
        name: estimate(definition, site.tallies(definition))
        for name, definition in site.definitions.items()
        if site.groups
    }
    tolerances: dict[str, float | None] = {
        name: constraint.tolerance for name, constraint in site.fairness.items()
    }
    # A site with no constraint is shown its gaps in the share selected.
    tolerances = tolerances or {"demographic_parity": None}
    return SiteView(
        estimates=estimates,
        constraints=gap_view.constraint_rows(site, words),
        pairs={
            name: gap_view.pair_table(estimates[name], tolerance, words)
            for name, tolerance in tolerances.items()
            if estimates
        },
        others=gap_view.other_rows(site, estimates),
        decision_curves=prediction_view.decision_curves(site),
        shared_costs=cost_view.cost_tables(
            site.shared_cost.tallies() if site.shared_cost else [], site
        ),
    )


def _detail_view(
    site: SiteResults, detail: SiteDetails, details: Details, words: Vocabulary
) -> DetailView:
    models, costs = [_model_row("The released model", site, site)], []
    if detail.alone is not None:
        models.append(_model_row("Training alone, with the same constraints", detail.alone, site))
    if detail.unconstrained is not None:
        title = heading(accuracy_wording.unconstrained(detail.unconstrained))
        models.append(_model_row(title, detail.unconstrained, site))
        if site.fairness:
            costs = cost_view.cost_tables(detail.unconstrained.tallies(), site)
    moves = [move for table in costs for move in table.moves]
    encoding = detail.encoding or details.encoding
    outcomes = {named(name): one for name, one in detail.by_class.items()}
    outcomes = outcomes or {words.positive: ClassDetails(detail.calibration, detail.effects)}
    effects = [effect for one in outcomes.values() for effect in one.effects]
    return DetailView(
        encoding=encoding,
        models=models,
        costs=costs,
        levelling_down=cost_view.levelling_down(moves, cost_view.at_stake(site), words),
        outcomes=[_outcome_view(name, one, encoding, effects) for name, one in outcomes.items()],
        training=model_view.training_charts(detail.curve),
    )


def _outcome_view(
    words: str, detail: ClassDetails, encoding: EncodingDetails, all_effects: list[Effect]
) -> OutcomeView:
    calibrations = [prediction_view.calibration(*one) for one in detail.calibration.items()]
    return OutcomeView(
        words=words,
        calibration=[calibration for calibration in calibrations if calibration.groups],
        effects=model_view.effect_charts(detail.effects, encoding.points, all_effects),
        heat_maps=pair_view.heat_maps(detail.effects, encoding.pairs),
    )


def _model_row(title: str, model: SiteResults | Baseline, site: SiteResults) -> ModelRow:
    tallies = model.tallies()
    return ModelRow(
        title, model, [worst_gap(site.definitions[name], tallies) for name in site.fairness]
    )
