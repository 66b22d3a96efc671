"""Ridge logistic regression, with the penalty that cross-validation favours."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold

from benchmarks.peers.case import encoder
from benchmarks.peers.risks import FOLDS, save_logits

INVERSE_PENALTIES = np.logspace(-3, 1, 9)


def logits(features: pd.DataFrame, train: np.ndarray, label: np.ndarray, seed: int) -> np.ndarray:
    encoded = encoder(sparse=True).fit(features[train]).transform(features)
    model = LogisticRegressionCV(
        Cs=INVERSE_PENALTIES,
        cv=StratifiedKFold(FOLDS, shuffle=True, random_state=seed),
        scoring="neg_log_loss",
        max_iter=1_000,
    )
    return model.fit(encoded[train], label).decision_function(encoded)


if __name__ == "__main__":
    save_logits(logits)
