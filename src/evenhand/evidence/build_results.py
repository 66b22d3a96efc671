"""Judges each site's trained model on its held-out rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from evenhand.config import Value
from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, LabelValues, SiteData
from evenhand.encoding.design import Design
from evenhand.evidence import cautions, class_cautions, sample_cautions
from evenhand.evidence.bound_cautions import about_bounds, about_unlike_mix
from evenhand.evidence.calibration import Calibration
from evenhand.evidence.codec import FORMAT
from evenhand.evidence.decisions import DecidedRows, DecidedSplit, decide, decide_split, logits_of
from evenhand.evidence.gaps import judge, worst_gap
from evenhand.evidence.groups import group_results, omissions
from evenhand.evidence.guarantee import Guarantee, check_guarantee, unchecked_guarantee
from evenhand.evidence.guarantee_cautions import about_guarantee
from evenhand.evidence.pooling import federation_results
from evenhand.evidence.prediction import Prediction, Scored, predictions
from evenhand.evidence.results import Results, RowCounts, SiteResults
from evenhand.evidence.selections import selections
from evenhand.evidence.shared_cost import shared_cost
from evenhand.fairness.verdicts import Estimate
from evenhand.federation.trained import TrainedFederation, TrainedSite


def build_results(plan: Plan, holdings: Holdings, trained: TrainedFederation) -> Results:
    held_out = [
        decide_split(site.model, trained.design_of(site), site.data, site.data.test)
        for site in trained.sites
    ]
    predicted = _prediction_by_site(trained, held_out)
    sites = {
        site.data.name: _site_results(
            site,
            trained.design_of(site),
            holdings.labels,
            judging,
            predicted.get(site.data.name, Prediction(Calibration(), (), {})),
        )
        for site, judging in zip(trained.sites, held_out, strict=True)
    }
    results = Results(
        format=FORMAT,
        method=plan.method,
        sites=sites,
        federation=federation_results(sites.values(), trained.shared_bounds),
        warnings=(*holdings.warnings, *trained.encoding.warnings),
        privacy=trained.sites[0].spent,
    )
    return _with_cautions_about_bounds(results)


def merge_results(run: Results, joined: Results) -> Results:
    """A run's results with more sites. Those that it had are unchanged."""
    sites = dict(sorted((run.sites | joined.sites).items()))
    bounds = run.federation.bounds | joined.federation.bounds
    outcomes = [bound.outcome(name) for name, bound in bounds.items()]
    federation = federation_results(sites.values(), outcomes)
    moved = {
        name: replace(bound, test_before_join=run.federation.fairness[name].test)
        for name, bound in federation.bounds.items()
    }
    outdated = {*_about_bounds(run), *_about_bounds(joined)}
    merged = replace(
        run,
        sites=sites,
        federation=replace(federation, fairness=federation.fairness | moved),
        warnings=tuple(text for text in (*run.warnings, *joined.warnings) if text not in outdated),
    )
    return _with_cautions_about_bounds(merged)


def _with_cautions_about_bounds(results: Results) -> Results:
    warnings = cautions.distinct([*results.warnings, *_about_bounds(results)])
    return replace(results, warnings=warnings)


def _about_bounds(results: Results) -> Iterator[str]:
    if bounds := results.federation.bounds:
        yield from about_bounds(bounds)
        yield from about_unlike_mix(bounds, results.sites.values())


def _prediction_by_site(
    trained: TrainedFederation, held_out: list[DecidedSplit]
) -> dict[str, Prediction]:
    """Of the sites that have a risk model."""
    scored = [
        Scored(
            site.data,
            score=test.labelled.logits,
            risk=logits_of(site.risk, trained.design_of(site), site.data.test),
        )
        for site, test in zip(trained.sites, held_out, strict=True)
        if site.risk is not None
    ]
    return {one.site.name: found for one, found in zip(scored, predictions(scored), strict=True)}


