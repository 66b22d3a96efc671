"""All that the report works out for one site, ready for the templates."""

from dataclasses import dataclass

from evenhand.evidence.details import Baseline, Details, EncodingDetails, SiteDetails
from evenhand.evidence.gaps import gap_of
from evenhand.evidence.results import SiteResults
from evenhand.evidence.shared import SharedSite
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import Estimate, estimate
from evenhand.report import cost_view, gap_view, model_view, pair_view, site_wording
from evenhand.report.charts import LineChart


@dataclass(frozen=True)
class BaselineRow:
    title: str
    baseline: Baseline
    gaps: list[float | None]  # one for each of the site's constraints


@dataclass(frozen=True)
class SiteView:
    """What follows from a site's results alone."""

    estimates: dict[str, Estimate]  # of every definition, if the site has groups
    constraints: list[gap_view.GapRow]
    pairs: dict[str, gap_view.PairTable]  # by definition
    others: list[gap_view.GapRow]


@dataclass(frozen=True)
class DetailView:
    """What needs its details too."""

    encoding: EncodingDetails
    baselines: list[BaselineRow]
    costs: list[cost_view.CostTable]
    levelling_down: str
    calibration: list[model_view.Calibration]
    training: dict[str, LineChart]
    effects: model_view.EffectCharts
    heat_maps: list[pair_view.HeatMap]


@dataclass(frozen=True)
class Section:
    """One site's part of the report. A site that only shared a few figures has no `view`."""

    name: str
    site: SiteResults | SharedSite
    view: SiteView | None = None
    detail: SiteDetails | None = None
    detail_view: DetailView | None = None


def section(name: str, site: SiteResults | SharedSite, details: Details | None) -> Section:
    if isinstance(site, SharedSite):
        return Section(name, site)
    if details is None or name not in details.sites:
        return Section(name, site, _site_view(site))
    detail = details.sites[name]
    return Section(name, site, _site_view(site), detail, _detail_view(site, detail, details))


def _site_view(site: SiteResults) -> SiteView:
    tallies = site.tallies()
    estimates = {name: estimate(DEFINITIONS[name], tallies) for name in DEFINITIONS if tallies}
    return SiteView(
        estimates=estimates,
        constraints=gap_view.constraint_rows(site),
        pairs=_pair_tables(site, estimates) if tallies else {},
        others=gap_view.other_rows(site, estimates),
    )


def _pair_tables(
    site: SiteResults, estimates: dict[str, Estimate]
) -> dict[str, gap_view.PairTable]:
    """A site with no constraint is shown its gaps in the share selected."""
    if not site.fairness:
        return {"demographic_parity": gap_view.pair_table(estimates["demographic_parity"], None)}
    return {
        name: gap_view.pair_table(estimates[name], constraint.tolerance)
        for name, constraint in site.fairness.items()
    }


def _detail_view(site: SiteResults, detail: SiteDetails, details: Details) -> DetailView:
    baselines, costs = [], []
    if detail.alone is not None:
        title = "Training alone, with the same constraints"
        baselines.append(_baseline_row(title, detail.alone, site))
    if detail.unconstrained is not None:
        title = site_wording.unconstrained(detail.unconstrained).capitalize()
        baselines.append(_baseline_row(title, detail.unconstrained, site))
        if site.fairness:
            costs = cost_view.cost_tables(detail.unconstrained.tallies(), site.tallies())
    moves = [move for table in costs for move in table.moves]
    calibrations = [
        model_view.calibration(grouping, bins) for grouping, bins in detail.calibration.items()
    ]
    encoding = detail.encoding or details.encoding
    return DetailView(
        encoding=encoding,
        baselines=baselines,
        costs=costs,
        levelling_down=cost_view.levelling_down(moves, site.fairness),
        calibration=[calibration for calibration in calibrations if calibration.chart],
        training=model_view.training_charts(detail.curve),
        effects=model_view.effect_charts(detail.effects, encoding.points),
        heat_maps=pair_view.heat_maps(detail.effects, encoding.pairs),
    )


def _baseline_row(title: str, baseline: Baseline, site: SiteResults) -> BaselineRow:
    tallies = baseline.tallies()
    gaps = [gap_of(estimate(DEFINITIONS[name], tallies)).test for name in site.fairness]
    return BaselineRow(title, baseline, gaps)
