"""One row through a site's Python model, beside a scikit-learn pipeline on the same rows."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import evenhand
from benchmarks import studies
from benchmarks.tables import print_table

_ROWS = 500
_PIPELINE_ROWS = 100  # of those, since it is slow and varies little


def run() -> None:
    header = ("Study", "Columns", "Frame", "Method", "Median ms", "Mean ms", "Pipeline ms", "Ratio")
    rows = (row for study in ("adult", "readmission") for row in _measure(study))
    print_table(f"One row at a time: CPU time over {_ROWS} new rows", header, rows)


def _measure(study: str) -> Iterator[tuple[object, ...]]:
    settings = studies.STUDIES[study](0)
    trained = evenhand.train(settings)
    model = trained.model(trained.sites[0])
    columns = list(model.feature_names_in_)
    pipeline = _pipeline(settings["data"].select(columns), settings["data"][settings["label"]])

    # Each timing has rows of its own, so that it never sees a row twice.
    tables = settings["test"].select(columns).iter_slices(_ROWS)
    for frame, convert in (("pandas", pl.DataFrame.to_pandas), ("Polars", lambda rows: rows)):
        for method in ("predict", "predict_proba", "risk"):
            table = convert(next(tables))
            rows = [table[row : row + 1] for row in range(_ROWS)]
            own = _milliseconds(getattr(model, method), rows)
            peer = _milliseconds(pipeline.predict_proba, rows[:_PIPELINE_ROWS])
            median, peer_median = float(np.median(own)), float(np.median(peer))
            figures = median, float(own.mean()), peer_median, median / peer_median
            yield study, len(columns), frame, method, *figures


def _pipeline(features: pl.DataFrame, label: pl.Series) -> Pipeline:
    numeric = [column.name for column in features if column.dtype.is_numeric()]
    text = [name for name in features.columns if name not in numeric]
    encoder = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numeric),
            ("text", OneHotEncoder(handle_unknown="ignore"), text),
        ]
    )
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    return pipeline.fit(features.to_pandas(), label.to_numpy())


def _milliseconds(decide: Callable[[Any], object], rows: Sequence[Any]) -> np.ndarray:
    seconds = []
    with warnings.catch_warnings(action="ignore"):
        for row in rows:
            start = time.process_time()
            decide(row)
            seconds.append(time.process_time() - start)
    return 1000 * np.array(seconds)
