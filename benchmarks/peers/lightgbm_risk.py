"""LightGBM with native categories, and as many trees as cross-validation favours."""

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.peers.risks import FOLDS, save_logits

PARAMETERS = {
    "objective": "binary",
    "num_leaves": 8,
    "learning_rate": 0.05,
    "num_threads": 1,
    "force_col_wise": True,
    "verbosity": -1,
}
MOST_TREES = 3_000
PATIENCE = 50
# Where a feature gives the label away, the loss would go on falling to no purpose.
LEAST_GAIN = 1e-5


def logits(features: pd.DataFrame, train: np.ndarray, label: np.ndarray, seed: int) -> np.ndarray:
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    parameters, rows = PARAMETERS | {"seed": seed}, lightgbm.Dataset(features[train], label)
    if label.max() > 1:
        parameters |= {"objective": "multiclass", "num_class": label.max() + 1}
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=LEAST_GAIN)
    losses = lightgbm.cv(parameters, rows, MOST_TREES, nfold=FOLDS, seed=seed, callbacks=[stopping])
    model = lightgbm.train(parameters, rows, len(next(iter(losses.values()))))
    return model.predict(features, raw_score=True, num_threads=1)


if __name__ == "__main__":
    save_logits(logits)
