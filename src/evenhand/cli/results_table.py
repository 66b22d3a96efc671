"""The table that closes `train`, `join` and `audit`."""

from collections import Counter
from collections.abc import Iterator

from rich import box
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from evenhand.cli.console import out, say, visible
from evenhand.config.names import counted
from evenhand.evidence.judging import Json
from evenhand.fairness.definitions import DEFINITIONS, RATES
from evenhand.report import wording

_SITES_LISTED = 60
_SITES_EXPLAINED = 10
_ROOMY_WIDTH = 110
_UNLIMITED_WIDTH = 1000
_COLOURS = {"met": "green", "violated": "bold red", "inconclusive": "yellow", "undefined": "dim"}


def show(results: Json, *, with_groups: bool = False) -> None:
    sites = results["sites"]
    urgent = wording.by_attention(sites)
    listed = list(sites) if len(sites) <= _SITES_LISTED else urgent[:_SITES_LISTED]
    _print(_table({name: sites[name] for name in listed}))
    if len(sites) > 1 and (pooled := _federation(results)):
        say(f"\n{visible(pooled)}")
    if with_groups and len(sites) <= _SITES_EXPLAINED:
        say("")
        _print(_groups_table(sites))
    if len(sites) > _SITES_EXPLAINED:
        counts = Counter(wording.worst_verdict(site) or "not judged" for site in sites.values())
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
        say(f"\n{counted(len(sites), 'site')}, by their least favourable verdict: {tally}.")
        if len(sites) > len(listed):
            say(f"The table lists the {len(listed)} that most need attention.")
    explained = set(urgent[:_SITES_EXPLAINED])
    for name in filter(explained.__contains__, sites):
        if lines := list(_explanation(sites[name])):
            say(f"\n{visible(name)}")
            for line in lines:
                say(f"  {visible(line)}")
    if unexplained := sum(bool(sites[name].get("warnings")) for name in urgent[_SITES_EXPLAINED:]):
        say(f"\nThe JSON results hold the warnings of {counted(unexplained, 'more site')}.")
    for warning in results.get("warnings", ()):
        say(f"\nWarning: {visible(warning)}")


def _print(table: Table) -> None:
    """In a file or a pipe a row stays on one line."""
    options = out.options if out.is_terminal else out.options.update_width(_UNLIMITED_WIDTH)
    out.print(Segments(out.render(table, options)), crop=False)


def _is_narrow() -> bool:
    return out.is_terminal and out.width < _ROOMY_WIDTH


def _by_site() -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0 if _is_narrow() else (0, 1, 0, 0))
    table.add_column("Site", overflow="fold")
    return table


def _groups_table(sites: Json) -> Table:
    """The rates that the constraints compare."""
    names = {name for site in sites.values() for name in site["fairness"]}
    compared = [rate.name for rate in RATES if any(rate in DEFINITIONS[n].rates for n in names)]
    table = _by_site()
    table.add_column("Group", overflow="fold")
    for heading in ("rows", *compared):
        table.add_column(heading.capitalize(), justify="right")
    for name, site in sites.items():
        for grouping, groups in site["groups"].items():
            for group, entry in wording.in_order(groups):
                figures = [wording.figure(entry["rates"][rate]) for rate in compared]
                label = visible(f"{grouping} = {group}")
                table.add_row(visible(name), label, f"{entry['rows']:,}", *figures)
    return table


def _table(sites: Json) -> Table:
    entries = [entry for site in sites.values() for entry in site.get("fairness", {}).values()]
    trained = any("train" in entry for entry in entries)
    favourable = dict.fromkeys(wording.favourable(s) for s in sites.values() if s.get("fairness"))
    table = _by_site()
    table.add_column("Accuracy", justify="right", no_wrap=True)
    table.add_column("Constraint", overflow="fold")
    for heading in ["Train", "Test"] if trained else ["Gap"]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("95% interval", justify="right", no_wrap=True)
    table.add_column("Verdict" + (f" on {visible(*favourable)}" if len(favourable) == 1 else ""))
    if _is_narrow():
        table.columns[2].max_width = max(map(len, DEFINITIONS))
        table.columns[-1].max_width = len("inconclusive")
    for name, site in sites.items():
        opening = [visible(name), wording.figure(site.get("accuracy"))]
        for definition, entry in site.get("fairness", {}).items():
            gaps = [wording.gap(entry, key) for key in (["train", "test"] if trained else ["test"])]
            span = "-".join(wording.ends(entry))
            verdict = Text(entry["verdict"], _COLOURS[entry["verdict"]])
            if len(favourable) > 1:
                verdict.append(f" on {visible(wording.favourable(site))}")
            if notes := wording.notes(site, entry):
                verdict.append(f" ({', '.join(notes)})")
            sign = ">=" if DEFINITIONS[definition].is_ratio else "<="
            constraint = f"{definition} {sign}{entry['tolerance']:g}"
            table.add_row(*opening, constraint, *gaps, span, verdict)
            opening = ["", ""]
        if not site.get("fairness"):
            blanks = [""] * (len(table.columns) - 4)
            constraint = "none" if "fairness" in site else "not shared"
            table.add_row(*opening, constraint, *blanks, wording.worst_verdict(site))
    return table


def _federation(results: Json) -> str:
    """The pooled figures, for the definitions that some site chose."""
    federation = results.get("federation", {})
    chosen = {name for site in results["sites"].values() for name in site.get("fairness", {})}
    figures = [
        f"{name} {wording.figure(entry['test'])} ({'-'.join(wording.ends(entry))})"
        for name, entry in federation.get("fairness", {}).items()
        if name in chosen and entry["test"] is not None
    ]
    if federation.get("accuracy") is not None:
        figures.insert(0, f"accuracy {wording.figure(federation['accuracy'])}")
    return f"All sites together: {', '.join(figures)}" if figures else ""


def _explanation(site: Json) -> Iterator[str]:
    for definition, entry in site.get("fairness", {}).items():
        if sentence := wording.not_carried_over(definition, entry):
            yield f"{definition} is violated. {sentence}"
        if sentence := wording.to_settle(definition, entry):
            sentences = filter(None, [wording.blanks(definition, entry), sentence])
            yield f"{definition} is inconclusive. {' '.join(sentences)}"
    if sentence := wording.guarantee(site):
        yield sentence
    for warning in site.get("warnings", ()):
        yield f"Warning: {warning}"
