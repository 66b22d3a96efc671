"""`monotone` and `interactions`: from the federation file to the plan and the encoding."""

import json
import tomllib

import polars as pl
import pytest

from evenhand.config import load_federation
from evenhand.config.plan import Plan
from evenhand.store.toml import settings_text
from tests.support import federation, people
from tests.tables.helpers import encoded, feature, refused

KEYS = {"monotone": {"Income ": "up", "skill": "down"}, "interactions": [["skill", "colour"]]}


def test_the_keys_reach_the_plan_and_survive_json_and_toml():
    settings = load_federation(federation(**KEYS))
    plan = settings.plan()
    assert (plan.monotone, plan.interactions) == (KEYS["monotone"], (("skill", "colour"),))
    assert Plan.model_validate(json.loads(plan.model_dump_json())) == plan
    written = {key: settings.to_json()[key] for key in KEYS}
    assert tomllib.loads(settings_text(written)) == KEYS


def test_a_plan_that_uses_neither_key_is_stored_as_earlier_releases_stored_it():
    released = {"method", "model", "seed", "track", "use_sensitive", "training"}
    assert set(Plan().model_dump()) == released
    assert Plan(interactions=0).model_dump()["interactions"] == 0


def test_aim_may_differ_by_site():
    settings = load_federation(federation(sites={"east": {"aim": "training-rows"}}))
    assert [settings.site(name).aim for name in ("east", "north")] == ["training-rows", "new-rows"]


@pytest.mark.parametrize(
    ("keys", "phrases"),
    [
        ({"aim": "new rows"}, ["Did you mean 'new-rows'?"]),
        ({"monotone": ["income"]}, ["must be a table", "For example: monotone = {"]),
        ({"monotone": {"income": 1}}, ["'monotone.income' cannot be '1'", "'up', 'down'"]),
        ({"monotone": {"income": "up", "INCOME": "down"}}, ["'INCOME' is listed twice"]),
        ({"monotone": {"Y": "up"}}, ["`monotone` names 'Y'", "it is the label"]),
        ({"monotone": {"sex": "up"}}, ["`use_sensitive` off"]),
        ({"monotone": {"skill": "up"}, "drop": "skill"}, ["it is under `drop`"]),
        ({"monotone": {"skill": "up"}, "categorical": "skill"}, ["under `categorical`"]),
        ({"monotone": {"skill": "up"}, "features": "income"}, ["not under `features`"]),
        ({"sites": {"east": {"monotone": {"skill": "up"}}}}, ["belongs at the top"]),
        ({"interactions": "Auto"}, ["Did you mean 'auto'?"]),
        ({"interactions": -1}, ["0 for none"]),
        ({"interactions": True}, ["0 for none"]),
        ({"interactions": ["skill", "colour"]}, ["'skill' is not a pair", '[["age", "job"]]']),
        ({"interactions": [["a", "b", "c"]]}, ["is not a pair"]),
        ({"interactions": [["skill", "SKILL"]]}, ["paired with itself"]),
        ({"interactions": [["a", "b"], ["B", "a"]]}, ["paired twice"]),
        ({"interactions": [["a", "b"]], "model": "mlp"}, ["only the model additive"]),
        ({"interactions": [["a", "b"]], "unit": "b"}, ["`interactions` names 'b'", "the `unit`"]),
    ],
)
def test_a_mistake_is_refused_before_any_row_is_read(keys, phrases):
    with refused(*phrases):
        load_federation(federation({"east": "east.csv"}, **keys))


@pytest.mark.parametrize("mitigation", ["thresholds", "fairrep"])
def test_a_monotone_column_cannot_define_groups_whose_scores_are_moved(mitigation):
    keys = {"use_sensitive": True, "monotone": {"income": "up"}}
    east = {"sensitive": "income", "groups": {"income": [50]}}
    load_federation(federation(**keys, sites={"east": east, "north": {"mitigation": mitigation}}))
    with refused("cannot hold for 'income'", mitigation):
        load_federation(federation(**keys, sites={"east": east | {"mitigation": mitigation}}))


@pytest.mark.parametrize("model", ["additive", "logistic"])
def test_the_encoding_gives_each_number_its_direction(model):
    encoding = encoded(
        people().with_columns(other=pl.col("skill")), monotone=KEYS["monotone"], model=model
    )
    signs = [feature(encoding, name).monotone for name in ("income", "skill", "other")]
    assert signs == [1, -1, 0]


@pytest.mark.parametrize(
    ("keys", "phrases"),
    [
        ({"monotone": {"incom": "up"}}, ["`monotone` names 'incom'", "Did you mean 'income'?"]),
        ({"monotone": {"colour": "up"}}, ["read as categories"]),
        ({"interactions": [["skill", "color"]]}, ["`interactions`", "Did you mean 'colour'?"]),
        ({"interactions": [["skill", "day"]]}, ["names 'day'", "left out as dates"]),
    ],
)
def test_a_column_that_cannot_serve_is_refused(keys, phrases):
    with refused(*phrases):
        encoded(people().with_columns(day=pl.lit("2024-01-31")), **keys)


def test_a_constant_column_only_gets_a_warning():
    encoding = encoded(people().with_columns(loans=3), monotone={"loans": "up"})
    assert (
        "`monotone` names 'loans' to no effect, since that column is constant." in encoding.warnings
    )


def test_the_coordinator_knows_which_categories_are_commonest():
    race = feature(encoded(people().with_columns(pl.col("race").replace("a", "z"))), "race")
    assert [race.categories[slot] for slot in race.commonest_first] == ["z", "b", "c"]
