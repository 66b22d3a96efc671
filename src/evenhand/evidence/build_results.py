"""Judges each site's trained model on its held-out rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, LabelValues, SiteData
from evenhand.encoding.design import Design
from evenhand.evidence import cautions, sample_cautions
from evenhand.evidence.calibration import Calibration
from evenhand.evidence.codec import FORMAT
from evenhand.evidence.decisions import DecidedRows, DecidedSplit, decide_split, logits_of
from evenhand.evidence.gaps import judge, worst_gap
from evenhand.evidence.groups import group_results, omissions
from evenhand.evidence.guarantee import Guarantee, check_guarantee, unchecked_guarantee
from evenhand.evidence.guarantee_cautions import about_guarantee
from evenhand.evidence.pooling import federation_results
from evenhand.evidence.prediction import Prediction, Scored, predictions
from evenhand.evidence.results import Results, RowCounts, SiteResults
from evenhand.evidence.selections import selections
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
    return Results(
        format=FORMAT,
        method=plan.method,
        sites=sites,
        federation=federation_results(sites.values()),
        warnings=cautions.distinct([*holdings.warnings, *trained.encoding.warnings]),
        privacy=trained.sites[0].spent,
    )


def merge_results(run: Results, joined: Results) -> Results:
    """A run's results with more sites. Those that it had are unchanged."""
    sites = dict(sorted((run.sites | joined.sites).items()))
    return replace(
        run,
        sites=sites,
        federation=federation_results(sites.values()),
        warnings=cautions.distinct([*run.warnings, *joined.warnings]),
    )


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
    favourable = None if site.favours_positive else settings.favourable
    together = judging.together if unlabelled and len(unlabelled.judging) else []
    results = SiteResults(
        rows=RowCounts(
            train=len(site.train),
            test=len(site.test),
            reserved=None if guarantee is None else guarantee.rows - guarantee.unlabelled_rows,
            steering=None if unlabelled is None else len(unlabelled.steering),
            unlabelled=None if unlabelled is None else len(unlabelled.judging),
        ),
        **vars(test.performance(site.test)),
        brier=prediction.calibration.brier,
        calibration_slope=prediction.calibration.slope,
        calibration_intercept=prediction.calibration.intercept,
        net_benefit=prediction.net_benefit,
        weight=settings.weight,
        favourable=labels.positive if favourable is None else favourable,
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
    )
    warnings = [
        *_about_constant_decisions(trained, train, test),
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


def _guarantee(trained: TrainedSite, design: Design) -> Guarantee | None:
    site, confidence = trained.data, trained.data.settings.guarantee
    if confidence is None:
        return None
    if site.reserved is None:
        return unchecked_guarantee(site, confidence)
    return check_guarantee(decide_split(trained.model, design, site, site.reserved), confidence)


def _about_constant_decisions(
    trained: TrainedSite, train: DecidedRows, test: DecidedRows
) -> Iterator[str]:
    site, decision = trained.data, trained.data.settings.decision
    if warning := cautions.constant(train.decided, site.train.label, decision, "training rows"):
        remedy = "set an operating point with `decision`"
        if site.settings.fairness and trained.mitigation != "none":
            yield (
                f"{warning} No useful model that meets the constraints was found: loosen a "
                f"tolerance, add rows, or {remedy}."
            )
        else:
            yield f"{warning} To flag the likeliest rows, {remedy}."
    elif warning := cautions.constant(test.decided, site.test.label, decision, "held-out rows"):
        yield warning


def _about_training_alone(trained: TrainedSite, design: Design, test: DecidedRows) -> Iterator[str]:
    """Under a cost ratio accuracy is not the aim, so it is not compared."""
    site, alone = trained.data, trained.alone
    if alone is not None and site.settings.decision.cost_ratio is None:
        decided_alone = logits_of(alone, design, site.test) > alone.threshold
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
