"""The last rounds, which each site trains alone: from the federation's weights to its own."""

import numpy as np

from evenhand.errors import EvenhandError
from evenhand.learning.learner import Learner, MitigationStates
from evenhand.models.penalties import Regularisation
from evenhand.runtime import stages

_ROUNDS = 16  # Multipliers need most of these to settle, and the last third are averaged.
_FIRST_ROUND = 2**32  # past any round of a run, so that the finish draws its own batches
# Lets a site's weights stray about 1 / √25 = 0.2 logits from the anchor unless its rows insist. So
# a small site leans on the others, and a large one hardly at all.
_PROXIMAL_STRENGTH = 25.0


def near(anchor: np.ndarray, share: float = 0) -> Regularisation:
    return Regularisation(anchor, _PROXIMAL_STRENGTH, share)


def fine_tune(
    learner: Learner,
    weights: np.ndarray,
    regularisation: Regularisation,
    states: MitigationStates,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """Solves each site's own problem, under the mitigations in `states`.

    Weights and multipliers circle their solution, so the last third of the rounds are averaged.
    """
    mean, first_averaged = weights, 2 * rounds // 3
    for done in stages.counting(range(rounds), "rounds"):
        round_ = _FIRST_ROUND + done
        if states:
            weights, _, states = learner.train_mitigated(weights, states, regularisation, round_)
        else:
            weights = learner.train(weights, learner.problem.samples(), regularisation, round_)
        mean = mean + (weights - mean) / max(done - first_averaged + 1, 1)
    return mean


def check_finite(weights: np.ndarray) -> None:
    if not np.isfinite(weights).all():
        raise EvenhandError("Training diverged. Lower the rates under [training], or remove them.")
