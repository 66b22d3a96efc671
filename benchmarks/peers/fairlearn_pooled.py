"""Logistic regression on everyone's pooled rows, then Fairlearn's ThresholdOptimizer per site.

It needs what a federation forbids, and each row's group at prediction. Its decisions are
randomised. It has no tolerance: it aims at a gap of 0.
"""

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.case import Case, encoder

CONSTRAINTS = {"equal_opportunity": "true_positive_rate_parity"}


def main() -> None:
    case = Case()
    features = encoder().fit(case.features[~case.held_out]).transform(case.features)
    pooled = LogisticRegression(max_iter=1_000)
    pooled.fit(features[~case.held_out], case.label[~case.held_out])
    for site, (definition, _) in case.constraints.items():
        train, test = case.split(site)
        cells = np.unique(2 * case.group[train] + case.label[train])
        if len(cells) < 2 * len(np.unique(case.group[train | test])):
            # ThresholdOptimizer refuses a group with one label, so the site goes unconstrained.
            case.decisions[test] = pooled.predict(features[test])
            continue
        model = ThresholdOptimizer(
            estimator=pooled,
            constraints=CONSTRAINTS.get(definition, definition),
            prefit=True,
            predict_method="predict_proba",
        )
        model.fit(features[train], case.label[train], sensitive_features=case.group[train])
        case.decisions[test] = model.predict(
            features[test], sensitive_features=case.group[test], random_state=case.seed
        )
    case.save_decisions()


if __name__ == "__main__":
    main()
