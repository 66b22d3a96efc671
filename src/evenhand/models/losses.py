"""What training minimises for each row, as a function of its logit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np
from scipy.special import expit, logsumexp, softmax

if TYPE_CHECKING:  # A run that compiles no step does not wait for JAX to load.
    import jax

Array = TypeVar("Array", np.ndarray, "jax.Array")

_LEAST_CURVATURE = 0.01  # keeps steps finite where the model is sure and right


class Loss(Protocol):
    """Each method works row by row. A loss must be hashable, as steps are compiled for each."""

    def score(self, logits: Array) -> Array:
        """The inverse link: the target that each logit expects."""
        ...

    def value(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray: ...

    def gradient(self, logits: Array, target: Array) -> Array:
        """∂ value / ∂ logit."""
        ...

    def curvature(self, logits: Array, target: Array) -> Array:
        """A positive stand-in for ∂² value / ∂ logit², which sizes the steps."""
        ...

    def decide(self, logits: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        """The label that each row is given."""
        ...


@dataclass(frozen=True)
class LogLoss:
    """Binary cross-entropy: −y · log p − (1 − y) · log(1 − p), where p = sigmoid(logit)."""

    def score(self, logits: Array) -> Array:
        if isinstance(logits, np.ndarray):
            score: Array = expit(logits)
            return score
        import jax

        return jax.nn.sigmoid(logits)

    def value(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray:
        # In this form, no logit is large enough to overflow.
        loss: np.ndarray = (
            np.maximum(logits, 0) - logits * target + np.log1p(np.exp(-np.abs(logits)))
        )
        return loss

    def gradient(self, logits: Array, target: Array) -> Array:
        error: Array = self.score(logits) - target
        return error

    def curvature(self, logits: Array, target: Array) -> Array:
        """The mean of the second derivative, p · (1 − p), and the squared gradient.

        The first alone nears 0 where the model is sure and wrong, and the steps would be too long.
        """
        score = self.score(logits)
        curvature: Array = (score * (1 - score) + (score - target) ** 2) / 2 + _LEAST_CURVATURE
        return curvature

    def decide(self, logits: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        return logits > threshold


@dataclass(frozen=True)
class SoftmaxLoss(LogLoss):
    """Cross-entropy over classes: −log p[y], where p = softmax(logits), which are (rows, classes).

    The target marks the row's class. Given the scores, each class's gradient and curvature are
    those of the binary loss.
    """

    def score(self, logits: Array) -> Array:
        if isinstance(logits, np.ndarray):
            score: Array = softmax(logits, axis=-1)
            return score
        import jax

        return jax.nn.softmax(logits)

    def value(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray:
        loss: np.ndarray = logsumexp(logits, axis=-1) - (logits * target).sum(axis=-1)
        return loss

    def decide(self, logits: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        """A tie goes to the class that is listed first."""
        highest: np.ndarray = logits.argmax(axis=-1).astype(np.int8)
        return highest


def loss_for(classes: int) -> Loss:
    """`classes` is 0 for a binary label."""
    return SoftmaxLoss() if classes else LogLoss()
