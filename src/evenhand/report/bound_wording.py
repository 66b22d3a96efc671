"""`federation_fairness` in plain words, for the report and the terminal.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from collections.abc import Mapping

from evenhand.evidence.bounds import BoundResults
from evenhand.evidence.results import SiteResults
from evenhand.evidence.shared_cost import SharedCost
from evenhand.fairness.verdicts import VERDICTS, Verdict
from evenhand.report import verdict_wording
from evenhand.report.accuracy_wording import change
from evenhand.report.formatting import UNDEFINED, gap, percent

_ANSWERS = {
    "met": "The sites' models together meet this.",
    "violated": "The sites' models together do not meet this.",
    "inconclusive": "There are too few rows to tell whether the sites' models together meet this.",
    "undefined": "This could not be measured.",
}


def worst_verdict(bounds: Mapping[str, BoundResults]) -> Verdict:
    return min((bound.verdict for bound in bounds.values()), key=VERDICTS.index)


def answer(bound: BoundResults) -> str:
    return f"{_ANSWERS[bound.verdict]} {caveat(bound)}".rstrip()


def conclusion(definition: str, bound: BoundResults) -> str:
    if bound.test is None and bound.why_unmeasured:
        return bound.why_unmeasured
    return verdict_wording.conclusion(definition, bound)


def caveat(bound: BoundResults) -> str:
    """Where training did not leave the bound holding."""
    if bound.why_unmeasured:
        return "It is not known to hold on the training rows."
    if bound.holds_in_training or bound.train is None:
        return ""
    if bound.is_blocked:
        return "It is missed on the training rows, where the sites' own constraints won."
    if bound.is_after_join:
        return "After the latest join, it is missed on the training rows."
    return "It is missed on the training rows."


def notes(bound: BoundResults) -> list[str]:
    """A few words for a table."""
    said = {"blocked by sites' own": bound.is_blocked, "after a join": bound.is_after_join}
    return [text for text, applies in said.items() if applies]


def without(bound: BoundResults) -> str:
    if bound.test_without is None:
        return ""
    figure = gap(bound.test_without, bound.tolerance)
    return f"Under the sites' own constraints alone it would be {figure}."


def joined(bound: BoundResults) -> str:
    by_rows = {
        "training": (bound.train_before_join, bound.train),
        "held-out": (bound.test_before_join, bound.test),
    }
    moves = [
        f"from {gap(before, bound.tolerance)} to {gap(after, bound.tolerance)} on the {rows} rows"
        for rows, (before, after) in by_rows.items()
        if before is not None and after is not None
    ]
    return f"The latest join moved it {', and '.join(moves)}." if moves else ""


def allowance(bound: BoundResults) -> str:
    if not 0 < bound.allowance < 1:
        return ""
    return (
        f"The allowance for privacy noise, on the training rows, is {bound.allowance:.4f}. The "
        "verdict needs none."
    )


def cost(site: SiteResults) -> str:
    paid = site.shared_cost
    if paid is None or paid.share_changed is None:
        return "The site has no held-out rows to measure that on."
    if not paid.share_changed:
        return "The federation's bound changed none of this site's held-out decisions."
    return (
        f"The federation's bound changed {percent(paid.share_changed)} of this site's held-out "
        f"decisions, and {change('accuracy', paid.accuracy_without, site.accuracy)}. The 95% "
        f"interval for the points lost is {points_span(paid)}."
    )


def points(share: float | None) -> str:
    return UNDEFINED if share is None else f"{100 * share:z.1f}"


def points_span(paid: SharedCost) -> str:
    return UNDEFINED if paid.low is None else f"{points(paid.low)} to {points(paid.high)}"
