"""How a run went, in words: for the coordinator's report, and for a site's own."""

from itertools import groupby
from typing import Any


def site_notes(report: dict[str, Any], site: str) -> list[str]:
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


def as_results(report: dict[str, Any]) -> dict[str, Any]:
    """The part of results.json's shape that the coordinator can fill."""
    sites = {
        site: report["shared"].get(site, {}) | {"warnings": site_notes(report, site)}
        for site in report["cohort"] + report["joined"]
    }
    return {"method": report["plan"]["method"], "sites": sites}


def _rounds(rounds: list[int]) -> str:
    """Such as "rounds 3-5, 9"."""
    spans = groupby(enumerate(sorted(set(rounds))), key=lambda pair: pair[1] - pair[0])
    ends = [[round_ for _, round_ in span] for _, span in spans]
    ranges = ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in ends)
    return f"round {ranges}" if len(rounds) == 1 else f"rounds {ranges}"
