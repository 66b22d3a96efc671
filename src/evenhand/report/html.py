"""report.html: one file that needs no network and runs no script."""

import json
import re
from collections import Counter
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.config.names import counted
from evenhand.evidence.judging import Json, interval, tallies_of
from evenhand.fairness.definitions import DEFINITIONS, RATES
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate
from evenhand.report import charts, fairness_view, model_view, wording

# Past this many sites, the rest get a line each.
FULL_SECTIONS = 20

# Control characters, and the marks that would reverse the text after a name.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(
    results: Json,
    details: Json | None = None,
    manifest: Json | None = None,
    site: str | None = None,
) -> str:
    """The report of a run, or with `site`, of that one of its sites.

    What is not given is left out, down to a site's single keys: a deployed coordinator has only
    the results that sites agreed to share.
    """
    sites = results["sites"] if site is None else {site: results["sites"][site]}
    in_full = list(sites) if len(sites) <= FULL_SECTIONS else wording.by_attention(sites)
    in_full = in_full[:FULL_SECTIONS]
    page = _environment().get_template("report.html")
    text = page.render(
        results=results,
        details=details,
        manifest=manifest,
        sites=sites,
        counts=_verdict_counts(sites),
        views=[_view(name, sites[name], details) for name in in_full],
        federation=results.get("federation") if len(sites) > 1 else None,
        settings=_settings(manifest, in_full),
    )
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _verdict_counts(sites: Json) -> Counter[str | None]:
    return Counter(wording.worst_verdict(site) for site in sites.values())


def _view(name: str, site: Json, details: Json | None) -> Json:
    tallies = tallies_of(site)
    constraints = site.get("fairness", {})
    estimates = {key: estimate(one, tallies) for key, one in DEFINITIONS.items() if tallies}
    tolerances = {key: entry["tolerance"] for key, entry in constraints.items()}
    view = {
        "name": name,
        "site": site,
        "estimates": estimates,
        "constraints": fairness_view.constraint_rows(site),
        "pairs": {
            key: fairness_view.pair_rows(estimates[key], tolerance)
            for key, tolerance in (tolerances or {"demographic_parity": None}).items()
            if tallies
        },
        "others": fairness_view.other_rows(site, estimates),
        "detail": None,
    }
    if not details or name not in details["sites"]:
        return view
    detail = details["sites"][name]
    rivals = {
        key: tallies_of(detail[key])
        for key in ("alone", "unconstrained")
        if detail[key] is not None
    }
    return view | {
        "detail": detail,
        "rival_gaps": {key: _gaps(constraints, theirs) for key, theirs in rivals.items()},
        "before_and_after": list(zip(rivals.get("unconstrained", ()), tallies, strict=False)),
        "calibration": [model_view.calibration(*item) for item in detail["calibration"].items()],
        "training": model_view.training_charts(detail["curve"]),
        "effects": model_view.effect_charts(detail["effects"], details["encoding"]["points"]),
    }


def _gaps(constraints: Json, tallies: list[Tally]) -> Json:
    return {name: interval(estimate(DEFINITIONS[name], tallies)) for name in constraints}


def _settings(manifest: Json | None, sites: list[str]) -> str:
    """The run's settings, less the own tables of sites that have no section here."""
    settings = dict((manifest or {}).get("settings") or {})
    if "sites" in settings:
        settings["sites"] = {name: own for name, own in settings["sites"].items() if name in sites}
    lines = [(key, value) for key, value in settings.items() if key != "sites"]
    lines += [(f"sites.{name}", own) for name, own in settings.get("sites", {}).items()]
    return "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in lines)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared: dict[str, Any] = {
        "say": wording,
        "charts": charts,
        "gaps": fairness_view,
        "RATES": RATES,
        "counted": counted,
    }
    environment.globals |= shared
    environment.filters.update(
        figure=wording.figure, percent=wording.percent, named=wording.named, whole="{:,.0f}".format
    )
    return environment
