"""`train --from`."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand.api.run import finished_run
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding.fingerprints import Role, SeenRows
from evenhand.encoding.widening import widened
from evenhand.models.carrying import Carrier
from evenhand.models.model import Model
from evenhand.runs.retraining import starting_point
from tests.support import SITES, cli, federation, people, refusal, write_federation

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"
LATER = {
    name: people(660, seed).with_columns(patient=pl.int_range(660) // 2)
    for seed, name in enumerate(SITES)
}
EARLIER = {name: table.head(600) for name, table in LATER.items()}
SHUFFLED = {name: table.sample(fraction=1, shuffle=True, seed=1) for name, table in LATER.items()}
NEW_PEOPLE = people(6_000, seed=99)


def settings(tables, **keys):
    return federation(tables, **{"drop": ["patient"]} | keys)


@pytest.fixture(scope="module")
def earlier():
    return evenhand.train(settings(EARLIER))


def split(keys, run=None, seed=0):
    """By role, the rows of the first site, each known by its two measurements."""
    loaded = load_federation(keys)
    holdings = prepare(loaded, seed)
    holdings = starting_point(loaded, loaded.plan(), holdings, run and finished_run(run)).holdings
    site, table = holdings.sites[0], holdings.features.select("income", "skill")
    parts = {"train": site.train, "test": site.test, "reserved": site.reserved}
    return {role: set(table[rows.source].rows()) if rows else set() for role, rows in parts.items()}


def changed(first, second):
    decisions = [[run.model(site).predict(NEW_PEOPLE) for site in SITES] for run in (first, second)]
    return np.not_equal(*decisions).mean()


def accuracy(run, rows):
    return np.mean([run.model(site).score(rows, rows["y"]) for site in SITES])


@pytest.mark.parametrize("keys", [{}, {"mitigation": "thresholds", "use_sensitive": True}])
def test_a_tenth_more_rows_change_few_decisions_at_no_cost(keys):
    earlier, afresh = (evenhand.train(settings(tables, **keys)) for tables in (EARLIER, LATER))
    retrained = evenhand.train(settings(LATER, **keys), from_run=earlier)

    assert 0 < changed(earlier, retrained) <= 0.015 < changed(earlier, afresh)
    assert accuracy(retrained, NEW_PEOPLE) > accuracy(afresh, NEW_PEOPLE) - 0.005
    for site in retrained.results["sites"].values():
        assert site["fairness"]["demographic_parity"]["train"] <= 0.05


def test_new_rows_that_follow_another_rule_are_learned():
    def turned(rows, seed):
        return people(rows, seed).with_columns(-pl.col("skill"))

    first = evenhand.train(settings(EARLIER, fairness={}))
    tables = {
        name: pl.concat([EARLIER[name].drop("patient"), turned(1_500, 10 + seed)])
        for seed, name in enumerate(SITES)
    }
    keys, now = federation(tables, fairness={}), turned(4_000, 98)
    retrained = evenhand.train(keys, from_run=first)
    assert accuracy(retrained, now) > accuracy(evenhand.train(keys), now) - 0.015
    assert accuracy(retrained, now) > accuracy(first, now) + 0.1


def test_a_site_that_changes_its_constraint_is_not_held_to_its_decisions(earlier):
    freed = evenhand.train(settings(LATER, fairness={}), from_run=earlier)
    assert changed(freed, evenhand.train(settings(LATER, fairness={}))) < 0.03
    assert changed(freed, earlier) > 0.1


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"unit": "patient", "drop": []},
        {"holdout": {"last": 0.2}},
        {"guarantee": 0.8, "fairness": {"demographic_parity": 0.3}},
    ],
)
@pytest.mark.parametrize("has_fingerprints", [True, False])
def test_no_row_that_was_trained_on_is_held_out_or_reserved(keys, has_fingerprints, tmp_path):
    evenhand.train(settings(EARLIER, method="local", **keys), tmp_path)
    if not has_fingerprints:
        (tmp_path / "rows.safetensors").unlink()
    before = split(settings(EARLIER, **keys))
    later = settings(SHUFFLED if has_fingerprints else LATER, **keys)
    after = split(later, tmp_path, seed=5)

    assert before["train"] <= after["train"]
    assert sum(map(len, after.values())) == 660 and after["test"]
    assert bool(after["reserved"]) == ("guarantee" in keys)
    if "holdout" not in keys:
        assert before["test"] <= after["test"] and len(after["test"]) < 150
        assert before["train"] & split(later, seed=5)["test"]


def test_a_person_who_was_trained_on_is_not_held_out_with_a_later_row():
    def visits(table):
        return table.with_columns(patient=pl.int_range(pl.len()) % 300)

    keys = {"unit": "patient", "drop": []}
    tables = [{name: visits(table) for name, table in each.items()} for each in (EARLIER, LATER)]
    run = evenhand.train(settings(tables[0], method="local", **keys))
    patient = {row[:2]: row[-1] for row in tables[1]["east"].rows()}
    trained = split(settings(tables[0], **keys))["train"]
    held_out = split(settings(tables[1], **keys), run, seed=5)["test"]
    assert held_out and not {patient[row] for row in trained} & {patient[row] for row in held_out}


def test_trained_rows_that_move_to_the_test_file_are_set_aside(earlier):
    east, trained = LATER["east"], split(settings(EARLIER))["train"]
    moved = settings(LATER | {"east": east[100:]}, sites={"east": {"test": east[:100]}})
    assert split(moved, earlier)["test"] == set(east[:100, :2].rows()) - trained


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2))), st.lists(st.integers(0, 6)))
def test_rows_that_are_alike_keep_their_roles_in_order(before, added):
    fingerprints, roles = (np.array([row[part] for row in before], int) for part in (0, 1))
    found = SeenRows(fingerprints, roles).roles_of(np.append(fingerprints, added))
    assert found.tolist() == [*roles, *[Role.NEW] * len(added)]


@pytest.mark.parametrize("keys", [{"interactions": [["skill", "colour"]]}, {"model": "mlp"}])
def test_new_columns_categories_and_ranges_are_taken_in_and_the_earlier_model_still_fits(keys):
    grown = people(900, 3).with_columns(
        pl.col("colour").replace("blue", "amber"), pl.col("skill") * 2, extra=pl.col("income") % 7
    )
    before, fresh = (
        finished_run(evenhand.train(federation({"a": table}, fairness={}, **keys)))
        for table in (people(), grown)
    )
    old = before.models.site_models["a"]
    encoding = widened(old.model.encoding, fresh.models.encoding, fresh.plan)
    carried = Carrier(old.model, Model(encoding, old.model.hidden)).carried(old)

    features = dict(zip(encoding.names, encoding.features, strict=True))
    assert {"amber", "blue"} < set(features["colour"].categories) and "extra" in features
    assert features["skill"].knots[-1] > 4
    expected = old.logits(old.model.encoding.transform(grown))
    assert carried.logits(encoding.transform(grown)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"positive": 0}, "another `positive`"),
        ({"model": "logistic"}, "another `model`"),
        ({"drop": ["patient", "skill"]}, "'east' no longer has 'skill'"),
        ({"sites": {"east": {"scale": {"income": 2}}}}, "'east' has changed its `scale`"),
    ],
)
def test_another_task_is_refused(earlier, keys, words):
    with pytest.raises(evenhand.EvenhandError, match=f"{words}.*without --from"):
        evenhand.train(settings(LATER, **keys), from_run=earlier)


def test_the_command_retrains_resumes_and_says_what_it_cannot_find(earlier, tmp_path):
    first, second = earlier.save(tmp_path / "first").path, tmp_path / "second"
    tables = SHUFFLED | {"east": SHUFFLED["east"][60:], "west": LATER["east"]}
    file = write_federation(tmp_path, tables, drop=["patient"])

    done = cli("train", file, "--out", second, "--from", first)
    assert done.returncode == 0 and "cannot be found" in done.stdout + done.stderr
    assert evenhand.load(second).sites == (*SITES, "west")
    assert cli("train", file, "--out", second, "--from", first, "--resume").returncode == 0
    assert "--from has changed" in refusal("train", file, "--out", second, "--resume")
    (first / "rows.safetensors").unlink()
    assert "below the earlier ones" in refusal(
        "train", file, "--out", tmp_path / "x", "--from", first
    )


@pytest.mark.parametrize("name", ["additive", "guarantee"])
def test_a_released_run_can_be_retrained_from(name, tmp_path):
    tables = shutil.copytree(RELEASED / "tables", tmp_path / "tables")
    with (tables / "north.csv").open("a") as file:
        file.writelines((tables / "east.csv").read_text().splitlines(keepends=True)[1:51])
    old = evenhand.load(RELEASED / "runs" / name)
    new = evenhand.train(tables / f"{name}.toml", from_run=old, seed=3)

    before, after = (run.results["sites"]["north"]["rows"] for run in (old, new))
    assert all(after[role] >= rows for role, rows in before.items())
    assert sum(after.values()) > sum(before.values())
    assert not any("cannot be found" in text for text in new.results["sites"]["north"]["warnings"])
