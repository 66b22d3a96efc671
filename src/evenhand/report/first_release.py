"""What a report must add about results that release 0.1.0 stored. They are never rewritten."""

from collections.abc import Mapping
from dataclasses import replace

from evenhand.evidence.details import Details, SiteDetails
from evenhand.evidence.results import SiteResults
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import estimate
from evenhand.store.manifest import Manifest

_RELEASE = "0.1.0"


def brought_up_to_date(
    sites: Mapping[str, SiteResults], details: Details, manifest: Manifest
) -> Mapping[str, SiteResults]:
    if manifest.get("versions", {}).get("evenhand") != _RELEASE:
        return sites
    # That release's results name only one value of a positive class. Its settings list them all.
    positives = tuple(manifest.get("settings", {}).get("positive") or ())
    updated = {}
    for name, site in sites.items():
        if len(positives) > 1 and site.favourable == details.labels.positive:
            site = replace(site, favourable_values=site.favourable_values or positives)
        if doubt := _doubt(site, details.sites[name]):
            site = site.with_first_warning(
                f"Evenhand {_RELEASE} judged this site, by laxer rules than today's: {doubt}. "
                "Train again before relying on a verdict of `met` or on a guarantee."
            )
        updated[name] = site
    return updated


def _doubt(site: SiteResults, detail: SiteDetails) -> str:
    """Why an assurance might not be given today."""
    met = [name for name, constraint in site.fairness.items() if constraint.verdict == "met"]
    if not (met or site.guaranteed):
        return ""
    if not site.omitted and any("no sensitive value" in reason for reason in detail.set_aside):
        return "some rows have no value in a sensitive column"
    tallies = site.tallies()
    for name in met:
        if estimate(DEFINITIONS[name], tallies).verdict(site.fairness[name].tolerance) != "met":
            return f"the same counts do not show {name} to be met"
    return ""
