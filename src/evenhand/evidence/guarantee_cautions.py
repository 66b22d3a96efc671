"""Why a site has no guarantee, or should doubt the one that it has."""

from collections.abc import Iterator, Mapping

from evenhand.config.names import counted, listed
from evenhand.dataset.splits import RESERVED_SHARE
from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.guarantee import Guarantee


def about_guarantee(
    guarantee: Guarantee | None, fairness: Mapping[str, ConstraintResults]
) -> Iterator[str]:
    if guarantee is None:
        return
    columns = {column for gap in guarantee.fairness.values() for column in gap.unjudged_columns}
    if columns:
        rows = _checked_rows(guarantee) if guarantee.rows else "site's rows"
        names = listed(sorted(columns))
        yield f"No guarantee: the {rows} give no two groups of {names} to compare."
    elif guarantee.finding != "passed":
        yield f"No guarantee: {_why_no_guarantee(guarantee)}.{_rows_for_guarantee(guarantee)}"
    elif any(one.verdict == "violated" or one.violated_on for one in fairness.values()):
        yield (
            "The held-out rows contradict the guarantee. It speaks only for people like those in "
            "the training file: do not rely on it until you know how the held-out rows differ."
        )


def _checked_rows(guarantee: Guarantee) -> str:
    return counted(guarantee.rows, f"{_kind_of_rows(guarantee)} row")


def _kind_of_rows(guarantee: Guarantee) -> str:
    if not guarantee.unlabelled_rows:
        return "reserved"
    is_all = guarantee.unlabelled_rows == guarantee.rows
    return "unlabelled judging" if is_all else "reserved and unlabelled"


def _rows_for_guarantee(guarantee: Guarantee) -> str:
    if not (wanted := guarantee.rows_wanted):
        return ""
    in_all = "" if guarantee.rows else f", out of {round(wanted / RESERVED_SHARE):,} to train on,"
    rows = f"{wanted:,} {_kind_of_rows(guarantee)} rows"
    return f" About {rows}{in_all} would give it a good chance."


def _why_no_guarantee(guarantee: Guarantee) -> str:
    if guarantee.finding == "no constraint":
        return "the site has no constraint to guarantee"
    rows = _checked_rows(guarantee)
    confidence = f"{guarantee.confidence * 100:g}% confidence"
    if not guarantee.rows:
        return (
            f"too little data. Some group has too few rows to show the tolerance at {confidence}, "
            "so no row was reserved and the model was trained on them all"
        )
    if guarantee.finding == "too few rows":
        return (
            f"too little data. With {rows}, some group is too small to show the tolerance at "
            f"{confidence}, even if all groups had the same rate"
        )
    reason = f"the {rows} do not show, at {confidence}, that the tolerance holds"
    if blanks := max(gap.unjudged_rows for gap in guarantee.fairness.values()):
        reason += f" whichever groups the {blanks:,} with a blank belong to"
    return reason
