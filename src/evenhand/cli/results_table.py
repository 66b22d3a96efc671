"""The table that closes `train`, `join` and `audit`."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich import box
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from evenhand.cli.console import out, say, visible
from evenhand.config.names import counted
from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.results import FederationResults, Results, SiteResults
from evenhand.fairness.definitions import DEFINITIONS, rates_for
from evenhand.fairness.verdicts import estimate
from evenhand.report import bound_wording, settling_wording, site_wording, verdict_wording
from evenhand.report.attention import by_attention
from evenhand.report.formatting import ends, figure, gap, heading, in_order, series
from evenhand.report.vocabulary import vocabulary

# About a screen of the table, and a screen of explanations. The JSON and the report have all.
_SITES_LISTED = 60
_SITES_EXPLAINED = 10
# A narrower terminal gets a table with no padding, whose longer texts wrap.
_ROOMY_WIDTH = 110
_UNLIMITED_WIDTH = 1000
_COLOURS = {"met": "green", "violated": "bold red", "inconclusive": "yellow", "undefined": "dim"}

_Sites = Mapping[str, SiteResults]


def show(results: Results, *, with_groups: bool = False) -> None:
    sites = results.sites
    urgent_first = by_attention(sites)
    listed = list(sites) if len(sites) <= _SITES_LISTED else urgent_first[:_SITES_LISTED]
    _print(_verdicts_table({name: sites[name] for name in listed}, results.federation))
    if len(sites) > 1 and (pooled := _pooled_figures(results)):
        say(f"\nAll sites together: {visible(', '.join(pooled))}")
    if len(sites) > _SITES_EXPLAINED:
        _count_verdicts(sites, len(listed))
    elif with_groups:
        say("")
        _print(_groups_table(sites))
    _explain(sites, urgent_first)
    _explain_bounds(results)
    if spent := results.privacy:
        say(
            f"\nWhat left each site is differentially private at epsilon {spent.epsilon:.3g}, "
            f"delta {spent.delta:g}. A site's own model and these results are not."
        )
    for warning in results.warnings:
        say(f"\nWarning: {visible(warning)}")


def _print(table: Table) -> None:
    """In a file or a pipe a row stays on one line."""
    options = out.options if out.is_terminal else out.options.update_width(_UNLIMITED_WIDTH)
    out.print(Segments(out.render(table, options)), crop=False)


def _is_narrow() -> bool:
    return out.is_terminal and out.width < _ROOMY_WIDTH


def _table_by_site() -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0 if _is_narrow() else (0, 1, 0, 0))
    table.add_column("Site", overflow="fold")
    return table


def _verdicts_table(sites: _Sites, federation: FederationResults) -> Table:
    constrained = [site for site in sites.values() if site.fairness or federation.bounds]
    has_training = any(not site.is_audit for site in constrained)
    # Where the sites all favour one decision, the heading names it. Otherwise each verdict does.
    favourable = {vocabulary(site).favourable for site in constrained}
    gap_headings = ["Train", "Test"] if has_training else ["Gap"]
    verdict_heading = f"Verdict on {visible(*favourable)}" if len(favourable) == 1 else "Verdict"

    table, is_narrow = _table_by_site(), _is_narrow()
    longest_name = max(map(len, DEFINITIONS))
    table.add_column("Constraint", overflow="fold", max_width=longest_name if is_narrow else None)
    table.add_column("Ruled out", justify="right", no_wrap=True)
    table.add_column(verdict_heading, max_width=len("inconclusive") if is_narrow else None)
    # What is ruled out is one end of the interval, so a narrow table can do without it.
    interval_headings = [] if is_narrow and has_training else ["95% interval"]
    figure_headings = [*gap_headings, *interval_headings]
    for title in (*figure_headings, "Accuracy"):
        table.add_column(title, justify="right", no_wrap=True)

    def add_rows(
        title: str,
        constraints: Mapping[str, ConstraintResults],
        remarks: Mapping[str, str],
        accuracy: str,
    ) -> None:
        for definition, constraint in constraints.items():
            sign = ">=" if DEFINITIONS[definition].is_ratio else "<="
            gaps = [constraint.train, constraint.test] if has_training else [constraint.test]
            interval = "-".join(ends(constraint.low, constraint.high, constraint.tolerance))
            table.add_row(
                title,
                f"{definition} {sign}{constraint.tolerance:g}",
                verdict_wording.ruled_out(definition, constraint),
                Text(constraint.verdict, _COLOURS[constraint.verdict]).append(remarks[definition]),
                *(gap(value, constraint.tolerance) for value in gaps),
                *[interval] * len(interval_headings),
                accuracy,
            )
            title = accuracy = ""

    for name, site in sites.items():
        title, accuracy = visible(name), figure(site.accuracy)
        if not site.fairness:
            table.add_row(title, "none", "", "", *[""] * len(figure_headings), accuracy)
        on = f" on {visible(vocabulary(site).favourable)}" if len(favourable) > 1 else ""
        remarks = {
            definition: on + _in_brackets(verdict_wording.notes(site, constraint))
            for definition, constraint in site.fairness.items()
        }
        add_rows(title, site.fairness, remarks, accuracy)
    bounds = federation.bounds
    remarks = {name: _in_brackets(bound_wording.notes(bound)) for name, bound in bounds.items()}
    add_rows("(all sites)", bounds, remarks, figure(federation.accuracy) if len(sites) > 1 else "")
    return table


def _in_brackets(notes: list[str]) -> str:
    return f" ({', '.join(notes)})" if notes else ""


def _chosen_definitions(sites: _Sites) -> set[str]:
    return {name for site in sites.values() for name in site.fairness}


def _groups_table(sites: _Sites) -> Table:
    """The rates that the constraints compare."""
    # Only an audit shows this table, and its sites all favour one decision.
    first = next(iter(sites.values()))
    words, chosen = vocabulary(first), _chosen_definitions(sites)
    if words.compares_every_class and "equalized_odds" in chosen:
        # Every cell of the confusion table would not fit, so its diagonal stands for it.
        chosen = chosen - {"equalized_odds"} | {"equal_opportunity"}
    constrained = {rate for name in chosen for rate in first.definitions[name].rates}
    rates = [rate.name for rate in rates_for(first.classes) if rate in constrained]
    table = _table_by_site()
    table.add_column("Group", overflow="fold")
    for title in ("rows", *map(words.rate, rates)):
        table.add_column(visible(heading(title)), justify="right")
    for site_name, site in sites.items():
        for grouping, groups in site.groups.items():
            for name, group in in_order(groups):
                figures = [figure(group.rates[rate]) for rate in rates]
                label = visible(f"{grouping} = {name}")
                table.add_row(visible(site_name), label, f"{group.rows:,}", *figures)
    return table


def _pooled_figures(results: Results) -> list[str]:
    """The federation's accuracy, and its gaps for the definitions that some site chose."""
    federation, chosen = results.federation, _chosen_definitions(results.sites)
    figures = [] if federation.accuracy is None else [f"accuracy {figure(federation.accuracy)}"]
    for name, pooled in federation.fairness.items():
        if name in chosen - federation.bounds.keys() and pooled.test is not None:
            interval = "-".join(ends(pooled.low, pooled.high))
            figures.append(f"{name} {figure(pooled.test)} ({interval})")
    return figures


