"""One person moves no sum by more than the noise is sized for, whatever the coordinator asks."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import simulate
from evenhand.privacy.accountant import NoisyRequest
from evenhand.privacy.noise import PERSON
from evenhand.private_fit.columns import SharedColumns, group_tag
from evenhand.private_fit.messages import AskNoisyLevels
from evenhand.private_fit.sums import BoundedSums
from evenhand.protocol.messages import Message
from tests.support import federation, people

HEAVY, ROWS = 25, 1500


def table(seed):
    """Its first people are odd: one has many rows, and others have wild, blank or stray cells."""
    rows = people(ROWS, seed).with_row_index("person")
    at = pl.int_range(pl.len())
    return rows.with_columns(
        person=pl.when(at < HEAVY).then(0).otherwise("person"),
        y=pl.when(at < HEAVY).then(1).otherwise("y"),
        income=pl.when(at == HEAVY).then(1e300).when(at != HEAVY + 1).then("income"),
        skill=pl.when(at == HEAVY + 2).then(pl.lit("high")).otherwise(pl.col("skill").cast(str)),
        colour=pl.when(at == HEAVY + 3).then(pl.lit("mauve")).otherwise("colour"),
    )


@pytest.fixture(
    scope="module",
    params=[
        {"drop": ["person"], "federation_fairness": {"demographic_parity": 0.05}},
        {
            "unit": "person",
            "model": "logistic",
            "sensitive": ["sex", "race"],
            "intersect": False,
            "federation_fairness": {"equalized_odds": 0.1, "accuracy_parity": 0.1},
        },
    ],
    ids=["rows", "units"],
)
def case(request):
    """The rows, and every request of a real run."""
    tables = {name: table(seed) for seed, name in enumerate("abc")}
    tests = {name: {"test": rows[-50:]} for name, rows in tables.items()}
    tables = {name: rows[:-50] for name, rows in tables.items()}
    keys = {"privacy": {"epsilon": 20.0}, "training": {"rounds": 10}} | request.param
    loaded = load_federation(federation(tables, sites=tests, **keys))
    holdings, asked, exact = prepare(loaded, 0), [], BoundedSums.exact
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BoundedSums, "exact", lambda s, r: asked.append(r) or exact(s, r))
        simulate(loaded.plan(), holdings, baselines=False)
    return holdings, asked, BoundedSums(holdings)


def without(holdings, row):
    first, *others = holdings.sites
    rows = first.train
    person = np.arange(len(rows)) if rows.unit is None else rows.unit
    return replace(
        holdings, sites=(replace(first, train=rows.take(person != person[row])), *others)
    )


def moved(case, request, row):
    holdings, _, everyone = case
    change = everyone.exact(request) - BoundedSums(without(holdings, row)).exact(request)
    return np.linalg.norm(change) / PERSON


def test_every_kind_of_request_is_tried(case):
    kinds = [kind for kind in Message.types.values() if issubclass(kind, NoisyRequest)]
    concrete = {kind for kind in kinds if not kind.__subclasses__()}
    assert {*map(type, case[1])} == concrete


def test_a_real_runs_sums_move_by_at_most_one_person_and_use_that_room(case):
    by_kind = {}
    for request in case[1]:
        lengths = [moved(case, request, row) for row in (0, *range(HEAVY, HEAVY + 5))]
        by_kind.setdefault(type(request), []).extend(lengths)
    for lengths in by_kind.values():
        assert 0.1 < max(lengths) <= 1


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1.0, 1e3, 1e12, 1e60]))
def test_no_request_can_make_a_person_count_for_more(case, seed, scale):
    random = np.random.default_rng(seed)
    kinds = sorted({type(request).__name__ for request in case[1]})
    kind = random.choice(kinds)
    request = [request for request in case[1] if type(request).__name__ == kind][-1]
    made_up = {
        name: random.normal(size=array.shape) * scale
        for name, array in request.arrays().items()
        if array.dtype.kind == "f" and random.random() < 0.7
    }
    row = random.choice([0, *range(HEAVY, HEAVY + 8)])
    assert moved(case, replace(request, **made_up), row) <= 1


@pytest.mark.parametrize("rows_of_person", [1, 4])
def test_the_worst_person_for_a_sites_level_uses_all_of_its_bound(case, rows_of_person):
    """The site's only hit, and the only one of a group, raises the level of everyone else."""
    asked = next(request for request in case[1] if isinstance(request, AskNoisyLevels))
    is_person = pl.int_range(pl.len()) < rows_of_person
    rows = people(400).with_columns(
        sex=pl.when(is_person).then(pl.lit("female")).otherwise(pl.lit("male")),
        income=pl.when(is_person).then(70.0).otherwise(30.0),
        person=pl.when(is_person).then(0).otherwise(pl.int_range(pl.len())),
    )
    held_out = {"a": {"test": rows[-20:]}}
    settings = federation({"a": rows[:-20]}, sites=held_out, unit="person")
    holdings = prepare(load_federation(settings), 0)
    encoding = SharedColumns.from_json(asked.columns).encoding
    income = next(feature for feature in encoding.features if feature.name == "income")
    weights = np.zeros_like(asked.weights)
    weights[income.start : income.start + income.slots - 1] = np.linspace(1, -1, income.slots - 1)[
        ::-1
    ]
    request = replace(
        asked,
        weights=weights,
        groupings=[[group_tag("sex", "female"), group_tag("sex", "male")]],
        definitions=["demographic_parity"],
    )
    assert 0.98 < moved((holdings, [], BoundedSums(holdings)), request, 0) <= 1


def test_a_stray_word_among_coded_groups_moves_nobody_else(case):
    codes = pl.Series(np.resize(["1", "2", "NA"], 300))
    sums = []
    for sexes in (codes, codes.clone().scatter(299, "other")):
        rows = people(300).with_columns(sex=sexes)
        settings = federation(
            {"a": rows}, sites={"a": {"test": people(20, 1)[:0].vstack(rows[:2])}}
        )
        holdings = prepare(load_federation(settings), 0)
        sums.append(BoundedSums(holdings).exact(case[1][0]))
    # The last row has changed, which is one taken out and one put in.
    assert np.linalg.norm(sums[0] - sums[1]) <= 2 * PERSON
