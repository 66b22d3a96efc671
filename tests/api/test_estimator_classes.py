"""`FairClassifier` with three or more labels, and with a bound over all its sites."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from evenhand import FairClassifier
from tests.support import GRADES, graded_people

TABLE, NEW = graded_people(500), graded_people(1000, seed=9)
X, y = TABLE.drop("y"), TABLE["y"].to_numpy()


@pytest.fixture(scope="module")
def graded():
    return FairClassifier(sensitive="sex").fit(X, y)


def test_three_labels_are_three_classes_and_fit_as_well_as_the_true_form(graded):
    def true_terms(table):
        return table.select(pl.col("income") / 10, "skill", pl.col("colour") == "red").to_numpy()

    peer = LogisticRegression(max_iter=500).fit(true_terms(X), y)
    assert graded.classes_.tolist() == peer.classes_.tolist() == sorted(GRADES)
    chances = graded.predict_proba(NEW)
    assert (
        log_loss(NEW["y"], chances) < log_loss(NEW["y"], peer.predict_proba(true_terms(NEW))) + 0.04
    )
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(graded.risk(NEW), chances, atol=1e-3)
    assert_array_equal(graded.classes_[chances.argmax(axis=1)], graded.predict(NEW))
    assert_array_equal(graded.predict_proba(NEW.head(1)), chances[:1])
    assert graded.decision_function(NEW.clear()).shape == (0, 3)


@pytest.mark.parametrize("labels", [("", "NA", "na"), (-1.0, 2.0, 10.0)], ids=str)
def test_classes_come_back_as_they_were_given(graded, labels):
    labels, places = np.array(labels), graded.classes_.searchsorted
    model = FairClassifier(sensitive="sex").fit(X, labels[places(y)])
    assert model.predict(NEW).dtype == labels.dtype
    assert_array_equal(model.predict(NEW), labels[places(graded.predict(NEW))])


def test_positive_sets_one_label_against_the_rest():
    commonest = TABLE.filter(pl.col("y") != "merit")["y"].mode().item()
    with pytest.warns(UserWarning, match=f"are one class, which `predict` writes as '{commonest}'"):
        model = FairClassifier(positive="merit").fit(X, y)
    binary = FairClassifier().fit(X, y == "merit")
    assert model.classes_.tolist() == sorted(["merit", commonest])
    assert_array_equal(model.predict(NEW), np.where(binary.predict(NEW), "merit", commonest))
    assert_array_equal(model.risk(NEW), binary.risk(NEW))
