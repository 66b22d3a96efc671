"""Reasons that can be sent: their words, their sizes against brute force, and ONNX's."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import onnx
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import evenhand
from evenhand.config import SiteSettings
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.design import Design
from evenhand.serving.onnx.export import onnx_bytes
from evenhand.serving.predictor import Predictor
from evenhand.serving.reasons import SiteReasons
from tests.runs.made_models import FEATURES, decide, made_model, made_rows
from tests.support import cli, federation, onnx_session, people, refusal

WORDS = {
    "debt": {"title": "Debt", "reason": "Means are too small"},
    "income": {"reason": " means are  too small"},
    "job": {"title": "Occupation", "reason": " "},
}
BY_GROUP = {"sensitive": ["sex"], "known_groups": ["female", "male"]}
COLUMNS = ["colour", "income", "late", "race", "skill"]


def borrowers(rows, seed):
    """`late` matters only where `colour` is red, which is also where it is commonest."""
    table, rng = people(rows, seed), np.random.default_rng([seed, 1])
    is_red = (table["colour"] == "red").to_numpy()
    late = rng.binomial(3, np.where(is_red, 0.4, 0.15))
    return table.with_columns(late=late, y=table["y"] * ~(is_red & (late > 0)))


@pytest.fixture(scope="module")
def run():
    tables = {
        "east": borrowers(1000, 0),
        "west": borrowers(400, 1).drop("race").rename({"late": "arrears"}),
    }
    keys = {
        "holdout": {"last": 0.2},
        "interactions": [["colour", "late"], ["colour", "race"], ["income", "late"]],
        "dictionary": {
            "late": {"reason": "Past conduct"},
            "race": {"reason": "Past conduct"},
            "skill": {"title": "Skill"},
            "colour": {},
            "income": {},
        },
    }
    sites = {"west": {"rename": {"arrears": "late"}}}
    return evenhand.train(federation(tables, sites=sites, **keys))


def given(decided, part):
    return decided.select(f"^{part}_.*$")


def shapley_values(model, row, background):
    """By every order in which the row's cells could replace those of the background rows."""
    worth, values = {}, dict.fromkeys(COLUMNS, 0.0)
    entries = [feature.entries for feature in model.encoding.features]

    def mean_logit(known):
        if known not in worth:
            is_known = np.repeat([name in known for name in COLUMNS], entries)
            mixed = (np.where(is_known, *each) for each in zip(row, background, strict=True))
            worth[known] = model.fitted.logits(Design(*mixed)).mean()
        return worth[known]

    orders = list(permutations(COLUMNS))
    for order in orders:
        for at, name in enumerate(order):
            gain = mean_logit(frozenset(order[: at + 1])) - mean_logit(frozenset(order[:at]))
            values[name] += gain / len(orders)
    return list(values.values())


def test_effects_are_shapley_values_and_add_up_to_the_logit(run):
    model = replace(run.model("east").site_model, dictionary={})
    training, design = map(model.encoding.transform, (borrowers(1000, 0)[:800], borrowers(8, 2)))
    site = SiteReasons(model)
    effects = site.effects(design, None)
    mean = model.fitted.logits(training).mean()
    assert_allclose(effects.sum(axis=1), model.fitted.logits(design) - mean, atol=1e-9)

    assert [reason.words for reason in site.reasons] == [*COLUMNS, "(group)"]
    expected = np.array([shapley_values(model, row, training) for row in zip(*design, strict=True)])
    # The run keeps exact counts of categories, and so of these two, but coarse ones of numbers.
    exact = [COLUMNS.index("race"), COLUMNS.index("skill")]
    assert_allclose(effects[:, exact], expected[:, exact], atol=1e-6)
    assert_allclose(effects[:, :-1], expected, atol=0.01)

    halved = SiteReasons(replace(model, reference=None)).effects(design, None)
    assert_allclose(halved.sum(axis=1), effects.sum(axis=1))
    assert np.abs(halved[:, :-1] - expected).max() > 0.1


