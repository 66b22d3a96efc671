"""The plans that a study tries: each method at each combination of a grid's values, or each ε."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from evenhand.config import Federation, Value, validated
from evenhand.config.classes import METHODS_FOR_CLASSES
from evenhand.config.plan import MethodName, Plan
from evenhand.config.privacy import Privacy
from evenhand.errors import EvenhandError
from evenhand.limits import check_limit
from evenhand.studies.arguments import check_binary

# The method in which each site trains alone. Every gain is measured against it.
ALONE = "local"

# Each combination is a whole training for each method and seed, so more is surely a mistake.
_MAX_COMBINATIONS = 10_000


class Candidate(NamedTuple):
    combination: dict[str, Value]  # one value for each key of the grid; empty with no grid
    plan: Plan


def candidates_by_method(
    federation: Federation, methods: Sequence[str] | None, grid: Mapping[str, Sequence[Value]]
) -> dict[str, list[Candidate]]:
    """With no `methods`, all that take the label. `ALONE` is always the first."""
    if "epsilon" in grid and federation.plan().is_private:
        raise EvenhandError(
            "The grid's `epsilon` is that of [training], which no private run reads. To see what "
            "each ε of [privacy] costs, use `evenhand frontier --epsilon`."
        )
    if grid:
        check_binary(federation.plan(), "A grid", "its search judges one yes or no decision")
    combinations = _combinations(grid)
    every = METHODS_FOR_CLASSES if federation.classes else get_args(MethodName)
    candidates = {}
    for method in dict.fromkeys([ALONE, *(methods or every)]):
        plan = federation.plan(method)
        candidates[method] = [Candidate(values, _plan_at(plan, values)) for values in combinations]
    return candidates


def at_epsilon(plan: Plan, epsilon: float | None) -> Plan:
    """None is no noise. The rest of `[privacy]` stays."""
    privacy = validated(Privacy, plan.privacy.model_dump() | {"epsilon": epsilon}, "--epsilon")
    return plan.model_copy(update={"privacy": privacy})


def _combinations(grid: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise EvenhandError(f"The grid's `{key}` needs a list of values to try.")
    choices = [list(dict.fromkeys(values)) for values in grid.values()]
    size = math.prod(len(values) for values in choices)
    check_limit("The grid", size, "combinations", _MAX_COMBINATIONS, "Try fewer values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*choices)]


def _plan_at(plan: Plan, combination: Mapping[str, Value]) -> Plan:
    """`model` is a key of the plan itself, and the grid's other keys belong to `[training]`."""
    training = plan.training.model_dump(exclude_unset=True) | dict(combination)
    model = training.pop("model", plan.model)
    return validated(Plan, plan.model_dump() | {"model": model, "training": training}, "The grid")
