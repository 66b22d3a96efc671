"""A finished run's decisions for the rows that judged it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evenhand.dataset.holdings import Holdings, Rows, SiteData
from evenhand.evidence.decisions import logits_of
from evenhand.runs.finished import FinishedRun


@dataclass(frozen=True)
class HeldOut:
    """One site's held-out rows, with the unlabelled ones that join them in a verdict."""

    site: SiteData
    rows: Rows
    is_labelled: np.ndarray
    logits: np.ndarray
    decided: np.ndarray  # as `Rows.label` is
    risk_logits: np.ndarray | None  # None for a site of an earlier release


def held_out(run: FinishedRun, holdings: Holdings) -> Iterator[HeldOut]:
    """`holdings` must be split as the run's were. Sites with one encoding are encoded together."""
    alike: dict[int, list[SiteData]] = defaultdict(list)
    for site in holdings.sites:
        alike[id(run.site_model(site.name).encoding)].append(site)
    for sites in alike.values():
        judged = [site.judging(needs_label=False) for site in sites]
        source = np.concatenate([rows.source for rows in judged])
        design = run.site_model(sites[0].name).encoding.transform(holdings.features[source])
        start = 0
        for site, rows in zip(sites, judged, strict=True):
            model = run.site_model(site.name)
            in_design = replace(rows, source=np.arange(start, start := start + len(rows)))
            logits = logits_of(model.fitted, design, in_design)
            yield HeldOut(
                site,
                rows,
                is_labelled=np.ones(len(rows), bool) if rows.has_label is None else rows.has_label,
                logits=logits,
                decided=model.fitted.decide(logits),
                risk_logits=logits_of(model.risk, design, in_design) if model.risk else None,
            )
