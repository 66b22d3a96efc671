"""The outcomes that have a score: `positive`, or else each of the `classes`.

A class is watched as a yes or no outcome, against all the others, so one method serves both.
"""

import numpy as np

from evenhand.evidence.performance import log_odds_of_class


def scored_codes(classes: int) -> list[int]:
    """Their codes as labels and as decisions. `classes` is 0 for a binary label."""
    return list(range(classes)) or [1]


def log_odds(logits: np.ndarray) -> np.ndarray:
    """[scored outcome, row], from a model's logits. The sigmoid of each is its score."""
    if logits.ndim == 1:
        return logits[None]
    with np.errstate(under="ignore"):
        return np.stack([log_odds_of_class(logits, place) for place in range(logits.shape[1])])
