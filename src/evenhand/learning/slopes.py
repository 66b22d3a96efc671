"""What the sites' solver knows of a loss: its slopes at each row's predictions."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.encoding.stacked import StackedSites
from evenhand.models.losses import SoftmaxLoss

_LOWEST_LOGIT = np.float64(-700)  # whose exponential does not overflow


class Slope(NamedTuple):
    gradient: np.ndarray  # in the shape of the predictions, like the next
    curvature: np.ndarray  # in each prediction by itself
    # From two changes of the predictions to each row's second derivative along them.
    along: Callable[[np.ndarray, np.ndarray], np.ndarray]

    @classmethod
    def of_one_prediction(cls, gradient: np.ndarray, curvature: np.ndarray) -> "Slope":
        return cls(gradient, curvature, lambda first, second: curvature * first * second)


# Takes a run of the stacked rows, and their predictions.
Slopes = Callable[[slice, np.ndarray], Slope]


def logistic(sites: StackedSites) -> Slopes:
    """With classes it is multinomial.

    The curvature is averaged with the squared gradient, so that a sure mistake is no leap.
    """
    target = sites.target.astype(float)
    if sites.classes:
        return partial(_of_classes, target, sites.weighed(np.ones(len(target))))
    return partial(_of_binary_label, target, sites.loss_weight)


def least_squares(target: np.ndarray, weight: np.ndarray) -> Slopes:
    return lambda rows, predictions: Slope.of_one_prediction(
        weight[rows] * (predictions - target[rows]), weight[rows]
    )


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """`scipy.special.expit` in under half the time."""
    score: np.ndarray = np.maximum(logits, _LOWEST_LOGIT)
    np.exp(np.negative(score, out=score), out=score)
    score += 1
    np.reciprocal(score, out=score)
    return score


def _of_binary_label(
    label: np.ndarray, weight: np.ndarray | None, rows: slice, logits: np.ndarray
) -> Slope:
    score = sigmoid(logits)
    error = score - label[rows]
    curvature = (score * (1 - score) + error * error) / 2
    if weight is None:
        return Slope.of_one_prediction(error, curvature)
    return Slope.of_one_prediction(weight[rows] * error, weight[rows] * curvature)


def _of_classes(target: np.ndarray, weight: np.ndarray, rows: slice, logits: np.ndarray) -> Slope:
    score, counts_as = SoftmaxLoss().score(logits), weight[rows, None]
    error = score - target[rows]

    def along(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """A change that all classes share moves no score, so it has no curvature."""
        covariance = _dot(score * first, second) - _dot(score, first) * _dot(score, second)
        squared = _dot(error, first) * _dot(error, second)
        by_row: np.ndarray = weight[rows] * (covariance + squared) / 2
        return by_row

    return Slope(counts_as * error, counts_as * (score * (1 - score) + error * error) / 2, along)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    by_row: np.ndarray = np.einsum("ij,ij->i", first, second)
    return by_row
