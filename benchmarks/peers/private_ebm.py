"""InterpretML's differentially private Explainable Boosting Machine, with its defaults.

It reads each column's kind and range from the rows, outside its budget, which favours it.
"""

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier

from benchmarks.peers.case import Case


def logits(features: pd.DataFrame, train: np.ndarray, label: np.ndarray) -> np.ndarray:
    numbers = features.select_dtypes("number")
    model = DPExplainableBoostingClassifier(
        feature_types=["continuous" if name in numbers else "nominal" for name in features],
        privacy_bounds={name: (column.min(), column.max()) for name, column in numbers.items()},
        epsilon=1.0,
        delta=1e-6,
    )
    return model.fit(features[train], label).decision_function(features)


if __name__ == "__main__":
    case = Case()
    case.save(logits(case.features, ~case.held_out, case.label[~case.held_out]))
