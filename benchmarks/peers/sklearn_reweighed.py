"""Kamiran and Calders' reweighing on everyone's pooled rows, with logistic regression.

It shows what the weights do with no federation in the way.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.case import Case, encoder


def main() -> None:
    case = Case()
    train = ~case.held_out
    features = encoder().fit(case.features[train]).transform(case.features)
    group, label = case.group[train], case.label[train]
    cell = 2 * group + label
    expected = np.bincount(group)[group] * np.bincount(label)[label] / len(cell)
    model = LogisticRegression(max_iter=1_000)
    model.fit(features[train], label, sample_weight=expected / np.bincount(cell)[cell])
    case.decisions = model.predict(features) == 1
    case.save_decisions()


if __name__ == "__main__":
    main()
