"""What the peers that estimate a risk have in common."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers.case import Case

FOLDS = 5

# From some rows' features, which of them to train on, those rows' labels and a seed.
Learner = Callable[[pd.DataFrame, np.ndarray, np.ndarray, int], np.ndarray]


def save_logits(learner: Learner) -> None:
    """Every row's logit, from one model for each site or from a pooled one that sees the site.

    With more than two classes, which only a pooled model takes, each has a logit.
    """
    case = Case()
    if case.pooled:
        features, parts = case.features.assign(_site=case.site), [np.ones(len(case.site), bool)]
    else:
        features, parts = case.features, [case.site == site for site in np.unique(case.site)]
    classes = case.label.max() + 1
    logits = np.zeros((len(features), classes) if classes > 2 else len(features))
    with threadpool_limits(1):
        for rows in parts:
            train = ~case.held_out[rows]
            logits[rows] = learner(features[rows], train, case.label[rows][train], case.seed)
    case.save(logits)
