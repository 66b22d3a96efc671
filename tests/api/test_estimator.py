"""`FairClassifier` against scikit-learn's own checks, Fairlearn's gaps and `train`'s models."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import evenhand
from evenhand import EvenhandError, FairClassifier
from tests.support import people

PARITY = {"demographic_parity": 0.05}
WEIGHTS_ARE_SHARES = "A weight says how much a row counts beside the others, not how many it is."
FAILING_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_SHARES,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_SHARES,
}
PAGE = Path(__file__).parents[2] / "docs" / "estimator.md"


def table(rows=400, seed=0, **options):
    X = pd.DataFrame(people(rows, seed, **options).to_dict(as_series=False))
    return X.drop(columns="y"), X["y"]


X, y = table()
NEW, _ = table(100, seed=9)


@pytest.fixture(scope="module")
def fair():
    return FairClassifier(PARITY, "sex").fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([FairClassifier()], expected_failed_checks=lambda _: FAILING_CHECKS)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_the_page_lists_the_failing_checks():
    assert set(re.findall(r"`(check_sample\w+)`", PAGE.read_text())) == FAILING_CHECKS.keys()


def test_it_gives_the_model_that_train_gives_on_the_same_rows(fair):
    site = {"data": X.assign(y=y), "test": NEW.assign(y=1)}
    settings = {"label": "y", "sensitive": "sex", "fairness": PARITY, "sites": {"all": site}}
    model = evenhand.train(settings).model()
    for answer in ("predict", "predict_proba", "decision_function", "risk"):
        np.testing.assert_array_equal(getattr(fair, answer)(NEW), getattr(model, answer)(NEW))


@pytest.mark.parametrize(
    ("definition", "gap"),
    [
        ("demographic_parity", demographic_parity_difference),
        ("equalized_odds", equalized_odds_difference),
    ],
)
def test_the_constraint_holds_on_all_the_rows_given(definition, gap):
    model = FairClassifier({definition: 0.03}, "sex", aim="training-rows").fit(X, y)
    assert gap(y, model.predict(X), sensitive_features=X["sex"]) <= 0.03
    assert gap(y, model.risk(X) > 0.5, sensitive_features=X["sex"]) > 0.1
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("labels", [("na", "NA"), (0.25, 0.5), (True, False)], ids=str)
def test_labels_come_back_as_they_were_given(fair, labels):
    labels = np.array(labels)
    model = clone(fair).set_params(positive=labels[1]).fit(X, labels[y])
    decided = model.predict(NEW)
    assert decided.dtype == labels.dtype
    np.testing.assert_array_equal(decided, labels[fair.predict(NEW)])
    np.testing.assert_array_equal(model.risk(NEW), fair.risk(NEW))
    is_last = decided == model.classes_[1]
    np.testing.assert_array_equal(model.decision_function(NEW) > 0, is_last)
    np.testing.assert_array_equal(model.predict_proba(NEW)[:, 1] > 0.5, is_last)


def test_favourable_names_the_label_whose_rates_are_compared():
    words = np.array(["repaid", "default"])[y]
    model = FairClassifier({"selection_ratio": 0.9}, "sex", favourable="repaid").fit(X, words)
    shares = pd.Series(model.predict(X) == "repaid").groupby(X["sex"]).mean()
    assert shares.min() / shares.max() >= 0.9


def test_every_kind_of_table_gives_the_same_model():
    gappy = X.astype({"skill": "Float64", "colour": "category"})
    gappy.loc[::7, ["skill", "colour"]] = None
    polars = pl.DataFrame(
        {name: [None if pd.isna(cell) else cell for cell in gappy[name]] for name in gappy}
    )
    by_name = FairClassifier(PARITY, "sex", monotone={"skill": "up"})
    by_place = FairClassifier(PARITY, np.int64(3), monotone={1: "up"})
    expected = clone(by_name).fit(gappy, y).risk(gappy)
    np.testing.assert_array_equal(by_name.fit(polars, pl.Series(y.values)).risk(polars), expected)
    array = gappy.to_numpy()
    np.testing.assert_allclose(by_place.fit(array, list(y)).risk(array), expected, atol=1e-3)


def test_a_frame_is_read_by_name_and_needs_no_sensitive_column(fair):
    others = NEW.drop(columns="sex").iloc[:, ::-1].assign(note="new")
    np.testing.assert_array_equal(fair.predict_proba(others), fair.predict_proba(NEW))
    with pytest.raises(EvenhandError, match="no column 'skill'"):
        fair.predict(NEW.drop(columns="skill"))


def test_each_row_gets_its_own_sites_model():
    parts = [table(300, seed, shift=shift) for seed, shift in enumerate((-1.5, 1.5))]
    rows = pd.concat([part.assign(bank=bank) for bank, (part, _) in enumerate(parts)])
    labels = pd.concat([part for _, part in parts])
    model = FairClassifier(PARITY, "sex", "bank").fit(rows, labels)
    assert model.sites_ == ("0", "1")
    for part, label in (
        (rows[rows["bank"] == bank], labels[rows["bank"] == bank]) for bank in (0, 1)
    ):
        decided = model.predict(part)
        assert demographic_parity_difference(label, decided, sensitive_features=part["sex"]) <= 0.05

    low, high = (model.risk(NEW.assign(bank=bank)) for bank in (0, 1))
    assert (high - low).mean() > 0.2
    mixed = np.arange(len(NEW)) % 3 == 0
    np.testing.assert_array_equal(
        model.risk(NEW.assign(bank=mixed * 1.0)), np.where(mixed, high, low)
    )
    assert model.risk(NEW.assign(bank=1).head(1)) == high[0]
    assert model.predict_proba(NEW.assign(bank=0).head(0)).shape == (0, 2)
    with pytest.raises(EvenhandError, match="site '2' has no model"):
        model.predict(NEW.assign(bank=2))
    with pytest.raises(EvenhandError, match="no site under 'bank' at position 1"):
        model.predict(NEW.assign(bank=np.where(mixed, 1, np.nan)))


def test_a_search_over_fairness_in_a_pipeline_prefers_the_loose_tolerance():
    scale = make_column_transformer(
        (StandardScaler(), ["income"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    grid = {"fairclassifier__fairness": [{"demographic_parity": 0.02}, {"demographic_parity": 0.6}]}
    search = GridSearchCV(make_pipeline(scale, FairClassifier(sensitive="sex")), grid, cv=2)
    assert search.fit(X, y).best_index_ == 1
    assert search.best_score_ > 0.75


def test_a_pickle_gives_the_same_answers_and_holds_no_rows(fair):
    fair.predict(NEW.head(1))
    stored = pickle.dumps(fair)
    np.testing.assert_array_equal(pickle.loads(stored).risk(NEW), fair.risk(NEW))
    assert X["income"].to_numpy()[:4].tobytes() not in stored


def test_rows_of_weight_zero_are_set_aside(fair):
    noise, labels = table(200, seed=5)
    weights = np.repeat([3.0, 0.0], [len(X), len(noise)])
    model = clone(fair).fit(pd.concat([X, noise]), pd.concat([y, 1 - labels]), weights)
    np.testing.assert_allclose(model.risk(NEW), fair.risk(NEW), atol=1e-3)


def test_weights_count_in_the_loss_and_in_the_constraint(fair):
    weights = np.where(y == 1, 4.0, 1.0) * np.where(X["skill"] > 0, 2, 1)
    model = clone(fair).fit(X, y, sample_weight=weights)
    assert np.average(model.risk(X), weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=0.02
    )
    groups = {"sensitive_features": X["sex"], "sample_weight": weights}
    assert demographic_parity_difference(y, model.predict(X), **groups) <= 0.05


def test_weights_are_routed_to_fit():
    weights = np.where(y == 1, 6.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = FairClassifier().set_fit_request(sample_weight=True)
        routed = cross_val_score(
            model,
            X,
            y,
            cv=[(np.arange(300), np.arange(300, 400))],
            scoring=lambda fitted, rows, _: fitted.risk(rows).mean(),
            params={"sample_weight": weights},
        )
    assert routed[0] > 1.3 * y.mean()


@pytest.mark.parametrize(
    ("arguments", "labels", "warning"),
    [
        ({"mitigation": "none"}, y, "demographic_parity = 0.05 is not met on the training rows"),
        ({}, np.arange(len(y)) % 9 == 0, "The decisions are constant"),
        ({"groups": {"sex": {"all": ["female", "male"]}}}, y, "undefined on the training rows"),
    ],
)
def test_a_model_that_is_not_what_was_asked_for_warns(fair, arguments, labels, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        model = clone(fair).set_params(**arguments).fit(X, labels)
    assert str(caught[0].message) in model.warnings_


@pytest.mark.filterwarnings("error")
def test_a_sound_fit_warns_of_nothing_even_beside_a_column_named_y(fair):
    rows = X.rename(columns={"skill": "Y"})
    assert FairClassifier(PARITY, "sex").fit(rows, y).score(rows, y) == fair.score(X, y)


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        ({"sensitive": "sx"}, {}, "no column 'sx'.*Did you mean 'sex'"),
        ({"sensitive": 5}, {}, "position 5, but X has 5 columns"),
        ({}, {"X": X.to_numpy()}, "X has no column names"),
        ({"sensitive": None}, {}, "needs groups to compare"),
        ({"fairness": {"parity": 0.1}}, {}, "no definition of fairness"),
        ({"positive": "yes"}, {}, r"`positive` is 'yes', but the labels are \[0, 1\]"),
        ({}, {"y": y.where(y.index > 1)}, "blank or NaN in 2 rows"),
        ({}, {"y": y.astype("string").where(y.index > 0)}, "blank or NaN in 1 row"),
        ({}, {"y": y.index % 21}, "21 classes, and a model takes at most 20"),
        ({"decision": {"share": 0.2}}, {"y": y.index % 3}, "`decision` cannot go with `classes`"),
        ({}, {"sample_weight": 1 - 2.0 * (y.index == 3)}, "is -1 at position 3"),
        ({}, {"sample_weight": np.where(y.index == 3, np.nan, 1)}, "is nan at position 3"),
        ({}, {"sample_weight": y}, "zero in every row of a class"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_model(fair, arguments, given, message):
    model = pickle.loads(pickle.dumps(fair)).set_params(**arguments)
    with pytest.raises(EvenhandError, match=message):
        model.fit(**{"X": X, "y": y} | given)
    with pytest.raises(NotFittedError):
        model.predict(NEW)
