"""One row takes a quicker path through the Python model. It must change nothing but the time."""

import copy
import datetime
import gc
import pickle
import warnings
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand.api import classifier
from evenhand.serving.row_encoder import encode_lone_row
from tests.support import federation, people

ODD_CELLS = [
    *(None, float("nan"), float("inf"), True, False, 0, 1, 1.0, -0.0, 2, 7, 0.1, 45, 2**63, 1e300),
    *(-999, -999.0, "-999", "-999.0", "unknown", "Unknown ", "", " ", "?", "NA", "nan", "None"),
    *(
        "red",
        "RED",
        " Red",
        "ｒｅｄ",
        "re\u200bd",
        "purple",
        "female",
        "Male",
        "x",
        "yes",
        "No",
        "true",
    ),
    *(
        "1",
        "01",
        "1.0",
        "2",
        "45.5",
        "1e1",
        "4_5",
        "٤٥",
        "$45",
        "45%",
        "(4)",
        "4,5",
        "1,234",
        "1.234",
    ),
    *("Grand total", "total", "Source: the bank", "# note", "income", "colour", "Skill", "kg"),
    *(b"red", datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 12)),
]
POLARS_TYPES = [None, None, pl.String, pl.Categorical, pl.Float32, pl.Int16, pl.Decimal(9, 2)]
PANDAS_TYPES = [None, object, "category", "string", "float32", "Int64", "Float64", "boolean"]


def applicants(rows, seed):
    """With blanks and rare categories, so that neither always earns a warning."""
    rng = np.random.default_rng(seed)
    table = people(rows, seed).select(
        "colour",
        pl.exclude("colour"),
        smoker=rng.integers(0, 2, rows),
        ward=rng.zipf(1.7, rows),
        age=rng.integers(18, 80, rows),
        status=rng.choice(["open", "x"], rows, p=[0.95, 0.05]),
    )
    blank = pl.Series(rng.random(rows) < 0.1)
    return table.with_columns(pl.when(~blank).then(pl.col("income", "colour")).name.keep())


ROWS = applicants(60, seed=9)
KEYS = {
    "curves and pairs": {
        "monotone": {"skill": "up"},
        "interactions": [["income", "colour"]],
        "missing": {"income": [-999], "colour": ["unknown"], "ward": [2]},
        "exclude": {"status": ["x"]},
    },
    "lines, groups and mappings": {
        "model": "logistic",
        "mitigation": "thresholds",
        "use_sensitive": True,
        "sensitive": ["sex", "age"],
        "groups": {"age": [45]},
        "missing": [-999],
        "rename": {"income": "skill", "skill": "income"},
        "scale": {"skill": 0.0833333, "age": 1.1},
        "recode": {
            "colour": {"red": "blue", "blue": "red", "": "green", "purple": ""},
            "sex": {"female": "F", "x": "F"},
            "ward": {1: 2, 2: 1},
            "age": {45: "", "kg": 30},
        },
    },
}


@pytest.fixture(scope="module", params=KEYS)
def model(request):
    keys = {"categorical": ["ward"], "drop": ["status"]} | KEYS[request.param]
    return evenhand.train(federation({"east": applicants(800, 0)}, **keys)).model()


def outcome(decide, frame):
    """The result or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            result = decide(frame).tolist()
        except evenhand.EvenhandError as error:
            result = str(error)
    return result, [str(warning.message) for warning in heard]


def assert_alike_on_both_paths(model, frame):
    quick = outcome(model.decision_function, frame)
    with mock.patch.object(classifier, "encode_lone_row", return_value=None):
        assert quick == outcome(model.decision_function, frame)


def polars_column(cell, dtype):
    column = pl.Series([cell])
    try:
        return column if dtype is None else column.cast(dtype)
    except pl.exceptions.PolarsError:
        return column


def pandas_column(cell, dtype):
    try:
        with warnings.catch_warnings(action="ignore"):
            return pd.Series([cell], dtype=dtype)
    except (ValueError, TypeError, OverflowError):
        return pd.Series([cell])


@pytest.mark.filterwarnings("ignore:The frame")
@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_rows_one_at_a_time_get_the_bits_of_the_batch(model, convert):
    table = convert(ROWS)
    singly = [table[row : row + 1] for row in range(len(table))]
    for method in (model.predict, model.predict_proba, model.decision_function):
        assert np.concatenate(list(map(method, singly))).tolist() == method(table).tolist()
    # The quick path takes every row that earns no warning.
    for row in singly:
        _, warned = outcome(model.predict, row)
        assert (encode_lone_row(model.site_model, row) is None) == bool(warned)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(data=st.data(), in_pandas=st.booleans())
def test_odd_cells_get_the_same_scores_warnings_and_errors(model, data, in_pandas):
    row = ROWS.row(data.draw(st.integers(0, len(ROWS) - 1)), named=True)
    types = dict.fromkeys(row)
    for name in data.draw(st.sets(st.sampled_from(ROWS.columns), min_size=1, max_size=2)):
        row[name] = data.draw(
            st.sampled_from(ODD_CELLS) | st.floats(-200, 200) | st.just(row[name])
        )
        types[name] = data.draw(st.sampled_from(PANDAS_TYPES if in_pandas else POLARS_TYPES))
    column, frame = (pandas_column, pd.DataFrame) if in_pandas else (polars_column, pl.DataFrame)
    assert_alike_on_both_paths(model, frame({name: column(row[name], types[name]) for name in row}))


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row.drop("skill"),
        lambda row: row.rename(str.upper),
        lambda row: row.select(reversed(row.columns)),
        lambda row: row.with_columns(Skill=pl.lit(3.5)),
        lambda row: row.cast(pl.String),
        lambda row: row.cast(pl.String).with_columns(income=pl.lit("1.234"), skill=pl.lit("0,5")),
        lambda row: row.select(pl.lit(name).alias(name) for name in row.columns),
        lambda row: row.select(pl.lit(None).alias(name) for name in row.columns),
        lambda row: row.with_columns(status=pl.lit("X")),
        lambda row: row.with_columns(sex=pl.lit("other")),
        lambda row: row.with_columns(age=pl.lit("old")),
        lambda row: row.with_columns(income=pl.lit(5e6)),
        lambda row: row.with_columns(income=pl.lit(-999), ward=pl.lit(2)),
        lambda row: row.select(
            pl.lit("Grand total").alias("note"), pl.selectors.numeric()
        ).with_columns(colour=1, sex=1),
        lambda row: row.to_pandas().set_index("skill"),
        lambda row: row.to_pandas().astype(object),
        lambda row: row.to_pandas(use_pyarrow_extension_array=True),
        lambda row: row.lazy(),
    ],
)
def test_odd_frames_get_the_same_scores_warnings_and_errors(model, change):
    assert_alike_on_both_paths(model, change(ROWS.drop_nulls().filter(status="open")[:1]))


def test_what_a_model_remembers_is_not_pickled_and_goes_with_it(model):
    own = copy.copy(model).set_params(site_model=replace(model.site_model))
    before = pickle.dumps(own)
    assert encode_lone_row(own.site_model, ROWS.drop_nulls().filter(status="open")[:1])
    assert len(pickle.dumps(own)) == len(before)
    site_model = weakref.ref(own.site_model)
    del own
    gc.collect()
    assert site_model() is None
