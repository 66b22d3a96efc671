"""Serving a label with classes: `predict`, its reasons, the classifier and ONNX."""

import csv
import json
from dataclasses import replace

import numpy as np
import onnx
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.utils.extmath import softmax

from evenhand import EvenhandError, SiteClassifier
from evenhand.config import Reading
from evenhand.serving.onnx.export import onnx_bytes
from evenhand.serving.predictor import Predictor
from evenhand.serving.row_encoder import encode_lone_row
from evenhand.serving.scorecard.card import scorecard
from evenhand.store.spreadsheet import write_csv
from tests.runs.made_models import FEATURES, decide, made_class_model, made_model, made_rows
from tests.support import onnx_session

CLASSES = ["Withdrawn", "Fail", "Pass", "Distinction"]
SCORES, RISKS = ([f"{kind}_{name}" for name in CLASSES] for kind in ("score", "risk"))
ROWS = made_rows().with_columns(pl.col("job").replace("pilot", "none"))
MODEL = made_class_model(CLASSES)


def logits_of(field, classes=4):
    """From the binary models that the classes were made of."""
    design = MODEL.encoding.transform(ROWS)
    each = [getattr(made_model([0, place]), field) for place in range(classes)]
    return np.column_stack([fitted.logits(design) for fitted in each])


def test_predict_gives_the_class_and_then_each_score_and_risk_in_the_listed_order():
    assert decide(MODEL, ROWS)[0].columns == ["prediction", *SCORES]
    decided, _ = decide(MODEL, ROWS, risk=True)
    assert decided.columns == ["prediction", *SCORES, *RISKS]
    assert_allclose(decided[SCORES], softmax(logits_of("fitted")), rtol=1e-12)
    assert_allclose(decided[RISKS], softmax(logits_of("risk")), rtol=1e-12)
    assert_array_equal(decided["prediction"], np.take(CLASSES, logits_of("fitted").argmax(axis=1)))
    assert set(decided["prediction"]) == set(CLASSES)


def test_a_table_of_no_rows_has_the_same_columns():
    some, none = (decide(MODEL, rows, reasons=2, risk=True)[0] for rows in (ROWS, ROWS.clear()))
    assert_frame_equal(none, some.clear())


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        ([10, 2, -1], [10, 2, -1]),
        ([1, 2.5, 3], [1.0, 2.5, 3.0]),
        ([0, 1, "2 or more"], ["0", "1", "2 or more"]),
        ([True, False, 2], ["True", "False", "2"]),
        ([1, 2, 2**70], ["1", "2", str(2**70)]),
        (["^a.*$", "*", "é\n"], ["^a.*$", "*", "é\n"]),
    ],
)
def test_classes_of_any_type_are_the_same_in_every_way_of_serving(classes, written):
    model = made_class_model(classes)
    expected = [written[place] for place in logits_of("fitted", 3).argmax(axis=1)]
    decided, _ = decide(model, ROWS)
    assert decided.columns[1:] == [f"score_{name}" for name in classes]
    classifier = SiteClassifier(model)
    assert classifier.classes_.tolist() == sorted(written)
    for given in (
        decided["prediction"].to_list(),
        classifier.predict(ROWS).tolist(),
        run_onnx(model)["prediction"].to_list(),
    ):
        assert list(map(repr, given)) == list(map(repr, expected))


def test_a_tie_goes_to_the_class_that_is_listed_first():
    parameters = MODEL.fitted.parameters
    bias = np.array([[0.0], [1.0], [0.0], [1.0]])
    flat = parameters._replace(table=parameters.table * 0, bias=bias)
    model = replace(MODEL, fitted=replace(MODEL.fitted, parameters=flat))
    assert set(decide(model, ROWS)[0]["prediction"]) == {"Fail"}
    assert (
        set(run_onnx(model)["prediction"]) == set(SiteClassifier(model).predict(ROWS)) == {"Fail"}
    )


def test_a_class_stays_text_in_a_spreadsheet(tmp_path):
    decided, _ = decide(made_class_model(["=1+1", "@home", 'a, "b"']), ROWS, reasons=1)
    write_csv(tmp_path / "out.csv", decided)
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [*rows[0]][1:4] == ["score_=1+1", "score_@home", 'score_a, "b"']
    for column in ("prediction", "instead_of"):
        assert {row[column] for row in rows} == {"'=1+1", "'@home", 'a, "b"'}


def test_a_kept_column_gives_way_only_to_an_output():
    kept = ["SCORE_pass", "score_Fail", "score"]
    decided, _ = decide(MODEL, ROWS.with_columns(**dict.fromkeys(kept, 7)), keep=kept)
    assert decided.columns == [
        "input_SCORE_pass",
        "input_score_Fail",
        "score",
        "prediction",
        *SCORES,
    ]


def test_each_row_gets_its_own_site_s_model_and_a_row_of_no_site_gets_blanks():
    models = [MODEL, replace(made_class_model(CLASSES, 1, favourable="Pass"), name="south")]
    rows = ROWS.with_columns(site=np.resize(["south", "north", ""], len(ROWS)))
    predictor = Predictor(models, Reading(), "site", [], explain=True, reasons=None, risk=True)
    decided = pl.concat(predictor.decide(rows, {}))
    for model in models:
        is_own = rows["site"] == model.name
        alone, _ = decide(model, rows.filter(is_own), reasons=3, risk=True)
        assert_frame_equal(decided.filter(is_own), alone, check_exact=True)
    assert all(column.is_null().all() for column in decided.filter(rows["site"] == ""))


