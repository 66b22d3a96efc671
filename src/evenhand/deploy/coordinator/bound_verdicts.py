"""The verdicts on `federation_fairness`, from one sum of all sites' held-out counts."""

from dataclasses import replace

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.across_sites.tally import Tally as Steered
from evenhand.config.plan import Plan
from evenhand.deploy.held_out_sum import AskHeldOut, HeldOutCounts
from evenhand.evidence.bounds import BoundResults, judge_bound
from evenhand.evidence.gaps import worst_gap
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally
from evenhand.fairness.tally_sums import from_sums
from evenhand.federation import private_coordinator
from evenhand.federation.trained import Checkpoint
from evenhand.protocol.sites import Sites


def judged_bounds(plan: Plan, last: Checkpoint, sites: Sites) -> dict[str, BoundResults]:
    """Call it once every site has its final model. A private run's get no verdict."""
    if plan.is_private:
        unmeasured = private_coordinator.shared_bounds(plan, last)
        return {bound.definition: judge_bound(bound, []) for bound in unmeasured}
    steered = Steered.among(last.arrays)
    assert steered is not None
    asked = AskHeldOut(steered.trained.groups)
    counts = sites.total(asked, HeldOutCounts)
    return {bound.definition: _judged(bound, asked, counts) for bound in steered.bounds}


def _judged(bound: SharedBound, asked: AskHeldOut, counts: HeldOutCounts) -> BoundResults:
    definition = DEFINITIONS[bound.definition]
    single_valued = tuple(
        str(column)
        for column, (groups, total, squares) in enumerate(counts.values.tolist())
        if groups * squares == total**2
    )
    labelled, own_only, together = (
        [replace(tally, single_valued=single_valued) for tally in _tallies(asked, sums)]
        for sums in (counts.final, counts.own_only, counts.with_unlabelled)
    )
    unlabelled = 0 if definition.needs_label else _rows(together) - _rows(labelled)
    if unlabelled:
        judged = replace(judge_bound(bound, together, labelled), unlabelled_rows=unlabelled)
    else:
        judged = replace(judge_bound(bound, labelled), test_without=worst_gap(definition, own_only))
    # These would name groups by their hashes, and pass their counts on to every site.
    return replace(
        judged, more_rows=None, assumed_rates=None, left_out=(), unjudged_columns=(), columns=None
    )


def _tallies(asked: AskHeldOut, sums: np.ndarray) -> list[Tally]:
    by_grouping = asked.by_grouping
    ends = np.cumsum([len(groups) + 1 for groups in by_grouping.values()])
    return [
        from_sums(name, tuple(groups), block)
        for (name, groups), block in zip(by_grouping.items(), np.split(sums, ends), strict=False)
    ]


def _rows(tallies: list[Tally]) -> int:
    """Every grouping counts the same rows, in a group or in none."""
    if not tallies:
        return 0
    counted = tallies[0].unweighted
    return int(
        counted.counts.sum() + (0 if counted.incomplete is None else counted.incomplete.sum())
    )
