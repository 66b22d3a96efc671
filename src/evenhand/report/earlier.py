"""What a report must add about results that release 0.1.0 stored. They are never rewritten."""

from evenhand.evidence.judging import Json, tallies_of
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import estimate

_RELEASE = "0.1.0"
_OUTDATED = (
    f"Evenhand {_RELEASE} judged this site, by laxer rules than today's: {{}}. Train "
    "again before relying on a verdict of `met` or on a guarantee."
)


def brought_up_to_date(sites: Json, details: Json | None, manifest: Json | None) -> Json:
    if not (details and manifest) or manifest.get("versions", {}).get("evenhand") != _RELEASE:
        return sites
    positives = manifest.get("settings", {}).get("positive") or ()
    updated = {}
    for name, site in sites.items():
        if len(positives) > 1 and site["favourable"] == details["labels"]["positive"]:
            site = {"favourable_values": positives} | site
        if doubt := _doubt(site, details["sites"][name]):
            site = site | {"warnings": [_OUTDATED.format(doubt), *site["warnings"]]}
        updated[name] = site
    return updated


def _doubt(site: Json, detail: Json) -> str:
    """Why an assurance might not be given today."""
    met = {name: entry for name, entry in site["fairness"].items() if entry["verdict"] == "met"}
    if not (met or site.get("guaranteed")):
        return ""
    if "omitted" not in site and any("no sensitive value" in why for why in detail["set_aside"]):
        return "some rows have no value in a sensitive column"
    tallies = tallies_of(site)
    for name, entry in met.items():
        if estimate(DEFINITIONS[name], tallies).verdict(entry["tolerance"]) != "met":
            return f"the same counts do not show {name} to be met"
    return ""
