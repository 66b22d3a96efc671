"""`unlabelled` rows: how they are read and split, and how some of them steer."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics

import evenhand
from evenhand.api.run import finished_run
from evenhand.config import load_federation
from evenhand.dataset.holdings import united
from evenhand.dataset.prepare import prepare
from evenhand.dataset.unlabelled import REPEATED
from evenhand.errors import EvenhandError
from evenhand.runs.retraining import starting_point
from tests.engine.harness import decide, inputs, judged, train, weights
from tests.engine.test_constraint_comes_last import transcript
from tests.support import federation, people

LABELLED = people(400, seed=0)
APPLICANTS = people(9_000, seed=10).drop("y")


def keys_with(unlabelled=APPLICANTS, data=LABELLED, **keys):
    return {"tables": {"east": data}, "sites": {"east": {"unlabelled": unlabelled}}} | keys


def site_of(*tables, **keys):
    return inputs(**keys_with(*tables, **keys))[1].sites[0]


def parity_gap(trained, site, rows):
    design = trained.design_of(site).take(rows.source)
    decided = site.model.logits(design, rows.joint.codes) > site.model.threshold
    by_sex = {"sensitive_features": rows.joint.codes, "sample_weight": rows.weight}
    return metrics.demographic_parity_difference(decided, decided, **by_sex)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"mitigation": "thresholds", "use_sensitive": True},
        {"decision": {"share": 0.3}},
        {"guarantee": 0.9},
        {"privacy": {"epsilon": 4}},
    ],
    ids=str,
)
def test_the_steering_rows_set_the_gap_where_the_applicants_differ(keys):
    """Among the applicants the women earn even less, so labelled rows alone would mislead."""
    poorer = APPLICANTS.with_columns(pl.col("income") - 4 * (pl.col("sex") == "female"))
    poorer = poorer.with_columns(pl.col("skill") + 0.3 * (pl.col("sex") == "male"))
    trained = train(**keys_with(poorer, **keys))
    (site,) = trained.sites
    unlabelled = site.data.unlabelled
    assert (len(unlabelled.steering), len(unlabelled.judging)) == (3_000, 6_000)
    assert parity_gap(trained, site, united(site.data.train, unlabelled.steering)) <= 0.05
    assert parity_gap(trained, site, unlabelled.judging) < 0.06
    assert len(site.data.train) == 320  # A guarantee needs none of them.


def test_a_constraint_that_needs_labels_holds_on_the_labelled_rows():
    fairness = {"demographic_parity": 0.25, "equal_opportunity": 0.02}
    for keys in ({}, {"mitigation": "thresholds", "use_sensitive": True}):
        trained = train(**keys_with(fairness=fairness, **keys))
        assert metrics.equal_opportunity_difference(**judged(trained)) <= 0.02
        (site,) = trained.sites
        assert (
            parity_gap(trained, site, united(site.data.train, site.data.unlabelled.steering)) < 0.25
        )
        assert (decide(trained, site, site.data.train) == site.data.train.label).mean() > 0.7


def test_no_judging_row_and_no_label_among_the_applicants_shapes_the_model():
    first = train(**keys_with())
    judges = np.isin(np.arange(9_000) + 400, first.sites[0].data.unlabelled.judging.source)
    others = people(9_000, seed=11).with_columns(y=pl.lit("pending"))
    same_steering = pl.select(
        pl.when(pl.Series(judges)).then(others[name]).otherwise(APPLICANTS[name]).alias(name)
        for name in APPLICANTS.columns
    ).with_columns(others["y"])
    np.testing.assert_array_equal(weights(first), weights(train(**keys_with(same_steering))))
    assert not np.array_equal(weights(first), weights(train(**keys_with(others))))


def test_no_message_depends_on_them():
    with_them, without = (transcript("fhn", **own)[0] for own in ({"unlabelled": APPLICANTS}, {}))
    assert with_them == without


def test_they_do_not_change_which_labelled_rows_are_held_out():
    np.testing.assert_array_equal(site_of().test.source, site_of(None).test.source)


def test_a_list_of_all_applicants_loses_those_with_an_outcome():
    everyone = pl.concat([APPLICANTS, LABELLED.drop("y")]).sample(fraction=1, shuffle=True, seed=0)
    site = site_of(everyone)
    assert site.set_aside == {REPEATED: 400}
    assert len(site.unlabelled.steering) + len(site.unlabelled.judging) == 9_000


def test_people_who_are_alike_by_chance_all_stay():
    few = ["colour", "race", "sex"]
    assert not site_of(APPLICANTS.select(few), LABELLED.select(*few, "y")).set_aside


def test_one_file_may_hold_both_kinds_of_row(tmp_path):
    path = tmp_path / "all.csv"
    pl.concat([LABELLED, APPLICANTS], how="diagonal").drop("income", "skill").write_csv(path)
    site = site_of(path, path)
    assert site.set_aside == {"no label": 9_000, REPEATED: 400}


def test_a_person_stays_on_one_side():
    person = pl.int_range(pl.len()) % 1_000
    site = site_of(*(t.with_columns(person=person) for t in (APPLICANTS, LABELLED)), unit="person")
    seen = {*site.train.unit, *site.unlabelled.steering.unit}
    assert seen.isdisjoint({*site.test.unit, *site.unlabelled.judging.unit})


def test_they_are_mapped_and_excluded_as_other_rows_are_and_need_no_weight():
    rules = {"exclude": {"colour": ["red"], "y": ["?"], "note": [""]}, "weight": "w"}
    labelled = LABELLED.with_columns(note=pl.lit("seen"), w=1 + pl.col("y"))
    site = site_of(APPLICANTS, labelled, features=["income", "skill"], **rules)
    rows = united(site.unlabelled.steering, site.unlabelled.judging)
    assert len(rows) == (APPLICANTS["colour"] != "red").sum() and (rows.weight == 1).all()


def test_a_shared_table_gives_each_site_its_own():
    site = pl.Series("site", ["a", "b"]).gather(np.arange(9_000) % 2)
    keys = federation({}) | {"site_column": "site", "data": LABELLED.with_columns(site[:400])}
    keys["unlabelled"] = APPLICANTS.with_columns(site).filter(pl.col("site") == "b")
    first, second = prepare(load_federation(keys), 0).sites
    assert first.unlabelled is None and len(second.unlabelled.judging) == 3_000


def test_where_they_cannot_help_the_site_is_told():
    site = site_of(fairness={"equalized_odds": 0.1})
    assert site.unlabelled is None and "`unlabelled` is not used" in site.warnings[0]
    (trained,) = train(**keys_with(mitigation="none")).sites
    assert "only judge" in trained.warnings[0]


@pytest.mark.parametrize("column", ["sex", "income"])
def test_they_need_the_groups_and_the_features(column):
    with pytest.raises(EvenhandError, match=f"`unlabelled` frame.*{column}"):
        site_of(APPLICANTS.drop(column))


def test_in_a_retraining_no_row_that_steered_can_judge():
    def split(keys, run=None):
        loaded = load_federation(federation(**keys))
        start = starting_point(loaded, loaded.plan(), prepare(loaded, 0), run)
        (site,), table = start.holdings.sites, start.holdings.features.select("income", "skill")
        parts = site.unlabelled.steering, site.unlabelled.judging, site.test
        return [set(table[rows.source].rows()) for rows in parts]

    steered, judged_before, _ = split(keys_with())
    run = finished_run(evenhand.train(federation(**keys_with())))
    with_outcomes = pl.concat([LABELLED, people(9_000, seed=10).head(1_000)])
    later = APPLICANTS.tail(8_000).reverse()
    steering, judging, held_out = split(keys_with(later, with_outcomes), run)
    only_steered = steered - judged_before  # A few pairs of measurements occur twice.
    assert only_steered.isdisjoint(judging | held_out)
    assert steering <= steered and len(held_out) > 150
