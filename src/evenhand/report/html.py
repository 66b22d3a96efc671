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
from evenhand.report import charts, earlier, fairness_view, model_view, overview, wording

# Up to this many sites, each has its own section. Of more, only the most urgent few do.
FULL_SECTIONS = 20
URGENT_SECTIONS = 10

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
    sites = earlier.brought_up_to_date(sites, details, manifest)
    many = len(sites) > FULL_SECTIONS
    if many:
        sites = {name: sites[name] for name in wording.by_attention(sites)}
    in_full = list(sites)[: URGENT_SECTIONS if many else None]
    page = _environment().get_template("report.html")
    text = page.render(
        results=results,
        details=details,
        manifest=manifest,
        label=(manifest or {}).get("settings", {}).get("label"),
        sites=sites,
        many=many,
        counts=Counter(map(wording.worst_verdict, sites.values())),
        constant=Counter(map(wording.worst_verdict, filter(wording.is_constant, sites.values()))),
        views=[_view(name, sites[name], details) for name in in_full],
        federation=results.get("federation") if len(sites) > 1 else None,
        settings=_settings(manifest, in_full),
    )
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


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
        "paid": [],
        "levelled": "",
    }
    if not details or name not in details["sites"]:
        return view
    detail = details["sites"][name]
    rivals = {
        key: tallies_of(detail[key])
        for key in ("alone", "unconstrained")
        if detail[key] is not None
    }
    free = {one.name: one for one in rivals.get("unconstrained", ()) if constraints}
    paired = [(free[one.name], one) for one in tallies if one.groups and one.name in free]
    moves = [fairness_view.moves(*pair) for pair in paired]
    calibration = (model_view.calibration(*item) for item in detail["calibration"].items())
    return view | {
        "detail": detail,
        "rival_gaps": {key: _gaps(constraints, theirs) for key, theirs in rivals.items()},
        "paid": [
            {
                "grouping": after.name,
                "findings": fairness_view.at_stake(own, constraints),
                "changes": fairness_view.changes(before, after),
            }
            for (before, after), own in zip(paired, moves, strict=True)
        ],
        "levelled": fairness_view.levelling_down([m for own in moves for m in own], constraints),
        "calibration": [one for one in calibration if one.chart],
        "training": model_view.training_charts(detail["curve"]),
        "effects": model_view.effect_charts(detail["effects"], details["encoding"]["points"]),
    }


def _gaps(constraints: Json, tallies: list[Tally]) -> Json:
    return {name: interval(estimate(DEFINITIONS[name], tallies)) for name in constraints}


def _settings(manifest: Json | None, sites: list[str]) -> list[tuple[str, str]]:
    """The settings for all, then the own ones of each site that has a section here."""
    settings = dict((manifest or {}).get("settings") or {})
    own = settings.pop("sites", {})
    joined = (manifest or {}).get("joined", {})
    tables = [("All sites", settings)]
    tables += [(name, own[name]) for name in sites if name in own]
    tables += [(f"{name}, which joined later", joined[name]) for name in sites if name in joined]
    return [
        (name, "\n".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in table.items()))
        for name, table in tables
        if table
    ]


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
        "overview": overview,
        "RATES": RATES,
        "counted": counted,
    }
    environment.globals |= shared
    environment.filters.update(
        figure=wording.figure, percent=wording.percent, named=wording.named, whole="{:,.0f}".format
    )
    return environment
