"""The key `classes`: what it reads, and what cannot go with it."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from tests.support import GRADES, graded_federation, graded_people, refusal, write_federation
from tests.tables.helpers import refused

TABLE = graded_people(300)


def holdings_of(*tables, **keys):
    settings = graded_federation(dict(zip("ab", tables, strict=False)), **keys)
    return prepare(load_federation(settings), 0)


def labels_by_row(holdings):
    (site,) = holdings.sites
    order = np.argsort(np.concatenate([site.train.source, site.test.source]))
    return np.concatenate([site.train.label, site.test.label])[order]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"method": "fairfed"}, "the method fairfed"),
        ({"method": "fhn-paper"}, "the method fhn-paper"),
        ({"model": "mlp"}, "the model mlp"),
        ({"monotone": {"income": "up"}}, "`monotone`"),
        ({"privacy": {"epsilon": 1.0}}, "`[privacy] epsilon`"),
        ({"federation_fairness": {"demographic_parity": 0.1}}, "`federation_fairness`"),
        ({"track": "accuracy_parity"}, "accuracy_parity"),
        ({"fairness": {"predictive_equality": 0.1}}, "predictive_equality"),
        ({"sites": {"a": {"fairness": {"accuracy_parity": 0.1}}}}, "accuracy_parity"),
        ({"mitigation": "thresholds"}, "the mitigation thresholds"),
        ({"decision": {"share": 0.2}}, "`decision`"),
        ({"guarantee": 0.95}, "`guarantee`"),
        ({"sites": {"a": {"unlabelled": TABLE.drop("y")}}}, "`unlabelled`"),
    ],
)
def test_what_is_written_for_two_classes_is_refused_with_the_reason(keys, named):
    with refused(f"{named} cannot go with `classes`, since"):
        evenhand.train(graded_federation({"a": TABLE}, **keys))


def test_a_refusal_names_the_file(tmp_path):
    file = write_federation(tmp_path, {"a": TABLE}, classes=GRADES, model="mlp")
    assert f"{file}: the model mlp cannot" in refusal("train", file, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"classes": GRADES[:2]}, "For two, use `positive`"),
        ({"classes": list(range(21))}, "at most 20"),
        ({"classes": [*GRADES, "FAIL"]}, "FAIL"),
        ({"classes": [*GRADES, ""]}, "classes"),
        ({"classes": ["fail", "pass", "honours"]}, "'merit', which `classes` does not list"),
        ({"positive": "merit"}, "in place of `positive`"),
        ({"favourable": "merrit"}, "'merit'"),
    ],
)
def test_a_mistake_in_the_list_is_named(keys, phrase):
    with refused(phrase):
        holdings_of(TABLE, **keys)


def test_labels_as_people_write_them_give_the_same_classes():
    expected = [GRADES.index(grade) for grade in TABLE["y"]]
    shouted = TABLE.with_columns(" " + pl.col("y").str.to_uppercase())
    numbered = TABLE.with_columns(y=np.array(expected, float) + 1)
    assert labels_by_row(holdings_of(TABLE)).tolist() == expected
    assert labels_by_row(holdings_of(shouted)).tolist() == expected
    assert labels_by_row(holdings_of(numbered, classes=[1, 2, 3])).tolist() == expected


def test_a_site_may_lack_a_class_and_a_federation_is_warned_of_one_that_all_lack():
    without = TABLE.filter(pl.col("y") != "merit")
    assert not any("class" in text for text in holdings_of(without, TABLE).warnings)
    assert "No row has the class 'merit'" in " ".join(holdings_of(without).warnings)
    with refused("holds only 'pass'"):
        holdings_of(TABLE.filter(pl.col("y") == "pass"))


def test_the_studies_that_judge_one_score_are_refused(tmp_path):
    settings = graded_federation()
    for study in (evenhand.validate, evenhand.frontier):
        with refused("`classes`"):
            study(settings)
