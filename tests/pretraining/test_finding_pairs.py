"""Pairs of columns are found where the label needs them, and nowhere else."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from tests.engine.harness import accuracy, train


def table(seed, logit, rows=1_000):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=rows).round(3) for name in "abcd"}
    columns |= {name: random.choice(["on", "off"], rows) for name in "pq"}
    columns |= {"many": random.choice(list("ghijklmn"), rows)}
    label = random.random(rows) < expit(logit(columns))
    return pl.DataFrame(columns).with_columns(y=label, sex=random.choice(["f", "m"], rows))


def trained_on(logit, first_seed=100, **keys):
    tables = {f"s{at}": table(first_seed + at, logit) for at in range(3)}
    return train(tables, fairness={}, **keys)


def pairs_of(trained):
    return {frozenset(term.features) for term in trained.encoding.extra_terms}


def exclusive_or(first, second):
    def is_on(values):
        return values == "on" if values.dtype.kind == "U" else values > 0

    return lambda x: np.where(is_on(x[first]) ^ is_on(x[second]), 4, -4)


@pytest.mark.parametrize("method", ["fhn", "fedavg-finish"])
@pytest.mark.parametrize("columns", ["pq", "ab", "aq"])
def test_an_exclusive_or_is_learned_as_one_pair(columns, method):
    trained = trained_on(exclusive_or(*columns), method=method)
    assert pairs_of(trained) == {frozenset(columns)}
    assert accuracy(trained) > 0.85


@pytest.mark.parametrize("first_seed", [100, 110, 120])
@pytest.mark.parametrize(
    "logit",
    [lambda x: 0 * x["a"], lambda x: 2 * x["a"] - x["b"] ** 2 + (x["p"] == "on")],
    ids=["noise", "a sum of single terms"],
)
def test_labels_that_need_no_pair_get_none(logit, first_seed):
    assert pairs_of(trained_on(logit, first_seed)) == set()


def test_interactions_says_how_many_pairs_or_which():
    def logit(x):
        return exclusive_or("p", "q")(x) / 2 + exclusive_or("a", "b")(x) / 4

    assert pairs_of(trained_on(logit)) == {frozenset("pq"), frozenset("ab")}
    assert pairs_of(trained_on(logit, interactions=1)) == {frozenset("pq")}
    assert pairs_of(trained_on(logit, interactions=0)) == set()
    assert pairs_of(trained_on(logit, interactions=[["c", "d"]])) == {frozenset("cd")}
