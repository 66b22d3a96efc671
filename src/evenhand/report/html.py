"""report.html and monitor.html: each one file that needs no network and runs no script."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from evenhand.config.names import quoted
from evenhand.evidence.details import Details
from evenhand.evidence.results import Results, SiteResults
from evenhand.monitoring.results import Monitoring
from evenhand.report import (
    accuracy_wording,
    bound_wording,
    cost_view,
    model_view,
    monitor_view,
    monitor_wording,
    overview,
    prediction_view,
    settling_wording,
    site_wording,
    verdict_wording,
)
from evenhand.report.attention import by_attention
from evenhand.report.first_release import brought_up_to_date
from evenhand.report.pages import render_page
from evenhand.report.site_view import section
from evenhand.store.manifest import Manifest

# Up to this many sites, each has its own section. Of more, only the most urgent few do, since a
# section prints as several pages.
FULL_SECTIONS = 20
URGENT_SECTIONS = 10

# A name as `quoted` puts it in a warning.
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")


def render(
    results: Results,
    details: Details | None = None,
    manifest: Manifest | None = None,
    site: str | None = None,
) -> str:
    """The report of a run, or with `site`, of that one of its sites."""
    manifest = manifest or {}
    settings = manifest.get("settings", {})
    sites: Mapping[str, SiteResults] = results.sites
    warnings = list(results.warnings)
    if site is not None and len(sites) > 1:
        sites = {site: sites[site]}
        warnings = [text for text in warnings if _is_about_own_groups(text, sites[site])]
    if details is not None:
        sites = brought_up_to_date(sites, details, manifest)
    many = len(sites) > FULL_SECTIONS
    if many:
        sites = {name: sites[name] for name in by_attention(sites)}
    with_sections = list(sites)[:URGENT_SECTIONS] if many else list(sites)

    return render_page(
        "report.html",
        accuracy_wording=accuracy_wording,
        bound_wording=bound_wording,
        cost_view=cost_view,
        model_view=model_view,
        overview=overview,
        prediction_view=prediction_view,
        settling_wording=settling_wording,
        site_wording=site_wording,
        verdict_wording=verdict_wording,
        results=results,
        details=details,
        manifest=manifest,
        warnings=warnings,
        sites=sites,
        many=many,
        by_verdict=Counter(shown.worst_verdict for shown in sites.values()),
        constant_by_verdict=Counter(
            shown.worst_verdict for shown in sites.values() if shown.is_constant
        ),
        sections=[section(name, sites[name], details, settings) for name in with_sections],
        bounds=results.federation.bounds,
        federation=results.federation if len(sites) > 1 else None,
        settings=_settings(manifest, with_sections),
    )


def render_monitoring(results: Monitoring) -> str:
    return render_page("monitor.html", results=results, view=monitor_view, wording=monitor_wording)


def _is_about_own_groups(warning: str, site: SiteResults) -> bool:
    """A run's warnings come from all sites' rows. This one's may quote only its own groups."""
    groups = {name for by_name in site.groups.values() for name in by_name}
    groups |= {part for name in groups for part in name.split(" & ")}
    columns = {part for name in site.groups for part in name.split(" & ")}
    names = set(_QUOTED.findall(warning))
    own = set(map(quoted, groups))
    return bool(names & own) and names <= own | set(map(quoted, columns))


def _settings(manifest: Manifest, sites: Sequence[str]) -> list[tuple[str, str]]:
    """Headings and their keys: the settings for all sites, then those of each of `sites`."""
    for_all = dict(manifest.get("settings") or {})
    by_site = for_all.pop("sites", {})
    joined = manifest.get("joined", {})
    tables = [("All sites", for_all)]
    tables += [(name, by_site.get(name)) for name in sites]
    tables += [(f"{name}, which joined later", joined.get(name)) for name in sites]
    return [(heading, _as_lines(table)) for heading, table in tables if table]


def _as_lines(table: Mapping[str, object]) -> str:
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()]
    return "\n".join(lines)
