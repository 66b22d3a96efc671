"""Deployed sites whose tables and settings differ, and a deployed retraining."""

import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.operator import Operator
from evenhand.deploy.study_terms import terms_of
from tests.deploy.harness import SITES, Wired, edit, federation_file
from tests.support import people

TABLES = {name: people(400, seed) for seed, name in enumerate(SITES)}


def own_run(wired, site, run="run-1"):
    return evenhand.load(wired.site_kits[site].runs / run)


def columns(wired, site, run="run-1"):
    return set(own_run(wired, site, run).model().feature_names_in_)


def warnings(wired, site):
    return " ".join(own_run(wired, site).results["sites"][site]["warnings"])


def add_key(kit, line):
    edit(kit.federation_file, 'label = "y"', f'label = "y"\n{line}')


def operators_terms(wired):
    return terms_of(load_federation(wired.operator_kit.federation_file, needs_data=False))


def assert_same_scores(wired, simulated, run):
    for site in SITES:
        rows = people(200, seed=9)
        deployed = own_run(wired, site, run).model().decision_function(rows)
        assert deployed == pytest.approx(simulated.model(site).decision_function(rows), abs=1e-3)


def test_faulty_sites_are_told_and_retrained_as_in_a_simulation(tmp_path):
    tables = {name: people(440, seed) for seed, name in enumerate(SITES)}
    tables["east"] = tables["east"].drop("colour")
    tables["north"] = tables["north"].with_columns(y=1 - pl.col("y"))
    tables["west"] = tables["west"].with_columns(pl.col("income") * 100)
    wired = Wired(tmp_path, tables={name: table.head(400) for name, table in tables.items()})
    assert wired.train()["state"] == "finished"
    first = evenhand.train(wired.file)

    assert_same_scores(wired, first, "run-1")
    assert "lacks 'colour'" in warnings(wired, "east")
    assert "reversed" in warnings(wired, "north")
    assert "'income' seems to be in other units" in warnings(wired, "west")
    assert "seems to be" not in warnings(wired, "south")

    federation_file(tmp_path / "data", tables=tables)
    assert wired.train(from_run="run-1")["state"] == "finished"
    assert_same_scores(wired, evenhand.train(wired.file, from_run=first), "run-2")
    with pytest.raises(AssertionError, match="There is no run 'run-9'"):
        wired.train(from_run="run-9")


def test_each_drop_reaches_as_far_as_it_should_and_no_site_shows_a_column_alone(tmp_path):
    own = TABLES["south"].with_columns(wealth=pl.col("skill") ** 2)
    wired = Wired(tmp_path, tables=TABLES | {"south": own})
    add_key(wired.site_kits["east"], 'drop = ["skill"]\nmodel = "logistic"')
    edit(wired.site_kits["west"].federation_file, '["sex"]', '["sex", "race"]')
    add_key(wired.operator_kit, 'drop = ["colour", "postcode"]')
    report = wired.train(terms=operators_terms(wired))

    assert columns(wired, "east") == {"income"}
    assert columns(wired, "north") == columns(wired, "south") == {"income", "skill"}
    assert "the operator's `model`" in warnings(wired, "east")
    sensitive, alone, unknown = report["warnings"]
    assert "'race'" in sensitive and sensitive in own_run(wired, "north").results["warnings"]
    assert "only one site has it" in alone and "'wealth'" in alone
    assert "'postcode', which no site has" in unknown
    assert "Did you mean 'colour'?" in wired.train(terms={"drop": ["color"]})["error"]


def test_a_site_with_the_opposite_positive_is_refused_with_or_without_the_operators(tmp_path):
    wired = Wired(tmp_path, positive=1)
    edit(wired.site_kits["north"].federation_file, "positive = [1]", "positive = 0")

    error = wired.train(terms=operators_terms(wired), wait=0.2)["error"]
    assert "'north'" in error and "another `positive`" in error
    assert "positive at site 'east', but negative at 'north'" in wired.train()["error"]


def test_kits_carry_the_dictionary_and_a_site_is_held_to_it_by_its_settings_alone(tmp_path):
    wired = Wired(tmp_path, dictionary={"income": {"range": [0, 200], "measured_in": "pounds"}})
    terms = operators_terms(wired)
    assert terms["dictionary"]["income"]["range"] == [0, 200]
    edit(wired.site_kits["west"].federation_file, "pounds", "euros")
    error = wired.train(terms=terms, wait=0.2)["error"]
    assert "'west'" in error and "dictionary" in error and "'east'" not in error

    # Every row is within this range, and the answer must not show that.
    narrower = {"dictionary": {"income": {"range": [0, 199]}}}
    error = wired.train(terms=narrower, wait=0.2)["error"]
    assert all(f"'{site}'" in error for site in SITES)


def test_a_key_that_the_operator_cannot_apply_is_refused(tmp_path):
    federation = load_federation(federation_file(tmp_path))
    _, kit, *_ = provision(federation, tmp_path / "kits", "127.0.0.1", 1)
    add_key(kit, "holdout = 0.5")
    with pytest.raises(evenhand.EvenhandError, match="`holdout` would have no effect"):
        Operator(kit).train()
