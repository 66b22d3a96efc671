"""`FairClassifier.fit` in a warm process, beside Fairlearn's ExponentiatedGradient.

Each fit is on other rows of Adult, and is scored on Adult's test file.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from fairlearn import metrics, reductions
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.peers.case import encoder
from benchmarks.peers.fairlearn_alone import MOMENTS
from benchmarks.tables import print_table
from evenhand import FairClassifier
from evenhand.experiments import datasets

_ROWS, _REPEATS, _TOLERANCE = 3_000, 5, 0.05
_GAPS = {
    "demographic_parity": metrics.demographic_parity_difference,
    "equalized_odds": metrics.equalized_odds_difference,
}
Predict = Callable[[pd.DataFrame], np.ndarray]


def run() -> None:
    train, test = (pd.DataFrame(part.to_dict(as_series=False)) for part in datasets.adult())
    header = ["Constraint", "Estimator", "Seconds", "CPU seconds", "Accuracy", "Gap"]
    header.append("Fairlearn's CPU time over this")
    title = f"A fit on {_ROWS:,} rows at a tolerance of {_TOLERANCE}: the median of {_REPEATS}"
    with warnings.catch_warnings(action="ignore"):
        print_table(title, header, _rows(train, test))


def _rows(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[list[object]]:
    samples = [train.iloc[at * _ROWS : (at + 1) * _ROWS] for at in range(_REPEATS + 1)]
    for definition in _GAPS:
        measure = partial(_measured, definition=definition, test=test)
        # They take turns, so that a busy spell slows them alike. The first turn only warms up.
        turns = [[measure(fit, sample) for fit in (_evenhand, _fairlearn)] for sample in samples]
        ours, peer = np.median(turns[1:], axis=0).tolist()
        yield [definition, "FairClassifier", *ours, f"{peer[1] / ours[1]:.1f}"]
        yield [definition, "ExponentiatedGradient", *peer, ""]


def _measured(
    fit: Callable[[pd.DataFrame, pd.Series, str], Predict],
    sample: pd.DataFrame,
    definition: str,
    test: pd.DataFrame,
) -> list[float]:
    X, y = _split(sample)
    start, cpu_start = time.perf_counter(), time.process_time()
    predict = fit(X, y, definition)
    seconds = [time.perf_counter() - start, time.process_time() - cpu_start]
    X, y = _split(test)
    decided = predict(X)
    gap = _GAPS[definition](y, decided, sensitive_features=X["sex"])
    return [*seconds, float(np.mean(decided == y)), gap]


def _split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return table.drop(columns="income"), (table["income"] == ">50K").astype(int)


def _evenhand(X: pd.DataFrame, y: pd.Series, definition: str) -> Predict:
    return FairClassifier({definition: _TOLERANCE}, "sex").fit(X, y).predict


def _fairlearn(X: pd.DataFrame, y: pd.Series, definition: str) -> Predict:
    encoding, moment = encoder(), MOMENTS[definition](difference_bound=_TOLERANCE)
    model = reductions.ExponentiatedGradient(LogisticRegression(max_iter=1_000), moment)
    with threadpool_limits(1):  # The peer is at its fastest on one thread.
        model.fit(encoding.fit_transform(X.drop(columns="sex")), y, sensitive_features=X["sex"])
    return lambda new: model.predict(encoding.transform(new.drop(columns="sex")), random_state=0)


if __name__ == "__main__":
    run()