def test_a_site_that_lacks_and_renames_columns_gives_the_agreed_words(run):
    rows = borrowers(100, 2)
    east = evenhand.predict(run, rows, site="east", reasons=5, on_warning=print)
    own = rows.drop("race").rename({"late": "arrears"})
    west = evenhand.predict(run, own, site="west", reasons=5, on_warning=print)
    for decided in (east, west):
        words = set(given(decided, "reason").to_numpy().ravel())
        assert words == {"Past conduct", "Skill", "colour", "income", None}
    both = "late: " + rows["late"].cast(str) + "; race: " + rows["race"]
    for decided, values in ((east, both), (west, rows["late"].cast(str))):
        is_first = decided["reason_1"].eq_missing("Past conduct")
        assert is_first.any() and decided["value_1"].filter(is_first).equals(
            values.filter(is_first)
        )


def test_columns_with_the_same_words_are_added_up_before_they_are_ranked():
    model, rows = made_model(dictionary=WORDS, **BY_GROUP), made_rows()
    groups = model.groups(GroupFinder(rows))
    apart = SiteReasons(replace(model, dictionary={})).effects(
        model.encoding.transform(rows), groups
    )
    decided, _ = decide(model, rows, reasons=9)
    for by_column, row in zip(apart, decided.to_dicts(), strict=True):
        effects = dict(zip([*FEATURES, "(group)"], by_column, strict=True))
        effects["Means are too small"] = effects.pop("debt") + effects.pop("income")
        effects["Occupation"] = effects.pop("job")
        sign = 1 if row["prediction"] == "grant" else -1
        found = [(row[f"reason_{rank}"], row[f"effect_{rank}"]) for rank in range(1, 10)]
        pushing = {words: round(e, 3) for words, e in effects.items() if sign * e > 5e-4}
        assert dict(found[: len(pushing)]) == pytest.approx(pushing)
        assert set(found[len(pushing) :]) == {(None, None)}
        sizes = [sign * effect for _, effect in found[: len(pushing)]]
        assert sizes == sorted(sizes, reverse=True)


def test_a_shared_reason_names_its_cells_and_its_blanks():
    model = made_model(dictionary={name: {"reason": "Home"} for name in ("owner", "phone")})
    decided, _ = decide(model, made_rows().with_columns(owner=None, phone=pl.lit("no")), reasons=1)
    assert set(decided.filter(reason_1="Home")["value_1"]) == {"owner: (missing); phone: no"}


def test_no_words_hide_a_sensitive_column():
    words = {name: {"reason": "Other factors"} for name in ("age", "job", "code")}
    words["age"]["title"] = "Age"
    reasons = SiteReasons(made_model(dictionary=words, sensitive=["age"])).reasons
    by_words = {reason.words: reason.columns for reason in reasons}
    assert by_words["Age"] == ("age",) and by_words["Other factors"] == ("job", "code")


def test_in_a_table_of_several_sites_each_row_gets_its_own_sites_reasons():
    north = made_model(dictionary={name: {"reason": "Profile"} for name in ("age", "job")})
    south = replace(north, name="south", settings=SiteSettings(sensitive=["age"]))
    rows = made_rows().with_columns(site=np.resize(["north", "south", ""], 300))
    predictor = Predictor(
        [north, south], north.settings, "site", [], explain=False, reasons=8, risk=False
    )
    decided = pl.concat(predictor.decide(rows, {}))
    assert_frame_equal(decided[::3], decide(north, rows[::3], reasons=8)[0])
    assert_frame_equal(decided[1::3], decide(south, rows[1::3], reasons=8)[0])
    assert set(decided[2::3].null_count().row(0)) == {100}


