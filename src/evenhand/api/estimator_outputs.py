"""A model's scores and logits in scikit-learn's shapes.

In both functions, `order` gives for each of `classes_` the model's decision that stands for it.
"""

import numpy as np


def by_label(scores: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For `predict_proba`: a column for each of `classes_`."""
    by_decision = scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
    return by_decision.take(order, axis=1)


def margins(logits: np.ndarray, threshold: float | np.ndarray, order: np.ndarray) -> np.ndarray:
    """For `decision_function`: above 0 for the second of two labels, or highest for the class."""
    if logits.ndim == 2:
        return logits.take(order, axis=1)
    past_threshold: np.ndarray = logits - threshold
    return past_threshold if order[1] else -past_threshold
