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
from evenhand.evidence.results import Results, SiteResults
from evenhand.fairness.definitions import DEFINITIONS, RATES
from evenhand.report import settling_wording, site_wording, verdict_wording
from evenhand.report.attention import by_attention
from evenhand.report.formatting import ends, figure, gap, heading, in_order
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
    _print(_verdicts_table({name: sites[name] for name in listed}))
    if len(sites) > 1 and (pooled := _pooled_figures(results)):
        say(f"\nAll sites together: {visible(', '.join(pooled))}")
    if len(sites) > _SITES_EXPLAINED:
        _count_verdicts(sites, len(listed))
    elif with_groups:
        say("")
        _print(_groups_table(sites))
    _explain(sites, urgent_first)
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


def _verdicts_table(sites: _Sites) -> Table:
    constrained = [site for site in sites.values() if site.fairness]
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

    for name, site in sites.items():
        title, accuracy = visible(name), figure(site.accuracy)
        if not site.fairness:
            table.add_row(title, "none", "", "", *[""] * len(figure_headings), accuracy)
        for definition, constraint in site.fairness.items():
            sign = ">=" if DEFINITIONS[definition].is_ratio else "<="
            gaps = [constraint.train, constraint.test] if has_training else [constraint.test]
            interval = "-".join(ends(constraint.low, constraint.high, constraint.tolerance))
            table.add_row(
                title,
                f"{definition} {sign}{constraint.tolerance:g}",
                verdict_wording.ruled_out(definition, constraint),
                _verdict(site, constraint, names_favourable=len(favourable) > 1),
                *(gap(value, constraint.tolerance) for value in gaps),
                *[interval] * len(interval_headings),
                accuracy,
            )
            title = accuracy = ""
    return table


def _verdict(site: SiteResults, constraint: ConstraintResults, names_favourable: bool) -> Text:
    text = Text(constraint.verdict, _COLOURS[constraint.verdict])
    if names_favourable:
        text.append(f" on {visible(vocabulary(site).favourable)}")
    if notes := verdict_wording.notes(site, constraint):
        text.append(f" ({', '.join(notes)})")
    return text


def _chosen_definitions(sites: _Sites) -> set[str]:
    return {name for site in sites.values() for name in site.fairness}


def _groups_table(sites: _Sites) -> Table:
    """The rates that the constraints compare."""
    constrained = {rate for name in _chosen_definitions(sites) for rate in DEFINITIONS[name].rates}
    rates = [rate.name for rate in RATES if rate in constrained]
    table = _table_by_site()
    table.add_column("Group", overflow="fold")
    # Only an audit shows this table, and its sites all favour one decision.
    words = vocabulary(next(iter(sites.values())))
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
        if name in chosen and pooled.test is not None:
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


def _explanation(site: SiteResults) -> Iterator[str]:
    words = vocabulary(site)
    for definition, constraint in site.fairness.items():
        sentences = [
            verdict_wording.shown(definition, constraint),
            f"{definition} is {constraint.verdict}.",
            verdict_wording.not_carried_over(definition, constraint),
        ]
        if to_settle := settling_wording.to_settle(definition, constraint, words, site.is_audit):
            sentences += [verdict_wording.blanks(definition, constraint), to_settle]
        yield " ".join(filter(None, sentences))
    if guarantee := site_wording.guarantee(site):
        yield guarantee
    for warning in site.warnings:
        yield f"Warning: {words.warning(warning)}"
