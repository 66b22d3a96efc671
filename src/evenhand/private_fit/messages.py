"""The messages of a private run, and how its budget is shared among them. Columns go by their keys.

The first line of a reply's docstring is shown to users, as what that message discloses.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.config.plan import Plan
from evenhand.fairness.definitions import DEFINITIONS, RATES, Rate
from evenhand.methods import METHODS
from evenhand.privacy.accountant import Budget, NoisyRequest
from evenhand.protocol.messages import Message

ROUNDS = 40
# Of the budget. The rest goes to the rounds. Halving or doubling these moves accuracy very little.
_SHARES_OF_COUNTS = (0.02, 0.04, 0.06)
_SHARES_OF_GAPS = {"scores": 0.06, "scatter": 0.02}
_SHARES_OF_QUOTAS = {"groups": 0.03, "levels": 0.15}  # only with `federation_fairness`
# The first gradients are large and bear more noise, so shares rise over this part of the rounds.
WARM_UP = 0.4


@dataclass(frozen=True)
class AskSchema(Message):
    """Asks which columns could be features."""


@dataclass(frozen=True)
class Schema(Message):
    """Column names, and what the settings say of them. No row goes into it."""

    spellings: dict[str, str]
    withheld: list[str]
    categorical: list[str]
    unfound: list[str]  # named by the run's terms, and in none of the host's tables
    # From the study's dictionary.
    ranges: dict[str, list[float]]
    values: dict[str, list[str]]


@dataclass(frozen=True)
class AskNoisyCounts(NoisyRequest):
    """Asks for counts of people: by bin of some columns, by category of others, and by group.

    After a column's bins come two more counts: of text, and of blanks. After its categories come
    those of any other value, and of blanks.
    """

    step: int
    numbers: list[str]
    edges: np.ndarray  # every such column's, end to end
    lengths: list[int]
    categories: dict[str, list[str]]
    buckets: dict[str, int]  # as in `SharedColumns`
    with_groups: bool
    emphasis: np.ndarray  # for each column, and then for the groups

    @property
    def release(self) -> str:
        return f"counts {self.step + 1}"


@dataclass(frozen=True)
class AboutShared(NoisyRequest):
    """Base of the requests about the shared models: of the label, and then of each group."""

    round: int
    columns: dict[str, Any]  # `SharedColumns`
    groups: list[int]  # their buckets
    weights: np.ndarray  # (models, slots), with the bias last


@dataclass(frozen=True)
class AskNoisyGradient(AboutShared):
    """Asks for each model's gradient along some axes."""

    # By model: for each feature and then the bias, a square matrix of (slots, axes). End to end.
    axes: np.ndarray
    emphasis: np.ndarray  # by model

    @property
    def release(self) -> str:
        return f"gradient {self.round + 1}"


@dataclass(frozen=True)
class AskNoisyScores(AboutShared):
    """Asks, for each group, for a table of people by label, logit and score for the group."""

    logit_edges: np.ndarray
    score_edges: np.ndarray  # (groups, edges)

    @property
    def release(self) -> str:
        return "scores"


@dataclass(frozen=True)
class AskNoisyScatter(AboutShared):
    """Asks how much further the site's gaps are from the federation's than chance would put them.

    The rule for a group flags a row whose logit, plus a price times its score, passes a threshold.
    """

    prices: np.ndarray  # by group, like the next
    thresholds: np.ndarray
    influence: np.ndarray  # (groups, stratum, is in the group, is flagged): a row's pull on the gap

    @property
    def release(self) -> str:
        return "scatter"


# The next two name no round, so a deployment adds them up over every site, or else waits.


@dataclass(frozen=True)
class AskNoisyGroups(NoisyRequest):
    """Asks for counts of people by the hash of their group."""

    @property
    def release(self) -> str:
        return "groups"


@dataclass(frozen=True)
class AskNoisyLevels(NoisyRequest):
    """Asks for each group's people, split into hits and misses at their own site's rate.

    That is the rate that the shared model gives all of the site's groups together.
    """

    columns: dict[str, Any]  # `SharedColumns`
    weights: np.ndarray  # by slot, with the bias last
    spread: np.ndarray  # (1,): the standard deviation of its logits, roughly
    groupings: list[list[int]]  # each one's groups, by `group_tag`
    definitions: list[str]

    @property
    def rates(self) -> list[Rate]:
        return rates_in(self.definitions)

    @property
    def release(self) -> str:
        return "levels"


def rates_in(definitions: Iterable[str]) -> list[Rate]:
    """Each once, in a fixed order."""
    named = [DEFINITIONS[name] for name in definitions if name in DEFINITIONS]
    return [rate for rate in RATES if rate.is_linear and any(rate in d.rates for d in named)]


def rounds_of(plan: Plan) -> int:
    return (plan.training.rounds or ROUNDS) if METHODS[plan.method].federates else 0


def lends_groups(plan: Plan) -> bool:
    """Whether sites finish under their own constraints, and so have a use for models of groups."""
    return METHODS[plan.method].exact


def budget_of(plan: Plan) -> Budget:
    """It follows from the plan alone, so the coordinator and each site work it out alike."""
    if not (rounds := rounds_of(plan)):
        return Budget(plan.privacy, {})
    shares = {f"counts {step}": share for step, share in enumerate(_SHARES_OF_COUNTS, 1)}
    if lends_groups(plan):
        shares |= _SHARES_OF_GAPS
    if plan.federation_fairness:
        shares |= _SHARES_OF_QUOTAS
    by_round = np.minimum(np.arange(1, rounds + 1) / rounds, WARM_UP)
    by_round *= (1 - sum(shares.values())) / by_round.sum()
    shares |= {f"gradient {done}": share for done, share in enumerate(by_round.tolist(), 1)}
    return Budget(plan.privacy, shares)
