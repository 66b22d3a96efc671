"""A run's table for a notebook. It has no style sheet, which would leak into the notebook's own."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from evenhand.evidence.results import Results
from evenhand.report import bound_wording, verdict_wording
from evenhand.report.attention import by_attention
from evenhand.report.pages import render_page
from evenhand.report.vocabulary import vocabulary

# A notebook stores its output, so this bounds the file as well as the screen.
SITES_LISTED = 20


def notebook_table(results: Results, settings: Mapping[str, Any]) -> str:
    """`settings` are the manifest's."""
    sites = results.sites
    listed = list(sites) if len(sites) <= SITES_LISTED else by_attention(sites)[:SITES_LISTED]
    return render_page(
        "notebook.html",
        results=results,
        listed=[(name, sites[name], vocabulary(sites[name], None, settings)) for name in listed],
        by_verdict=Counter(site.worst_verdict or "not judged" for site in sites.values()),
        warnings=len(results.warnings) + sum(len(site.warnings) for site in sites.values()),
        bound_wording=bound_wording,
        verdict_wording=verdict_wording,
    )