@pytest.mark.parametrize(("favourable", "adverse"), [(None, "deny"), ("deny", "grant")])
def test_a_group_that_counted_but_is_not_listed_gets_a_warning(favourable, adverse):
    model, rows = made_model(favourable=favourable, **BY_GROUP), made_rows()
    offsets = model.fitted.with_logit_offsets(model.fitted.groups, np.array([-0.2, 0.2]))
    model = replace(model, fitted=offsets)
    (every, quiet), (_, warning) = (decide(model, rows, reasons=count) for count in (8, 2))
    later = given(every.filter(prediction=adverse), "reason").to_numpy()[:, 2:]
    assert f"toward {(later == '(group)').sum()} unfavourable decisions" in warning
    assert "sensitive" not in quiet


def test_a_refusal_with_no_reason_gets_a_warning():
    model = made_model(threshold=50)
    decided, warning = decide(replace(model, typical=model.typical - 1), made_rows(), reasons=3)
    assert f"given for {decided['reason_1'].null_count()} unfavourable decisions" in warning


def assert_onnx_gives(content, rows, decided):
    session = onnx_session(content)
    rows = rows.cast({pl.Int64: pl.Float64})
    inputs = {one.name: rows[one.name].to_numpy()[:, None] for one in session.get_inputs()}
    names = [one.name for one in session.get_outputs()]
    expected = decided.drop("^value_.*$")
    assert names == expected.columns
    for name, output in zip(names, session.run(None, inputs), strict=True):
        if expected[name].dtype == pl.String:
            assert output.tolist() == expected[name].fill_null("").to_list()
        else:
            assert_allclose(output, expected[name].to_numpy(), atol=1e-6)


@pytest.mark.parametrize("keys", [{}, BY_GROUP])
def test_onnx_gives_the_same_reasons(keys):
    model, rows = made_model(dictionary=WORDS, **keys), made_rows()
    content = onnx_bytes(model, reasons=9, with_risk=True)
    onnx.checker.check_model(content, full_check=True)
    assert_onnx_gives(content, rows, decide(model, rows, reasons=9, risk=True)[0])


def test_ties_go_by_the_order_of_the_columns_in_onnx_too():
    model, rows = made_model(threshold=-50), made_rows(3)
    model.fitted.parameters.table[:] = 0
    model = replace(model, typical=np.full(len(model.typical), -0.5) * (np.arange(11) < 7))
    decided, _ = decide(model, rows, reasons=3)
    assert set(given(decided, "reason").rows()) == {("age", "debt", "owner")}
    assert_onnx_gives(onnx_bytes(model, reasons=3), rows, decided)


def test_a_trained_run_exports_its_reasons_on_request(run, tmp_path):
    rows, out = borrowers(200, 2), tmp_path / "east.onnx"
    for asked in ({}, {"explain": True}, {"reasons": 2}):
        evenhand.export(run, out, site="east", **asked)
        decided = evenhand.predict(run, rows, site="east", on_warning=print, **asked)
        assert_onnx_gives(out, rows, decided)


def test_the_number_of_reasons_is_the_users(moved_run, applicants, tmp_path):
    applicants.write_csv(rows := tmp_path / "rows.csv")
    predict = ["predict", moved_run.path, rows, "--out", out := tmp_path / "out.csv"]
    assert cli(*predict, "--explain").returncode == 0
    three = pl.read_csv(out, infer_schema=False)
    for options in (["--reasons", 12], ["--explain", "--reasons", 12]):
        assert cli(*predict, *options).returncode == 0
        twelve = pl.read_csv(out, infer_schema=False)
        assert twelve.width == 2 + 3 * 12 and twelve["reason_5"].is_null().all()
        assert_frame_equal(twelve[:, :11], three)

    export = ["export", moved_run.path, "--site", "north", "--out", tmp_path / "north.onnx"]
    for command in (predict, export):
        for count in (0, -1, 10**9):
            assert "from 1 to 1,000" in refusal(*command, "--reasons", count)
    for count in (2.5, True, "3"):
        with pytest.raises(evenhand.EvenhandError, match="whole number"):
            evenhand.predict(moved_run, applicants, reasons=count)
    with pytest.raises(evenhand.EvenhandError, match="--reasons needs a model that is a sum"):
        decide(made_model(hidden=2), made_rows(), reasons=2)
