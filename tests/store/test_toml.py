"""What Evenhand writes as TOML, the standard library reads back unchanged."""

import tomllib

from hypothesis import given
from hypothesis import strategies as st

from evenhand.drafting.template import federation_text
from evenhand.store.toml import settings_text, site_text

TEXT = st.text("a .\"'\\\n\r\t\x00\x1b\x7f\u2028é😀[]{}=#,", max_size=6) | st.text(max_size=4)
SCALARS = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    SCALARS | st.lists(SCALARS, max_size=3),
    lambda values: st.dictionaries(TEXT, values, max_size=3),
    max_leaves=5,
)
SETTINGS = st.dictionaries(TEXT, VALUES, max_size=3)


@given(SETTINGS.filter(lambda top: "sites" not in top), TEXT, SETTINGS)
def test_any_settings_survive_at_the_top_and_in_a_site_s_table(top, site, table):
    text = settings_text(top) + site_text(site, table)
    assert tomllib.loads(text) == top | {"sites": {site: table}}


@given(VALUES, VALUES, TEXT)
def test_a_draft_s_suggestion_is_inert_until_its_comment_mark_is_removed(value, suggestion, note):
    text = federation_text({"label": value}, [note], {"sheet": suggestion})
    assert tomllib.loads(text) == {"label": value}
    switched_on = text.replace("table.\n# sheet = ", "table.\nsheet = ")
    assert tomllib.loads(switched_on) == {"label": value, "sheet": suggestion}


def test_each_setting_is_one_line_and_none_is_left_out():
    settings = {"groups": {"age": [25, 60], "race": {"a": None}}, "unit": None, "label": "y"}
    assert settings_text(settings) == 'groups = { age = [25, 60], race = {} }\nlabel = "y"\n'


def test_a_draft_explains_each_key_above_it():
    text = federation_text({"label": "y", "sites": {"a b": {"data": "a.csv"}}}, ["Look."], {})
    assert '# Note: Look.\n\n# The column to predict.\nlabel = "y"\n\n' in text
    assert "# Columns that are not features.\n# drop = []\n\n" in text
    assert text.endswith('"applicants.csv".\n\n[sites."a b"]\ndata = "a.csv"\n')
