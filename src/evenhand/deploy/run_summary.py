"""How a run went, in words: for the coordinator's report, and for a site's own."""

from evenhand.config.names import listed
from evenhand.deploy.run_report import RunReport

ALONE = (
    "Each site made its own encoding from its own rows, since sums over this run's sites could "
    "have shown one site's totals."
)


def site_notes(report: RunReport, site: str) -> list[str]:
    """What an operator has to know of one site: its absences, and whether it has a model."""
    notes = []
    problem = report["problems"].get(site)
    if rounds := report["missed"].get(site):
        notes.append(f"It missed {_rounds(rounds)}: it {problem}.")
    if report["state"] == "finished" and site not in report["shared"]:
        notes.append(f"It has no model yet: it {problem}. `deploy train --resume` hands it one.")
    return notes


def own_absence(missed: list[int], rounds: int) -> str:
    return (
        f"This site missed {_rounds(missed)} of {rounds}, and the run went on without it. Its "
        "model may differ from that of an unbroken run; the results here are of the model as it is."
    )


def warnings_of(report: RunReport) -> list[str]:
    """About the federation as a whole, and then about each site."""
    sites = report["cohort"] + report["joined"]
    by_site = [f"{site}: {text}" for site in sites for text in site_notes(report, site)]
    after_joins = []
    if report.get("bounds") and report["joined"]:
        after_joins.append(
            f"The figures of `federation_fairness` leave out {listed(report['joined'])}, which "
            "joined later. Train again to bound the gap with every site."
        )
    return [*report.get("warnings", ()), *after_joins, *by_site]


def _rounds(rounds: list[int]) -> str:
    """Such as "rounds 3-5, 9"."""
    missed = set(rounds)
    firsts = sorted(number for number in missed if number - 1 not in missed)
    lasts = sorted(number for number in missed if number + 1 not in missed)
    spans = ", ".join(
        str(first) if first == last else f"{first}-{last}"
        for first, last in zip(firsts, lasts, strict=True)
    )
    return f"round {spans}" if len(rounds) == 1 else f"rounds {spans}"
