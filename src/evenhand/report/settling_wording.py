"""What would settle an inconclusive verdict, in plain words. None of it is markup."""

from collections.abc import Sequence
from itertools import pairwise

from evenhand.evidence.gaps import ConstraintResults
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.settling import MoreRows
from evenhand.report.formatting import named, series
from evenhand.report.verdict_wording import blanks_could_overturn
from evenhand.report.vocabulary import Vocabulary


def to_settle(
    definition: str, constraint: ConstraintResults, words: Vocabulary, is_audit: bool = False
) -> str:
    if constraint.more_rows is None:
        return ""
    if not constraint.more_rows:
        return _why_rows_cannot_settle(definition, constraint, words)
    noun = "more rows" if is_audit else "more held-out rows"
    if not (is_audit or words.classes or DEFINITIONS[definition].needs_label):
        noun = "more judged rows (held out or unlabelled)"
    wanted = _rows_wanted(constraint.more_rows, noun, words)
    if constraint.assumed_rates == "equal":
        return f"About {wanted} would settle it: as met, if the groups' true rates are equal."
    assert constraint.test is not None
    is_past = DEFINITIONS[definition].excess(constraint.test, constraint.tolerance) > 0
    verdict = "violated" if is_past else "met"
    return f"About {wanted} would settle it: as {verdict}, if the rates stay as measured."


def _rows_wanted(more_rows: Sequence[MoreRows], noun: str, words: Vocabulary) -> str:
    """Such as '90 more rows of sex = “f” and 40 of “m”'. Neither noun nor column is repeated."""
    first = more_rows[0]
    parts = [f"{first.rows:,} {noun} of {words.title(first.grouping)} = {named(first.group)}"]
    for previous, more in pairwise(more_rows):
        column = "" if more.grouping == previous.grouping else f"{words.title(more.grouping)} = "
        parts.append(f"{more.rows:,} of {column}{named(more.group)}")
    return series(parts, "other groups’ rows")


def _why_rows_cannot_settle(
    definition: str, constraint: ConstraintResults, words: Vocabulary
) -> str:
    if constraint.violated_on:
        return "To settle it, find out how the labelled and the unlabelled rows differ."
    if columns := constraint.unjudged_columns:
        return f"Settling it needs rows of two groups or more in {words.columns(columns)}."
    if constraint.left_out:
        return "Settling it needs rows on which the undefined rate can be measured."
    if blanks_could_overturn(definition, constraint):
        return "Settling it needs the blanks filled in, not more rows."
    return "The figure is so near its tolerance that no practical number of rows would settle it."
