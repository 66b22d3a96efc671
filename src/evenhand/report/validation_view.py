"""A validation as a page, as forest plots for a paper, and as tables for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from evenhand.config import SiteSettings, Value
from evenhand.config.plan import Plan
from evenhand.report import formatting
from evenhand.report.pages import render_page
from evenhand.report.study_tables import NOT_PRIVATE, Table
from evenhand.report.validation_forest import MEASURES, Forest, forest, with_interval

_SITES_IN_A_TERMINAL = 50


@dataclass(frozen=True)
class Study:
    """What the figures are of."""

    plan: Plan
    version: str
    label: str
    positives: Sequence[Value]
    settings: Mapping[str, SiteSettings]  # by site
    is_constrained: bool  # the other sites' constraints may have shaped the shared model
    shares: Mapping[str, Mapping[str, float]]  # of the pooled weight, by measure and site

    def has(self, key: str) -> bool:
        """Whether any site sets this key."""
        return any(getattr(settings, key) for settings in self.settings.values())

    @property
    def caveats(self) -> list[str]:
        caveats = [NOT_PRIVATE] if self.plan.is_private else []
        if self.is_constrained:
            caveats.append(
                f"Under {self.plan.method} the other sites' constraints shape the shared model, so "
                "its scores need not be calibrated risks."
            )
        if self.plan.federation_fairness:
            caveats.append(
                "`federation_fairness` shapes only each site's own last step, so the shared model "
                "that is judged here does not bear it."
            )
        return caveats


def forests(sites: pl.DataFrame, pooled: pl.DataFrame, study: Study) -> list[Forest]:
    return [forest(sites, row, study.shares.get(row["measure"], {})) for row in pooled.to_dicts()]


def drawing(plot: Forest) -> str:
    return render_page("validation-forest.svg", forest=plot)


def page(
    sites: pl.DataFrame, plots: Sequence[Forest], study: Study, warnings: Sequence[str]
) -> str:
    rows = [row | {"gaps": list(_gaps(row, study))} for row in sites.to_dicts()]
    return render_page("validation.html", sites=rows, forests=plots, study=study, warnings=warnings)


def _gaps(row: Mapping[str, Any], study: Study) -> Iterator[tuple[str, str]]:
    """For each of the site's constraints: what was measured, and what the site asks for."""
    for name, tolerance in study.settings[row["site"]].fairness.items():
        bound = formatting.bound(name, tolerance).replace(" ", "\N{NO-BREAK SPACE}")
        yield with_interval(3, *_with_ends(row, name)), f"{formatting.title(name)}, asked {bound}"


def _with_ends(row: Mapping[str, Any], name: str) -> list[float | None]:
    return [row[name], row[f"{name}_low"], row[f"{name}_high"]]


def tables(sites: pl.DataFrame, pooled: pl.DataFrame, study: Study) -> list[Table]:
    rows = [
        [
            row["site"],
            f"{row['events']:,}/{row['rows']:,}",
            with_interval(3, *_with_ends(row, "auc")),
            *(with_interval(2, row[name], None, None) for name in list(MEASURES)[1:]),
        ]
        for row in sites.head(_SITES_IN_A_TERMINAL).to_dicts()
    ]
    notes = study.caveats
    if sites.height > len(rows):
        notes.append(f"These are the first {len(rows)} sites. The CSV file has all.")
    header = ["Site", "Events", "AUC (95% CI)", "Slope", "Intercept"]
    summaries = [
        [
            plot.measure.title,
            with_interval(plot.measure.digits, *map(plot.pooled.get, ("estimate", "low", "high"))),
            plot.shown("prediction_low", "prediction_high"),
            "–" if plot.pooled["i_squared"] is None else f"{plot.pooled['i_squared']:.0%}",
            f"{plot.pooled['sites']:,}",
        ]
        for plot in forests(sites, pooled, study)
    ]
    return [
        Table("The other sites' model, at each site left out", header, rows, " ".join(notes)),
        Table(
            "Pooled by random effects",
            ["Measure", "Estimate (95% CI)", "At a new site", "I²", "Sites"],
            summaries,
        ),
    ]
