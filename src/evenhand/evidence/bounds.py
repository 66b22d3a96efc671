"""The verdict on a bound under `federation_fairness`, from all sites' held-out rows together."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.across_sites.outcome import SharedBound
from evenhand.evidence.gaps import ConstraintResults, judge
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate


@dataclass(frozen=True, kw_only=True)
class BoundResults(ConstraintResults):
    """`train` and the next three are what training found, as `SharedBound` explains."""

    holds_in_training: bool
    is_blocked: bool = False
    allowance: float = 0.0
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
            is_after_join=self.is_after_join,
            gap_before_join=self.train_before_join,
        )


def judge_bound(outcome: SharedBound, pooled: Sequence[Tally]) -> BoundResults:
    """`pooled` counts every site's held-out rows, under each grouping that they all share."""
    found = estimate(DEFINITIONS[outcome.definition], pooled)
    return BoundResults(
        **vars(judge(found, outcome.tolerance, train=outcome.gap)),
        holds_in_training=outcome.holds,
        is_blocked=outcome.is_blocked,
        allowance=outcome.allowance,
        is_after_join=outcome.is_after_join,
        train_before_join=outcome.gap_before_join,
    )
