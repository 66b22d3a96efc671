"""The result of a guarantee's check on a site's reserved rows."""

from dataclasses import dataclass

from evenhand.dataset.holdings import SiteData
from evenhand.evidence.decisions import DecidedSplit
from evenhand.evidence.gaps import none_if_nan
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.guarantee import Finding, check
from evenhand.fairness.settling import round_up
from evenhand.fairness.verdicts import Estimate, LeftOut


@dataclass(frozen=True, kw_only=True)
class ReservedGap:
    reserved: float | None  # the gap on the reserved rows
    bound: float | None  # its unfair end at the guarantee's confidence, which is what is tested
    # What could not be measured, as in `Estimate`. `worst_case` comes with `unjudged_rows`.
    left_out: tuple[LeftOut, ...] = ()
    unjudged_columns: tuple[str, ...] = ()
    unjudged_rows: int = 0
    worst_case: float | None = None


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    confidence: float
    rows: int  # that the check had
    unlabelled_rows: int = 0  # of those. They count only in the constraints that need no label.
    rows_wanted: int | None = None  # about how many would give a failed check a good chance
    finding: Finding
    fairness: dict[str, ReservedGap]


def check_guarantee(reserved: DecidedSplit, confidence: float) -> Guarantee:
    constraints, labelled = reserved.site.settings.fairness, len(reserved.rows)
    checked = check(constraints, confidence, reserved.estimates(1 - confidence))
    joining = {name: reserved.joining(DEFINITIONS[name]) for name in constraints}
    unlabelled = max(joining.values(), default=0)
    # Unlabelled rows that a constraint cannot use are among `rows`, and so among those wanted.
    wanted = [
        factor * (labelled + joining[name]) + unlabelled - joining[name]
        for name, factor in checked.shortfalls.items()
    ]
    return Guarantee(
        confidence=confidence,
        rows=labelled + unlabelled,
        unlabelled_rows=unlabelled,
        rows_wanted=round_up(max(wanted)) if wanted else None,
        finding=checked.finding,
        fairness={name: _reserved_gap(estimate) for name, estimate in checked.estimates.items()},
    )


def unchecked_guarantee(site: SiteData, confidence: float) -> Guarantee:
    """Of a site that asked for one, and reserved no rows."""
    if (too_few := site.too_few_to_reserve) is None:
        return Guarantee(confidence=confidence, rows=0, finding="no constraint", fairness={})
    unmeasured = ReservedGap(reserved=None, bound=None, unjudged_columns=too_few.unjudged_columns)
    return Guarantee(
        confidence=confidence,
        rows=0,
        rows_wanted=too_few.rows_wanted,
        finding="too few rows",
        fairness=dict.fromkeys(site.settings.fairness, unmeasured),
    )


def _reserved_gap(estimate: Estimate) -> ReservedGap:
    return ReservedGap(
        reserved=none_if_nan(estimate.gap),
        bound=none_if_nan(estimate.worst),
        left_out=estimate.left_out,
        unjudged_columns=estimate.unjudged_columns,
        unjudged_rows=estimate.unjudged_rows,
        worst_case=estimate.worst_case if estimate.unjudged_rows else None,
    )
