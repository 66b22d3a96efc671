"""How a run went, in words: for the coordinator's report, and for a site's own."""

from typing import Any

from evenhand.evidence.shared import SharedRun, SharedSite

ALONE = (
    "Each site made its own encoding from its own rows, since sums over this run's sites could "
    "have shown one site's totals."
)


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


def as_results(report: dict[str, Any]) -> SharedRun:
    """The part of the results that the coordinator knows."""
    sites = {
        site: SharedSite(**report["shared"].get(site, {}), warnings=tuple(site_notes(report, site)))
        for site in report["cohort"] + report["joined"]
    }
    method, privacy = report["plan"]["method"], report["plan"].get("privacy", {})
    if privacy.get("epsilon") is None:
        return SharedRun(method=method, sites=sites)
    # Imported only now, since the operator's commands should not wait for Polars.
    from evenhand.federation.trained import Spent

    spent = Spent(0 if method == "local" else privacy["epsilon"], privacy["delta"])
    return SharedRun(method=method, sites=sites, privacy=spent)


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
