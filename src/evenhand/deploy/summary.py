"""A run's report at the coordinator, in words."""

from itertools import groupby
from typing import Any


def site_notes(report: dict[str, Any], site: str) -> list[str]:
    """What an operator has to know of one site: its absences, and whether it has a model."""
    notes = []
    problem = report["problems"].get(site)
    if rounds := report["missed"].get(site):
        noun = "round" if len(rounds) == 1 else "rounds"
        notes.append(f"It missed {noun} {_ranges(rounds)}: it {problem}.")
    if report["state"] == "finished" and site not in report["shared"]:
        notes.append(f"It has no model yet: it {problem}. `deploy train --resume` hands it one.")
    return notes


def as_results(report: dict[str, Any]) -> dict[str, Any]:
    """The part of results.json's shape that the coordinator can fill."""
    sites = {
        site: report["shared"].get(site, {}) | {"warnings": site_notes(report, site)}
        for site in report["cohort"] + report["joined"]
    }
    return {"method": report["plan"]["method"], "sites": sites}


def _ranges(rounds: list[int]) -> str:
    """Such as "3-5, 9"."""
    spans = groupby(enumerate(sorted(set(rounds))), key=lambda pair: pair[1] - pair[0])
    ends = [[round_ for _, round_ in span] for _, span in spans]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in ends)
