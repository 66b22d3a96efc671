"""A constraint's verdict in plain words, for the report and the terminal.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from collections.abc import Sequence
from itertools import pairwise

from evenhand.config.names import counted
from evenhand.evidence.cautions import ROUNDING
from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.results import SiteResults
from evenhand.evidence.shared import SharedSite
from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.settling import MoreRows
from evenhand.fairness.verdicts import Comparison, Estimate
from evenhand.report.formatting import ends, gap, named, percent, series

_ASKS = {
    "demographic_parity": "every group is given {selected} equally often",
    "equal_opportunity": (
        "among people who truly have {selected}, every group is given it equally often"
    ),
    "predictive_equality": (
        "among people who do not truly have {selected}, every group is given it equally often"
    ),
    "equalized_odds": (
        "among people with the same true label, every group is given {selected} equally often"
    ),
    "accuracy_parity": (
        "the decision to give or withhold {selected} is right equally often in every group"
    ),
    "predictive_parity": "a decision of {selected} is right equally often in every group",
    "selection_ratio": (
        "every group is given {selected} at least {percent:g}% as often as any other"
    ),
}
_ANSWERS = {
    "met": "The model meets this.",
    "violated": "The model does not meet this.",
    "inconclusive": "There are too few rows to tell whether the model meets this.",
    "undefined": "This could not be measured.",
}


def asks(definition: str, tolerance: float, selected: str) -> str:
    wanted = _ASKS[definition].format(selected=selected, percent=100 * tolerance)
    if not DEFINITIONS[definition].is_ratio:
        wanted += f", to within {100 * tolerance:g} in 100"
    return f"The site asks that {wanted}."


def answer(site: SiteResults, definition: str) -> str:
    constraint = site.fairness[definition]
    if constraint.verdict == "met" and not_covered(constraint):
        # Only release 0.1.0 gave this verdict.
        return "The model meets this only for the groups that could be measured."
    if constraint.verdict != "inconclusive":
        return _ANSWERS[constraint.verdict]
    if site.guaranteed:
        return "The reserved rows show that the model meets this. The held-out rows cannot tell."
    if _missed_in_training(definition, constraint):
        return "The model misses this on its own training rows, and is not shown to meet it."
    if not_covered(constraint) or _blanks_could_overturn(definition, constraint):
        return "A part of this could not be judged, so the model is not shown to meet it."
    return _ANSWERS["inconclusive"]


def extremes(estimate: Estimate) -> str:
    """The two groups that make the gap."""
    if not estimate.comparisons:
        return ""
    widest = next(pairs for pairs in estimate.comparisons if (pairs.gap == estimate.gap).any())
    opening = f"By {widest.tally.name}, the {widest.rate.name}"
    if widest.rates.min() == widest.rates.max():
        return f"{opening} is {percent(widest.rates[0])} in each group."
    by_rate = widest.rates.argsort()
    return f"{opening} runs from {_rate_of(widest, by_rate[0])} to {_rate_of(widest, by_rate[-1])}."


def _rate_of(compared: Comparison, member: int) -> str:
    rows = rows_in(compared.rate.denominator, compared.tally.counts)[compared.members[member]]
    group = named(compared.group(member))
    return f"{percent(compared.rates[member])} for {group} ({counted(int(rows), 'row')})"


def conclusion(definition: str, constraint: ConstraintResults) -> str:
    if constraint.verdict == "undefined":
        return "There is no gap to judge: the held-out rows do not give two rates to compare."
    is_ratio, tolerance = DEFINITIONS[definition].is_ratio, constraint.tolerance
    limit = f"the {'floor' if is_ratio else 'tolerance'} of {tolerance:g}"
    inside, outside = ("above", "below") if is_ratio else ("within", "past")
    allows_any_gap = tolerance == 1 - DEFINITIONS[definition].parity
    ending = {
        "met": f"all of it {inside} {limit}",
        "violated": f"all of it {outside} {limit}",
        "inconclusive": f"which reaches {limit}" if allows_any_gap else f"on both sides of {limit}",
    }[constraint.verdict]
    interval = " to ".join(ends(constraint.low, constraint.high, tolerance))
    return (
        f"That is a {'ratio' if is_ratio else 'gap'} of {gap(constraint.test, tolerance)}, with a "
        f"95% interval from {interval}, {ending}."
    )


def not_carried_over(definition: str, constraint: ConstraintResults) -> str:
    """For a constraint that held in training and is violated."""
    held = constraint.train is not None and not _missed_in_training(definition, constraint)
    if constraint.verdict != "violated" or not held:
        return ""
    return (
        f"It held on the training rows, at {gap(constraint.train, constraint.tolerance)}, and did "
        "not carry over to new ones."
    )


def to_settle(definition: str, constraint: ConstraintResults, is_audit: bool = False) -> str:
    """What would settle an inconclusive verdict."""
    if constraint.more_rows is None:
        return ""
    if not constraint.more_rows:
        return _why_rows_cannot_settle(definition, constraint)
    wanted = _rows_wanted(constraint.more_rows, "more rows" if is_audit else "more held-out rows")
    if constraint.assumed_rates == "equal":
        return f"About {wanted} would settle it: as met, if the groups' true rates are equal."
    assert constraint.test is not None
    is_past = DEFINITIONS[definition].excess(constraint.test, constraint.tolerance) > 0
    verdict = "violated" if is_past else "met"
    return f"About {wanted} would settle it: as {verdict}, if the rates stay as measured."


def _rows_wanted(more_rows: Sequence[MoreRows], noun: str) -> str:
    """Such as '90 more rows of sex “f” and 40 of “m”'. Neither noun nor column is repeated."""
    first = more_rows[0]
    parts = [f"{first.rows:,} {noun} of {first.grouping} {named(first.group)}"]
    for previous, more in pairwise(more_rows):
        column = "" if more.grouping == previous.grouping else f"{more.grouping} "
        parts.append(f"{more.rows:,} of {column}{named(more.group)}")
    return series(parts, "other groups’ rows")


def _why_rows_cannot_settle(definition: str, constraint: ConstraintResults) -> str:
    if columns := constraint.unjudged_columns:
        return f"Settling it needs rows of two groups or more in {series(map(named, columns))}."
    if constraint.left_out:
        return "Settling it needs rows on which the undefined rate can be measured."
    if _blanks_could_overturn(definition, constraint):
        return "Settling it needs the blanks filled in, not more rows."
    return "The figure is so near its tolerance that no practical number of rows would settle it."


def not_covered(constraint: ConstraintResults) -> str:
    """The groups, or else the sensitive columns, of which a verdict says nothing."""
    missing = _left_out_groups(constraint) or series(map(named, _unjudged_columns(constraint)))
    return f"This says nothing of {missing}, for lack of rows." if missing else ""


def _left_out_groups(constraint: ConstraintResults) -> str:
    by_rate: dict[str, list[str]] = {}
    for left_out in constraint.left_out:
        rate = f"the {left_out.rate} of {left_out.grouping}"
        by_rate.setdefault(rate, []).append(named(left_out.group))
    return ", nor of ".join(f"{rate} {series(groups)}" for rate, groups in by_rate.items())


def _unjudged_columns(constraint: ConstraintResults) -> Sequence[str]:
    """With an undefined verdict, and in results of release 0.1.0, only `columns` shows them."""
    by_column = constraint.columns or {}
    undefined = [name for name, column in by_column.items() if column.verdict == "undefined"]
    return constraint.unjudged_columns or undefined


def blanks(definition: str, constraint: ConstraintResults) -> str:
    """For an interval that rows with a blank have widened."""
    if not constraint.unjudged_rows:
        return ""
    kind = "ratio" if DEFINITIONS[definition].is_ratio else "gap"
    return (
        f"The interval allows for {counted(constraint.unjudged_rows, 'row')} with a blank, which "
        f"at worst would make the {kind} {gap(constraint.worst_case, constraint.tolerance)}."
    )


def notes(site: SiteResults | SharedSite, constraint: ConstraintResults | None) -> list[str]:
    """A few words for a table, where there is no room for the warnings themselves."""
    words = []
    if site.is_constant:
        words.append("constant")
    if constraint and constraint.test is not None and not_covered(constraint):
        words.append("partly judged")
    if constraint and constraint.unjudged_rows:
        words.append("rows with blanks")
    if site.guaranteed is not None:
        words.append("guaranteed" if site.guaranteed else "not guaranteed")
    return words


def _missed_in_training(definition: str, constraint: ConstraintResults) -> bool:
    if constraint.train is None:
        return False
    return DEFINITIONS[definition].excess(constraint.train, constraint.tolerance) > ROUNDING


def _blanks_could_overturn(definition: str, constraint: ConstraintResults) -> bool:
    """Whether the gap is within its tolerance, but not with the blanks at their worst."""
    if constraint.test is None or constraint.worst_case is None:
        return False
    excess, tolerance = DEFINITIONS[definition].excess, constraint.tolerance
    return excess(constraint.test, tolerance) <= 0 <= excess(constraint.worst_case, tolerance)