@pytest.mark.parametrize("favourable", [None, "pass"])
def test_reasons_add_up_to_the_log_odds_of_the_class_against_its_rival(favourable):
    model = made_class_model(CLASSES, favourable=favourable)
    decided, _ = decide(model, ROWS, reasons=len(FEATURES))
    assert decided.columns[5:9] == ["instead_of", "reason_1", "value_1", "effect_1"]
    *_, runner_up, given = logits_of("fitted").argsort(axis=1).T
    rival = np.where(given == 2, runner_up, 2) if favourable else runner_up
    assert_array_equal(decided["instead_of"], np.take(CLASSES, rival))

    # A binary model of the two classes' difference gives its reasons by the older rule.
    table, bias, output = model.fitted.parameters
    for first, second in set(zip(given, rival, strict=True)):
        difference = table[first].astype(float) - table[second], bias[first] - bias[second]
        binary = made_model(threshold=0)
        parameters = binary.fitted.parameters._make([*difference, output[0]])
        binary = replace(
            binary,
            fitted=replace(binary.fitted, parameters=parameters),
            typical=model.typical[first] - model.typical[second],
        )
        rows = (given == first) & (rival == second)
        expected, _ = decide(binary, ROWS.filter(rows), reasons=len(FEATURES))
        assert set(expected["prediction"]) == {"grant"}
        assert_frame_equal(decided.filter(rows)[:, 6:], expected[:, 2:], abs_tol=1e-9)


def test_reasons_warn_of_a_sensitive_column_that_they_leave_out():
    for favourable in (None, "Pass"):
        model = made_class_model(CLASSES, favourable=favourable, sensitive=["phone"])
        every, no_warning = decide(model, ROWS, reasons=len(FEATURES))
        later = pl.any_horizontal(pl.col("^reason_[2-9]$") == "phone")
        hidden = every.filter(later & pl.col("prediction").ne_missing(favourable))
        assert "sensitive" not in no_warning
        assert f"toward {len(hidden)} decisions without" in decide(model, ROWS, reasons=1)[1]


def test_the_classifier_sorts_its_classes_and_its_columns_alike():
    classifier, (decided, _) = SiteClassifier(MODEL), decide(MODEL, ROWS, risk=True)
    classes = classifier.classes_
    assert classes.tolist() == sorted(CLASSES)
    for answer, kind in ((classifier.predict_proba, "score"), (classifier.risk, "risk")):
        assert_array_equal(answer(ROWS), decided[[f"{kind}_{name}" for name in classes]])
    logits = classifier.decision_function(ROWS)
    assert_array_equal(classes[logits.argmax(axis=1)], decided["prediction"])
    assert_allclose(softmax(logits), classifier.predict_proba(ROWS))
    assert not hasattr(classifier, "threshold_")


def test_one_row_gets_the_same_bits_as_in_a_table():
    # NumPy adds up more than eight numbers in an order that depends on how they lie in memory.
    model, rows = made_class_model(range(12, 0, -1)), ROWS.head(20)
    classifier = SiteClassifier(model)
    assert all(encode_lone_row(model, row) for row in rows.iter_slices(1))
    for name in ("predict", "predict_proba", "decision_function", "risk"):
        answer = getattr(classifier, name)
        assert_array_equal(np.concatenate([*map(answer, rows.iter_slices(1))]), answer(rows))


def run_onnx(model, rows=ROWS, **options):
    content = onnx_bytes(model, **options)
    onnx.checker.check_model(content, full_check=True)
    session = onnx_session(content)
    inputs = {name: rows[name].to_numpy()[:, None] for name in model.own_columns}
    names = [output.name for output in session.get_outputs()]
    outputs = zip(names, session.run(None, inputs), strict=True)
    return pl.DataFrame({name: values.tolist() for name, values in outputs})


@pytest.mark.parametrize("favourable", [None, "Pass"])
def test_onnxruntime_gives_the_columns_of_predict(favourable):
    model = made_class_model(CLASSES, favourable=favourable)
    assert run_onnx(model).columns == ["prediction", *SCORES]
    exported = run_onnx(model, with_warning=True, with_risk=True, reasons=4)
    assert exported.columns[5] == "warning"
    exported = exported.drop("warning").with_columns(pl.col("^reason_.$").replace("", None))
    expected = decide(model, ROWS, reasons=4, risk=True)[0].drop("^value_.$")
    assert_frame_equal(exported.fill_nan(None), expected, abs_tol=1.1e-3)
    assert_allclose(exported[SCORES + RISKS], expected[SCORES + RISKS], atol=1e-5)
    metadata = onnx_session(onnx_bytes(model)).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == CLASSES


def test_onnx_outputs_give_way_to_an_input_and_stay_apart():
    model = made_class_model(["a", "a_", "b"], rename={"score_a": "age"})
    exported = run_onnx(model, ROWS.rename({"age": "score_a"}))
    assert exported.columns == ["prediction", "score_a_", "score_a__", "score_b"]


def test_a_scorecard_is_refused():
    with pytest.raises(EvenhandError, match="a total for each class"):
        scorecard(MODEL)