def _count_verdicts(sites: _Sites, listed: int) -> None:
    counts = Counter(site.worst_verdict or "not judged" for site in sites.values())
    summary = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    say(f"\n{counted(len(sites), 'site')}, by their least favourable verdict: {summary}.")
    if len(sites) > listed:
        say(f"The table lists the {listed} that most need attention.")


def _explain(sites: _Sites, urgent_first: list[str]) -> None:
    explained, others = urgent_first[:_SITES_EXPLAINED], urgent_first[_SITES_EXPLAINED:]
    for name, site in sites.items():
        if name in explained and (lines := list(_explanation(site))):
            say(f"\n{visible(name)}")
            for line in lines:
                say(f"  {visible(line)}")
    if unexplained := sum(bool(sites[name].warnings) for name in others):
        say(f"\nThe JSON results hold the warnings of {counted(unexplained, 'more site')}.")


def _explain_bounds(results: Results) -> None:
    if not results.federation.bounds:
        return
    say("\nfederation_fairness")
    for name, bound in results.federation.bounds.items():
        sentences = [
            verdict_wording.shown(name, bound),
            f"{name} is {bound.verdict}.",
            verdict_wording.not_carried_over(name, bound),
            bound_wording.caveat(bound),
            bound_wording.without(bound),
            bound_wording.joined(bound),
        ]
        say(f"  {' '.join(filter(None, sentences))}")
    costs = {name: site.shared_cost for name, site in results.sites.items()}
    lost = {
        name: cost.accuracy_lost or 0 for name, cost in costs.items() if cost and cost.share_changed
    }
    if dearest_first := sorted(lost, key=lambda name: -lost[name]):
        by_site = (f"{bound_wording.points(lost[name])} at {name}" for name in dearest_first)
        say(f"  Points of accuracy lost to it: {visible(series(by_site, 'more sites'))}.")


def _explanation(site: SiteResults) -> Iterator[str]:
    words = vocabulary(site)
    for definition, constraint in site.fairness.items():
        sentences = [
            verdict_wording.shown(definition, constraint),
            f"{definition} is {constraint.verdict}.",
            verdict_wording.not_carried_over(definition, constraint),
        ]
        if site.classes:
            found = estimate(site.definitions[definition], site.tallies())
            sentences.append(verdict_wording.extremes(found, words))
        if to_settle := settling_wording.to_settle(definition, constraint, words, site.is_audit):
            sentences += [verdict_wording.blanks(definition, constraint), to_settle]
        yield " ".join(filter(None, sentences))
    if guarantee := site_wording.guarantee(site):
        yield guarantee
    for warning in site.warnings:
        yield f"Warning: {words.warning(warning)}"
