"""A constraint's verdict in plain words, for the report and the terminal.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from collections.abc import Collection, Sequence

from evenhand.config.names import counted
from evenhand.evidence.cautions import ROUNDING
from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.results import SiteResults
from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import Comparison, Estimate
from evenhand.report.formatting import ends, gap, named, percent, series, title
from evenhand.report.vocabulary import Vocabulary

# How often this happens is what each definition compares between groups.
_COMPARED = {
    "demographic_parity": "people get the decision {selected}",
    "equal_opportunity": "people whose outcome is {favourable} get the decision {selected}",
    "predictive_equality": "people whose outcome is {unfavourable} get the decision {selected}",
    "equalized_odds": "people with the same outcome get the decision {selected}",
    "accuracy_parity": "the decision for or against {selected} is right",
    "predictive_parity": "a decision of {selected} is right",
    "selection_ratio": "people get the decision {selected}",
}
_COMPARED_IN_EVERY_CLASS = {
    "demographic_parity": "people are given {selected}",
    "equal_opportunity": "people of {selected} are given their own class",
    "equalized_odds": "people with the same outcome are given {selected}",
}
_ANSWERS = {
    "met": "The model meets this.",
    "violated": "The model does not meet this.",
    "inconclusive": "There are too few rows to tell whether the model meets this.",
    "undefined": "This could not be measured.",
}
# A group that lacks a class leaves many rates undefined at once.
_RATES_NAMED = 2
MAY_BE_SIGNED = {
    "met": "May be signed as within its tolerance.",
    "inconclusive": "Sign only for what is ruled out. Not as within tolerance, unless guaranteed.",
    "violated": "Do not sign: it is shown to be past its tolerance.",
    "undefined": "Nothing to sign: no two groups could be compared.",
}


def shown(definition: str, constraint: ConstraintResults) -> str:
    """What the rows show, whatever the verdict. Every verdict leads with this."""
    is_ratio, tolerance = DEFINITIONS[definition].is_ratio, constraint.tolerance
    kind, past, limit = ("ratio", "below", "floor") if is_ratio else ("gap", "above", "tolerance")
    bound = _bound(definition, constraint)
    found = f"{kind}s {past} {bound} are ruled out" if bound else f"no {kind} is ruled out"
    if constraint.verdict == "violated":
        fair_end = gap(constraint.high if is_ratio else constraint.low, tolerance)
        surely = f"the {kind} is at {'most' if is_ratio else 'least'} {fair_end}"
        found = f"{surely}, and {found if bound else 'no worse one is ruled out'}"
    return f"{found.capitalize()}; the {limit} is {tolerance:g}."


def ruled_out(definition: str, constraint: ConstraintResults) -> str:
    """The same for a table: '>0.071', '<0.850' or 'nothing'."""
    bound = _bound(definition, constraint)
    return f"{'<' if DEFINITIONS[definition].is_ratio else '>'}{bound}" if bound else "nothing"


def _bound(definition: str, constraint: ConstraintResults) -> str:
    # Release 0.1.0 did not widen an interval for what it could not judge.
    end = None if _is_partly_judged(constraint) else constraint.ruled_out(DEFINITIONS[definition])
    text = "" if end is None else gap(end, constraint.tolerance)
    return text if text and float(text) != 1 - DEFINITIONS[definition].parity else ""


def compares(site: SiteResults, definition: str, words: Vocabulary) -> str:
    """What a constraint is about, and on which rows it was judged if they are not the usual."""
    sentence = subject(definition, site.groups, words)
    return f"{sentence} {rests_on(site, site.fairness[definition])}".rstrip()


def subject(definition: str, groupings: Collection[str], words: Vocabulary) -> str:
    by = f" by {words.columns(groupings)}" if groupings else ""
    return f"{title(definition)}{by}: how often {_event(definition, words)}."


def asks(definition: str, tolerance: float, words: Vocabulary, who: str = "site") -> str:
    alike = f"equally often in every group, to within {tolerance:g}"
    if DEFINITIONS[definition].is_ratio:
        alike = f"at least {tolerance:g} times as often in every group as in any other"
    return f"The {who} asks that {_event(definition, words)} {alike}."


def _event(definition: str, words: Vocabulary) -> str:
    compared = _COMPARED_IN_EVERY_CLASS if words.compares_every_class else _COMPARED
    return compared[definition].format(
        selected=words.in_full(words.favourable),
        favourable=words.favourable,
        unfavourable=words.unfavourable,
    )


def rests_on(site: SiteResults, constraint: ConstraintResults) -> str:
    if not constraint.unlabelled_rows:
        return ""
    unlabelled = counted(constraint.unlabelled_rows, "unlabelled row")
    return f"Judged on {unlabelled} and {site.rows.test:,} held-out ones."


def answer(site: SiteResults, definition: str) -> str:
    return caveat(site, definition) or _ANSWERS[site.fairness[definition].verdict]


def caveat(site: SiteResults, definition: str) -> str:
    """Where a verdict does not mean what it usually does."""
    constraint = site.fairness[definition]
    if constraint.verdict == "met" and _is_partly_judged(constraint):
        # Only release 0.1.0 gave this verdict.
        return "The model meets this only for the groups that could be measured."
    if constraint.verdict == "violated" and site.guaranteed:
        return "The model does not meet this, which contradicts its guarantee."
    if constraint.verdict != "inconclusive":
        return ""
    if constraint.violated_on:
        return f"The {' and the '.join(constraint.violated_on)} rows alone show a violation."
    if site.guaranteed:
        return "The reserved rows show that the model meets this. The held-out rows cannot tell."
    if _missed_in_training(definition, constraint):
        return "The model misses this on its own training rows, and is not shown to meet it."
    if _is_partly_judged(constraint) or blanks_could_overturn(definition, constraint):
        return "A part of this could not be judged, so the model is not shown to meet it."
    return ""


def extremes(estimate: Estimate, words: Vocabulary) -> str:
    """The two groups that make the gap."""
    if not estimate.comparisons:
        return ""
    widest = next(pairs for pairs in estimate.comparisons if (pairs.gap == estimate.gap).any())
    weighted = "weighted " if widest.tally.is_weighted else ""
    opening = f"By {words.column(widest.tally.name)}, the {weighted}{words.rate(widest.rate.name)}"
    if widest.rates.min() == widest.rates.max():
        return f"{opening} is {percent(widest.rates[0])} in each group."
    by_rate = widest.rates.argsort()
    return f"{opening} runs from {_rate_of(widest, by_rate[0])} to {_rate_of(widest, by_rate[-1])}."


def _rate_of(compared: Comparison, member: int) -> str:
    by_group = rows_in(compared.rate.denominator, compared.tally.unweighted.counts)
    rows = counted(int(by_group[compared.members[member]]), "row")
    return f"{percent(compared.rates[member])} for {named(compared.group(member))} ({rows})"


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


def not_covered(constraint: ConstraintResults, words: Vocabulary) -> str:
    """The groups, or else the sensitive columns, of which a verdict says nothing."""
    by_rate: dict[str, list[str]] = {}
    for left_out in constraint.left_out:
        rate = f"the {words.rate(left_out.rate)} by {words.column(left_out.grouping)}"
        by_rate.setdefault(rate, []).append(named(left_out.group))
    parts = [f"{rate} for {series(groups)}" for rate, groups in by_rate.items()]
    if words.classes and len(parts) > _RATES_NAMED:
        parts[_RATES_NAMED - 1 :] = [counted(len(parts) - _RATES_NAMED + 1, "other rate")]
    missing = ", nor of ".join(parts)
    missing = missing or words.columns(_unjudged_columns(constraint))
    return f"This says nothing of {missing}, for lack of rows." if missing else ""


def _is_partly_judged(constraint: ConstraintResults) -> bool:
    return bool(constraint.left_out or _unjudged_columns(constraint))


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


def notes(site: SiteResults, constraint: ConstraintResults | None) -> list[str]:
    """A few words for a table, where there is no room for the warnings themselves."""
    words = []
    if site.is_constant:
        words.append("constant")
    if constraint and constraint.test is not None and _is_partly_judged(constraint):
        words.append("partly judged")
    if constraint and constraint.unjudged_rows:
        words.append("rows with blanks")
    if constraint and constraint.unlabelled_rows:
        words.append(f"with {constraint.unlabelled_rows:,} unlabelled")
    if site.weight:
        words.append("weighted")
    if site.guaranteed is not None:
        words.append("guaranteed" if site.guaranteed else "not guaranteed")
    return words


def _missed_in_training(definition: str, constraint: ConstraintResults) -> bool:
    if constraint.train is None:
        return False
    return DEFINITIONS[definition].excess(constraint.train, constraint.tolerance) > ROUNDING


def blanks_could_overturn(definition: str, constraint: ConstraintResults) -> bool:
    """Whether the gap is within its tolerance, but not with the blanks at their worst."""
    if constraint.test is None or constraint.worst_case is None:
        return False
    excess, tolerance = DEFINITIONS[definition].excess, constraint.tolerance
    return excess(constraint.test, tolerance) <= 0 <= excess(constraint.worst_case, tolerance)
