"""The verdict on a bound under `federation_fairness`, from all sites' held-out rows together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand.across_sites.outcome import SharedBound
from evenhand.config.names import name_key
from evenhand.evidence.decisions import LABELLED
from evenhand.evidence.gaps import ConstraintResults, judge
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate


@dataclass(frozen=True, kw_only=True)
class BoundResults(ConstraintResults):
    """`train` and the next four are what training found, as `SharedBound` explains."""

    holds_in_training: bool
    is_blocked: bool = False
    allowance: float = 0.0
    why_unmeasured: str = ""
    # The held-out gap had each site kept to its own constraints alone, if that is known.
    test_without: float | None = None
    # The gaps before the latest join, if there was one.
    is_after_join: bool = False
    train_before_join: float | None = None
    test_before_join: float | None = None

    def outcome(self, definition: str) -> SharedBound:
        """What `judge_bound` was given."""
        return SharedBound(
            definition=definition,
            tolerance=self.tolerance,
            gap=self.train,
            holds=self.holds_in_training,
            is_blocked=self.is_blocked,
            allowance=self.allowance,
            why_unmeasured=self.why_unmeasured,
            is_after_join=self.is_after_join,
            gap_before_join=self.train_before_join,
        )


def judge_bound(
    outcome: SharedBound, pooled: Sequence[Tally], labelled: Sequence[Tally] = ()
) -> BoundResults:
    """`pooled` counts every site's judging rows, under each grouping that they all share.

    If unlabelled rows are among them, `labelled` counts the others, which cannot be outvoted.
    """
    definition = DEFINITIONS[outcome.definition]
    found = estimate(definition, list(map(_with_single_valued, pooled)))
    if labelled:
        found = found.heeding({LABELLED: estimate(definition, labelled)}, outcome.tolerance)
    return BoundResults(
        **vars(judge(found, outcome.tolerance, train=outcome.gap)),
        holds_in_training=outcome.holds,
        is_blocked=outcome.is_blocked,
        allowance=outcome.allowance,
        why_unmeasured=outcome.why_unmeasured,
        is_after_join=outcome.is_after_join,
        train_before_join=outcome.gap_before_join,
    )


def _with_single_valued(pooled: Tally) -> Tally:
    """A column of an intersection goes unjudged only if it has the same value at every site."""
    columns = pooled.name.split(" & ")
    if len(columns) == 1:
        return pooled
    by_column = zip(*(name_key(group).split(" & ") for group in pooled.groups), strict=False)
    single = (name for name, own in zip(columns, by_column, strict=False) if len(set(own)) == 1)
    return replace(pooled, single_valued=tuple(single))
