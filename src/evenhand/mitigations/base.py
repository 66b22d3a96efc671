"""The seam that every mitigation is written against.

A mitigation can act at three points, and overrides only those that it needs:

    before training   `feature_shifts` changes the rows' features
    in each round     `samples` sets the rows' targets and weights, and `update` adapts them
    after training    `repair` changes the site's model

One object works on all the stacked sites at once, as if each had chosen it. The learner takes from
it only what concerns the sites that did, so sites with different mitigations share one solver.
"""

from collections.abc import Collection
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from evenhand.mitigations.problem import Decisions, Samples, TrainingProblem
from evenhand.models.fitted import FittedModel

# What a mitigation carries from round to round: a named tuple of arrays. It stays at the site.
State = TypeVar("State")


class Repaired(NamedTuple):
    fitted: FittedModel
    warnings: tuple[str, ...] = ()

    @classmethod
    def falling_short(cls, fitted: FittedModel, how: str = "this is the closest") -> "Repaired":
        warning = (
            "No useful model was found that meets this site's constraints on its training rows; "
            f"{how}. Loosen the tolerance, merge tiny groups with `groups`, or drop a constraint."
        )
        return cls(fitted, (warning,))


class Mitigation(Generic[State]):
    # It does something for fairness at all.
    acts: ClassVar[bool] = True
    # It does so even at a site that has set no constraint.
    acts_without_constraint: ClassVar[bool] = False
    # It aims at the site's tolerance, and not just at a smaller gap.
    meets_tolerance: ClassVar[bool] = False
    # Under a method that pretrains, prices on the finished model take the place of its rounds.
    sets_prices: ClassVar[bool] = False
    # It takes only the definitions whose rates are linear in the decisions.
    needs_linear: ClassVar[bool] = True
    # It cannot run at a site that has no sensitive column.
    needs_groups: ClassVar[bool] = False
    # Its models read a person's group when they predict.
    reads_group: ClassVar[bool] = False
    # Where sites share one model, `update` judges that one, and not the site's own trained copy.
    judges_shared_model: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        in_rounds = cls.samples is not Mitigation.samples or cls.update is not Mitigation.update
        if in_rounds and cls.start is Mitigation.start:
            # Otherwise a report would name a mitigation that never ran.
            raise TypeError(f"{cls.__name__} needs a `start`, or it does nothing in the rounds.")

    def __init__(self, problem: TrainingProblem) -> None:
        self.problem = problem

    @classmethod
    def has_rule_for(cls, definitions: Collection[str]) -> bool:
        """Whether it can pursue these definitions together."""
        return True

    def feature_shifts(self, position: int) -> np.ndarray | None:
        """(groups, slots): what to take off the features of each of one site's groups."""
        return None

    def start(self) -> State | None:
        """The first state. With None, `samples` and `update` are never called.

        One whose sample weights never change has nothing to carry, and returns `()`.
        """
        return None

    def samples(self, state: State) -> Samples:
        return self.problem.samples()

    def update(self, state: State, decisions: Decisions, rate: float) -> State:
        """One step, from the last round's decisions. A `rate` of 1 is the usual size."""
        return state

    def repair(self, position: int, fitted: FittedModel, *, may_move_weights: bool) -> Repaired:
        """One site's final model. The weights must stay if they are those of a shared model."""
        return Repaired(fitted)
