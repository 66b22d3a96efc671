"""What a deployed coordinator knows of the results: only what each site agreed to share.

What was not shared reads as empty, so that the report takes these in the place of `Results`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar

# The operator's commands import this module, and should not wait for SciPy.
if TYPE_CHECKING:
    from evenhand.evidence.gaps import ConstraintResults
    from evenhand.fairness.verdicts import Verdict
    from evenhand.federation.trained import Spent


@dataclass(frozen=True, kw_only=True)
class SharedSite:
    accuracy: float | None = None
    majority_accuracy: float | None = None
    auc: float | None = None
    verdict: Verdict | None = None  # the least favourable, of constraints that stay private
    warnings: tuple[str, ...] = ()  # the coordinator's own

    fairness: ClassVar[Mapping[str, ConstraintResults]] = MappingProxyType({})
    guaranteed: ClassVar[None] = None
    guarantee: ClassVar[None] = None
    is_constant: ClassVar[bool] = False

    @property
    def worst_verdict(self) -> Verdict | None:
        return self.verdict


@dataclass(frozen=True, kw_only=True)
class SharedRun:
    method: str | None = None
    sites: dict[str, SharedSite]
    privacy: Spent | None = None  # the most that any site has spent

    federation: ClassVar[None] = None
    warnings: ClassVar[tuple[str, ...]] = ()
