"""results.json: what the held-out rows say about each site's model."""

from collections.abc import Iterator, Sequence

from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, LabelValues
from evenhand.encoding.design import Design
from evenhand.evidence import cautions
from evenhand.evidence.decisions import Scored, logits_of, score
from evenhand.evidence.judging import (
    FORMAT,
    Json,
    favourable_entry,
    group_entries,
    judge,
    number,
    omissions,
    performance,
    unjudged,
)
from evenhand.evidence.pooling import federation_entry
from evenhand.fairness.counts import gap
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.fairness.guarantee import check
from evenhand.fairness.settling import round_up
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate, worst_of
from evenhand.federation.trained import TrainedFederation, TrainedSite


def results(plan: Plan, holdings: Holdings, outcome: TrainedFederation) -> Json:
    sites = {site.data.name: _site(site, outcome.design, holdings.labels) for site in outcome.sites}
    return {
        "format": FORMAT,
        "method": plan.method,
        "sites": sites,
        "federation": federation_entry(sites),
        "warnings": list(dict.fromkeys((*holdings.warnings, *outcome.encoding.warnings))),
    }


def merge_results(run: Json, joined: Json) -> Json:
    """A run's results with more sites. Those that it had are unchanged."""
    sites = dict(sorted((run["sites"] | joined["sites"]).items()))
    warnings = list(dict.fromkeys((*run["warnings"], *joined["warnings"])))
    return run | {"sites": sites, "federation": federation_entry(sites), "warnings": warnings}


def _site(trained: TrainedSite, design: Design, labels: LabelValues) -> Json:
    site, settings = trained.data, trained.data.settings
    train, test = (score(trained.model, design, site, rows) for rows in (site.train, site.test))
    estimates = {name: estimate(DEFINITIONS[name], test.tallies) for name in settings.fairness}
    fairness = {
        name: {"tolerance": tolerance, "train": worst_gap(DEFINITIONS[name], train.tallies)}
        | judge(estimates[name], tolerance)
        for name, tolerance in settings.fairness.items()
    }
    favourable = None if site.favours_positive else settings.favourable
    entry: Json = {
        "rows": {"train": len(site.train), "test": len(site.test)},
        **performance(site.test.label, test.decided, test.logits),
        **favourable_entry(labels, favourable, site.favours_positive),
        "fairness": fairness,
    }
    if settings.groups:
        rules = settings.model_dump(mode="json", include={"groups"})["groups"]
        entry["group_rules"] = {name_key(column): rule for column, rule in rules.items()}
    warnings = [
        *_about_decisions(trained, train, test),
        *cautions.about_accuracy(entry, settings.decision),
        *cautions.about_tolerances(settings.fairness),
        *cautions.about_training(fairness, trained.mitigation),
        *_about_training_alone(trained, design, test),
    ]
    if settings.guarantee is not None:
        guarantee = _guarantee(trained, design, settings.guarantee)
        entry["rows"]["reserved"] = guarantee["rows"]
        entry |= {"guaranteed": guarantee["finding"] == "passed", "guarantee": guarantee}
        warnings += cautions.about_guarantee(guarantee, fairness)
    splits = [rows.groupings for rows in (site.train, site.test, site.reserved) if rows is not None]
    warnings += cautions.about_scarce_groups(splits if estimates else ())
    warnings += cautions.about_groups(estimates, test.tallies, "held-out rows")
    warnings += cautions.about_ungrouped(splits)
    warnings += cautions.about_unlabelled(site.set_aside.get("no label", 0), entry)
    warnings += [*trained.warnings, *site.warnings]
    return entry | {
        "warnings": list(dict.fromkeys(warnings)),
        "groups": group_entries(test.tallies),
        **omissions(test.tallies),
    }


def worst_gap(definition: Definition, tallies: Sequence[Tally]) -> float | None:
    return number(worst_of(definition, [gap(definition, one.counts) for one in tallies]))


def _about_decisions(trained: TrainedSite, train: Scored, test: Scored) -> Iterator[str]:
    site, decision = trained.data, trained.data.settings.decision
    if warning := cautions.constant(train.decided, site.train.label, decision, "training rows"):
        remedies = "set an operating point with `decision`"
        if site.settings.fairness and trained.mitigation != "none":
            yield (
                f"{warning} No useful model that meets the constraints was found: loosen a "
                f"tolerance, add rows, or {remedies}."
            )
        else:
            yield f"{warning} To flag the likeliest rows, {remedies}."
    elif warning := cautions.constant(test.decided, site.test.label, decision, "held-out rows"):
        yield warning


def _about_training_alone(trained: TrainedSite, design: Design, test: Scored) -> Iterator[str]:
    """Under a cost ratio accuracy is not the aim, so it is not compared."""
    site, alone = trained.data, trained.alone
    if alone is not None and site.settings.decision.cost_ratio is None:
        decided = logits_of(alone, design, site.test) > alone.threshold
        label = site.test.label
        yield from cautions.about_training_alone(test.decided == label, decided == label)


def _guarantee(trained: TrainedSite, design: Design, confidence: float) -> Json:
    site = trained.data
    if site.reserved is None:
        return {"confidence": confidence, "rows": 0, "finding": "no constraint", "fairness": {}}
    reserved = score(trained.model, design, site, site.reserved)
    checked = check(site.settings.fairness, confidence, reserved.tallies)
    wanted = checked.shortfall and round_up(checked.shortfall * len(site.reserved))
    return {
        "confidence": confidence,
        "rows": len(site.reserved),
        **({"rows_wanted": wanted} if wanted else {}),
        "finding": checked.finding,
        "fairness": {
            name: {"reserved": number(found.gap), "bound": number(found.worst)} | unjudged(found)
            for name, found in checked.estimates.items()
        },
    }