def _site_results(
    trained: TrainedSite,
    design: Design,
    labels: LabelValues,
    judging: DecidedSplit,
    prediction: Prediction,
) -> SiteResults:
    site, settings, unlabelled = trained.data, trained.data.settings, trained.data.unlabelled
    training = decide_split(trained.model, design, site, site.train)
    train, test, estimates = training.labelled, judging.labelled, judging.estimates()
    fairness = {
        name: judge(
            found,
            settings.fairness[name],
            train=worst_gap(found.definition, training.tallies(found.definition)),
            unlabelled_rows=judging.joining(found.definition),
        )
        for name, found in estimates.items()
    }
    guarantee = _guarantee(trained, design)
    cost = None
    if trained.own_only is not None:
        cost = shared_cost(site.test, test, decide(trained.own_only, design, site, site.test))
    together = judging.together if unlabelled and len(unlabelled.judging) else []
    results = SiteResults(
        rows=RowCounts(
            train=len(site.train),
            test=len(site.test),
            reserved=None if guarantee is None else guarantee.rows - guarantee.unlabelled_rows,
            steering=None if unlabelled is None else len(unlabelled.steering),
            unlabelled=None if unlabelled is None else len(unlabelled.judging),
        ),
        **vars(prediction.added_to(test.performance(site.test))),
        brier=prediction.calibration.brier,
        calibration_slope=prediction.calibration.slope,
        calibration_intercept=prediction.calibration.intercept,
        net_benefit=prediction.net_benefit,
        weight=settings.weight,
        favourable=_favourable(site, labels),
        favourable_values=labels.positives if site.favours_positive else labels.negatives,
        fairness=fairness,
        group_rules={name_key(column): rule for column, rule in settings.groups.items()} or None,
        guaranteed=None if guarantee is None else guarantee.finding == "passed",
        guarantee=guarantee,
        warnings=(),
        groups={tally.name: group_results(tally) for tally in test.tallies},
        omitted=omissions(test.tallies) or None,
        by_group=prediction.by_group,
        with_unlabelled={tally.name: selections(tally) for tally in together} or None,
        shared_cost=cost,
    )
    warnings = [
        *_about_constant_decisions(trained, train, test),
        *class_cautions.about_classes_never_given(results, "held-out rows"),
        *cautions.about_accuracy(results, settings.decision),
        *cautions.about_tolerances(settings.fairness),
        *cautions.about_training(fairness, trained.mitigation),
        *_about_training_alone(trained, design, test),
        *about_guarantee(guarantee, fairness),
        *_about_groups(site, estimates, test),
        *sample_cautions.about_violated_parts(estimates),
        *sample_cautions.about_unlike_rows(judging),
        *sample_cautions.about_missed_weights(site),
        *_about_unlabelled(site, results),
        *trained.warnings,
        *site.warnings,
    ]
    return replace(results, warnings=cautions.distinct(warnings))


def _favourable(site: SiteData, labels: LabelValues) -> Value | None:
    if site.classes:
        return None if site.favourable_class is None else labels.classes[site.favourable_class]
    return labels.positive if site.favours_positive else site.settings.favourable


def _guarantee(trained: TrainedSite, design: Design) -> Guarantee | None:
    site, confidence = trained.data, trained.data.settings.guarantee
    if confidence is None:
        return None
    if site.reserved is None:
        return unchecked_guarantee(site, confidence)
    return check_guarantee(decide_split(trained.model, design, site, site.reserved), confidence)


def constant_decisions(
    site: SiteData, decided: np.ndarray, label: np.ndarray, rows: str
) -> str | None:
    if site.classes:
        return class_cautions.constant(decided, label, site.classes, site.favourable_class, rows)
    return cautions.constant(decided, label, site.settings.decision, rows)


def _about_constant_decisions(
    trained: TrainedSite, train: DecidedRows, test: DecidedRows
) -> Iterator[str]:
    site = trained.data
    if warning := constant_decisions(site, train.decided, site.train.label, "training rows"):
        remedy = "set an operating point with `decision`"
        if site.classes:
            remedy = "merge rare classes with `recode`"
        if site.settings.fairness and trained.mitigation != "none":
            yield (
                f"{warning} No useful model that meets the constraints was found: loosen a "
                f"tolerance, add rows, or {remedy}."
            )
        else:
            yield warning if site.classes else f"{warning} To flag the likeliest rows, {remedy}."
    elif warning := constant_decisions(site, test.decided, site.test.label, "held-out rows"):
        yield warning


def _about_training_alone(trained: TrainedSite, design: Design, test: DecidedRows) -> Iterator[str]:
    """Under a cost ratio accuracy is not the aim, so it is not compared."""
    site, alone = trained.data, trained.alone
    if alone is not None and site.settings.decision.cost_ratio is None:
        decided_alone = alone.decide(logits_of(alone, design, site.test))
        label = site.test.label
        yield from cautions.about_training_alone(
            test.decided == label, decided_alone == label, site.test.weight
        )


def _about_groups(
    site: SiteData, estimates: dict[str, Estimate], test: DecidedRows
) -> Iterator[str]:
    splits = [rows.groupings for rows in site.parts]
    if estimates:
        yield from cautions.about_scarce_groups(splits)
    yield from cautions.about_groups(estimates, test.tallies, "held-out rows")
    yield from cautions.about_ungrouped(splits)


def _about_unlabelled(site: SiteData, results: SiteResults) -> Iterable[str]:
    """Only an assurance could be mistaken for one about people whom the model never saw."""
    any_met = any(constraint.verdict == "met" for constraint in results.fairness.values())
    if not (any_met or results.guaranteed):
        return ()
    labelled = len(site.train) + results.rows.test + (results.rows.reserved or 0)
    return cautions.about_unlabelled(site.set_aside.get("no label", 0), labelled)
