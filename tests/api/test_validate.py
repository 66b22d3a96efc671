"""`validate`: the left-out site stays unseen, and its figures are those of other libraries."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

import evenhand
from evenhand import EvenhandError
from evenhand.config import load_federation
from evenhand.report.validation_files import FILES
from evenhand.runs.all_rows import prepare_unsplit
from evenhand.studies.leave_out_model import leave_out
from tests.browser import chromium, needs_chromium
from tests.support import cli, federation, people, refusal, write_federation

EAST, NORTH, SOUTH = people(300, 0, shift=1.5), people(300, 1), people(300, 2)
TABLES = {"east": EAST, "north": NORTH, "south": SOUTH}
HOSTILE = "=<img src=x> & مستشفى 北京" + "long" * 12


def risks_at_east(tables, **keys):
    settings = load_federation(federation(tables, **keys))
    holdings = prepare_unsplit(settings, 0)
    left_out = leave_out(settings.plan(), holdings, holdings.sites[0])
    return expit(left_out.model.logits(left_out.design))


@pytest.fixture(scope="module")
def risks():
    return risks_at_east(TABLES)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """By the command, with a site that has one class, lacks a column and has an awkward name."""
    folder = tmp_path_factory.mktemp("validate")
    odd = people(120, 3).filter(y=0).drop("colour")
    file = write_federation(folder, TABLES | {HOSTILE: odd})
    done = cli("validate", file, "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    return file, folder / "out", done


def test_a_score_depends_on_nothing_at_the_site_but_its_own_row(risks):
    strangers = people(200, 7).with_columns(pl.col("income") * 40, colour=pl.lit("mauve"))
    changed = pl.concat([EAST, strangers]).with_columns(y=1 - pl.col("y"), extra=pl.col("y"))
    np.testing.assert_array_equal(risks_at_east(TABLES | {"east": changed})[:300], risks)


def test_the_others_train_on_their_test_files_too(risks):
    parts = {"north": {"data": NORTH[:100], "test": NORTH[100:]}}
    np.testing.assert_array_equal(risks_at_east(TABLES, sites=parts), risks)
    assert not np.allclose(risks_at_east(TABLES | {"north": NORTH[:100]}), risks, atol=0.01)


def test_a_site_is_judged_on_all_its_rows_at_its_own_operating_point(risks):
    table = pl.concat(rows.with_columns(place=pl.lit(name)) for name, rows in TABLES.items())
    settings = federation({}) | {"data": table, "site_column": "place"}
    settings["sites"] = {"east": {"decision": {"share": 0.2}}, "south": {"fairness": {}}}
    calls = []
    result = evenhand.validate(settings, progress=lambda *done: calls.append(done))
    east, _, south = result.sites.to_dicts()
    y, decided = EAST["y"].to_numpy(), risks > np.quantile(risks, 0.8)
    gap = demographic_parity_difference(y, decided, sensitive_features=EAST["sex"].to_numpy())
    expected = {
        "rows": 300,
        "events": y.sum(),
        "auc": roc_auc_score(y, risks),
        "brier": brier_score_loss(y, risks),
        "share_positive": 0.2,
        "demographic_parity": gap,
    }
    assert {key: east[key] for key in expected} == pytest.approx(expected)
    assert east["auc"] > 0.8 and south["demographic_parity"] is None
    # Nothing has recalibrated the model to this site's higher rate.
    assert east["calibration_intercept_low"] < 1.5 < east["calibration_intercept_high"]
    assert calls == [(done, 3) for done in range(4)]


def test_weights_count_and_a_units_repeated_rows_add_no_certainty(risks):
    weight = np.where(EAST["skill"] > 0, 3.0, 1.0)
    once = EAST.with_columns(w=weight, person=pl.int_range(300))
    keys = {"east": {"weight": "w", "unit": "person"}}
    single, tripled = (
        evenhand.validate(federation({"east": rows, "north": NORTH}, sites=keys)).sites.row(
            0, named=True
        )
        for rows in (once, pl.concat([once] * 3))
    )
    y, risks = EAST["y"].to_numpy(), risks_at_east({"east": EAST, "north": NORTH})
    assert single["auc"] == pytest.approx(roc_auc_score(y, risks, sample_weight=weight))
    assert single["brier"] == pytest.approx(brier_score_loss(y, risks, sample_weight=weight))
    for end in ("auc_low", "calibration_slope_low", "demographic_parity_high"):
        assert tripled[end] == pytest.approx(single[end], abs=0.005)


def test_the_other_columns_stand_in_for_one_that_the_site_lacks():
    noise = np.random.default_rng(0).normal(0, 0.5, 300)
    tables = {
        name: rows.with_columns(echo=pl.col("skill") + noise) for name, rows in TABLES.items()
    }
    found = risks_at_east(tables | {"east": tables["east"].drop("skill")}, model="logistic")
    # Beside `skill`, its echo says nothing, so the shared weights alone would give about 0.
    assert np.polyfit(tables["east"]["echo"], logit(found), 1)[0] > 0.6


def test_an_averaging_method_gives_its_one_model():
    keys = {"method": "fedavg", "training": {"rounds": 3}}
    others = federation({"north": NORTH}, sites={"north": {"test": SOUTH}}, **keys)
    expected = evenhand.train(others).model().predict_proba(EAST)[:, 1]
    np.testing.assert_allclose(risks_at_east({"east": EAST, "north": NORTH}, **keys), expected)


def test_two_sites_are_enough_even_with_an_epsilon():
    keys = {"privacy": {"epsilon": 500.0}, "training": {"rounds": 10}}
    result = evenhand.validate(federation({"north": NORTH, "south": SOUTH}, **keys))
    assert result.sites["auc"].min() > 0.8
    auc = result.pooled.row(0, named=True)
    assert auc["low"] < auc["estimate"] < auc["high"] and auc["prediction_low"] is None
    assert "not private" in result.tables()[0].note


def test_a_site_that_the_others_cannot_serve_is_blank(tmp_path):
    result = evenhand.validate(federation({"east": EAST, "north": NORTH.filter(y=1)}), tmp_path)
    assert result.sites["auc"].to_list() == result.pooled["estimate"].to_list()[:2] == [None, None]
    assert result.sites["brier"].is_null().to_list() == [True, False]
    assert "'east': It could not be judged. The other sites' rows are all" in result.warnings[0]
    assert "Not pooled" in (tmp_path / "forest.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("tables", "keys", "message"),
    [
        (TABLES, {"method": "local"}, "no shared model .* trains alone"),
        (TABLES, {"method": "fhn-paper"}, "no shared model .* embedding"),
        (TABLES, {"method": "fairfed", "mitigation": "fairrep"}, "own group means"),
        (TABLES, {"method": "fedavg", "mitigation": "reweighing"}, "^Site 'east': fedavg cannot"),
        (TABLES, {"method": "fairfed", "privacy": {"epsilon": 1.0}}, "cannot honour"),
        ({"east": EAST}, {}, "has one site"),
        ({"east": EAST.filter(y=0), "north": NORTH.filter(y=1)}, {}, "No site could be judged"),
    ],
)
def test_what_has_no_shared_model_is_refused(tables, keys, message):
    with pytest.raises(EvenhandError, match=message):
        evenhand.validate(federation(tables, **keys))


def test_the_command_writes_its_files_and_leaves_the_undefined_blank(written):
    _, out, done = written
    assert {path.name for path in out.iterdir()} == set(FILES)
    sites, pooled = pl.read_csv(out / "validation.csv"), pl.read_csv(out / "pooled.csv")
    assert sites["site"].to_list() == [f"'{HOSTILE}", *TABLES]
    odd = sites.row(0, named=True)
    assert odd["events"] == 0 and odd["brier"] > 0
    assert {odd[name] for name in odd if name.startswith(("auc", "calibration", "recall"))} == {
        None
    }
    assert pooled["sites"].to_list() == [3, 3, 3]
    assert "all of one class" in done.stderr and "lacks 'colour'" in done.stderr
    page = (out / "validation.html").read_text(encoding="utf-8")
    for shown in (done.stdout, page):
        assert f"{pooled['estimate'][0]:.3f}" in shown and f"{sites['auc'][1]:.3f}" in shown


def test_the_forest_plot_draws_each_site_where_its_axis_says(written):
    _, out, _ = written
    drawing = ElementTree.parse(out / "forest.svg")
    texts = drawing.findall(".//{*}text")
    assert HOSTILE in [text.text for text in texts]
    ticks = [(float(t.get("x")), float(t.text)) for t in texts if t.get("y") == "17"]
    squares = drawing.findall(".//{*}g/{*}rect")
    centres = [float(each.get("x")) + float(each.get("width")) / 2 for each in squares]
    drawn = np.interp(centres, *zip(*ticks, strict=True))
    np.testing.assert_allclose(drawn, pl.read_csv(out / "validation.csv")["auc"][1:], atol=1e-3)


def test_earlier_files_are_spared_unless_forced(written):
    file, out, _ = written
    assert "--force" in refusal("validate", file, "--out", out)
    assert "trains alone" in refusal("validate", file, "--out", out, "--force", "--method", "local")
    assert (out / "validation.csv").exists()


@needs_chromium
def test_the_page_fits_a_desk_and_a_phone(written, tmp_path):
    page = (written[1] / "validation.html").as_uri()
    probe = tmp_path / "probe.html"
    probe.write_text(
        f"""<iframe src="{page}" width="1280"></iframe><iframe src="{page}" width="390"></iframe>
        <pre></pre><script>onload = () => document.querySelector("pre").textContent =
        JSON.stringify(Array.from(frames, ({{document: page}}) => [
          page.documentElement.scrollWidth - page.documentElement.clientWidth,
          page.querySelectorAll("img, script").length,
          Math.min(...Array.from(page.querySelectorAll("svg"), svg => svg.clientWidth)),
        ]))</script>"""
    )
    dom = chromium(tmp_path, "--dump-dom", probe.as_uri())
    desk, phone = json.loads(re.search("<pre>(.*?)</pre>", dom)[1])
    for overflow, injected, plot_width in (desk, phone):
        assert (overflow, injected) == (0, 0) and plot_width > 280
