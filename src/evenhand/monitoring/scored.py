"""The outcomes that have a score: `positive`, or else each of the `classes`.

A class is watched as a yes or no outcome, against all the others, so one method serves both.
"""

import numpy as np
from scipy.special import logsumexp


def scored_codes(classes: int) -> list[int]:
    """Their codes as labels and as decisions. `classes` is 0 for a binary label."""
    return list(range(classes)) or [1]


def log_odds(logits: np.ndarray) -> np.ndarray:
    """[scored outcome, row], from a model's logits. The sigmoid of each is its score."""
    if logits.ndim == 1:
        return logits[None]
    with np.errstate(under="ignore"):
        return np.stack(
            [
                own - logsumexp(np.delete(logits, place, axis=1), axis=1)
                for place, own in enumerate(logits.T)
            ]
        )
