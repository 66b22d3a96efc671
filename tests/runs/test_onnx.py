"""onnxruntime against Evenhand's own scoring, on random weights and awkward cells."""

import unicodedata

import numpy as np
import onnx
import polars as pl
import pytest

from evenhand.config import SiteSettings
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.features import CategoryFeature, CurveFeature, Encoding, LinearFeature
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.parameters import Parameters
from evenhand.serving.onnx.cells import TEXT, position
from evenhand.serving.onnx.export import onnx_bytes
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.site_model import SiteModel, scores
from evenhand.tables import cells
from evenhand.tables.reader import read_table
from tests.support import onnx_session

ROWS = 1500
TOWNS = ["New York", "São Paulo", "ΟΔΟΣ", "İzmir", "a.b", "c++ (x|y)", "R & D", "None", "东京"]
TOWNS += ["Straße", "Stage II", "office m2", "ガス", "서울", "Ångström", "a1213141516171819"]
CELLS = {
    "age": [np.nan, np.inf, -np.inf, -999, -1e300, 1e300, *range(15, 70)],
    "score": [np.nan, *np.linspace(-3, 3, 41)],
    "town": [
        *TOWNS,
        *["  new   YORK ", "SÃO PAULO", "sa\u0303o paulo", "οδος", "new york\n"],
        *["STRAẞE", "STRASSE", "stage Ⅱ", "Stage ⅰi", "oﬃce m²", "ofﬁce\u00a0M2", "ｶﾞｽ", "ΟΔΟσ"],
        *[
            "\u1109\u1165\u110b\u116e\u11af",
            "\u212bngström",
            "\ufeffNo\u200bne",
            "ＮＥＷ　ＹＯＲＫ",
        ],
        *["a⑫⑬1④1516171819", "ＮａＮ"],
        *["axb", "new yorker", "pink", "", "?", "NaN", "Unknown"],
    ],
    "code": [*map(str, range(-2, 640)), "1.0", "007", "+3", "2.5", "2.50", "0.5", ".5", "-0", ""],
    "sex": ["Female", "female ", "MALE", "other", ""],
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {name: rng.permutation(np.resize(values, ROWS)) for name, values in CELLS.items()}
    )


def site_model(frame, kind, labels=("yes", "no"), **keys):
    settings = SiteSettings(missing={"age": [-999], "town": ["unknown"]}, **keys)
    features = []

    def add(feature, name, *fields):
        features.append(feature(name, sum(f.slots for f in features), *fields))

    for name, knots in {"age": (18.0, 25.0, 40.5, 60.0), "score": (-1.0, 1.0)}.items():
        if kind == "logistic":
            add(LinearFeature, name, knots[0], knots[1] - knots[0])
        else:
            add(CurveFeature, name, knots)
    add(CategoryFeature, "town", tuple(sorted(cells.value_keys(TOWNS))))
    add(CategoryFeature, "code", tuple(sorted(cells.value_keys([*range(-1, 600), 2.5, 0.5]))))
    encoding = Encoding(tuple(features))
    # The first group is left out, to be one that training never saw.
    groups = GroupFinder(read_table(frame, settings)).groupings(settings)[0].groups[1:]
    hidden, rng = 5 * (kind == "mlp"), np.random.default_rng(1)
    table, bias, output, offsets = (
        rng.normal(size=shape).astype(np.float32)
        for shape in [(encoding.width, 1 + hidden), 1 + hidden, hidden, (len(groups), 1 + hidden)]
    )
    fitted = FittedModel(
        Model(encoding, hidden), Parameters(table, bias, output), 0.25, groups, offsets
    )
    return SiteModel("north", settings, LabelValues(*labels), encoding, fitted, np.zeros(4), None)


def assert_same_decisions(model, frame):
    content = onnx_bytes(model)
    onnx.checker.check_model(content, full_check=True)
    session = onnx_session(content)
    assert [column.name for column in session.get_inputs()] == list(model.own_columns)
    inputs = {name: frame[name].to_numpy()[:, None] for name in model.own_columns}
    prediction, score = session.run(None, inputs)
    table = read_table(frame, model.settings)
    logits = model.fitted.logits(model.encoding.transform(table), model.groups(GroupFinder(table)))
    np.testing.assert_allclose(score, scores(logits), atol=1e-6)
    positive = logits > model.fitted.threshold
    assert positive.any() and not positive.all()
    labels = model.labels
    assert prediction.tolist() == [labels.positive if p else labels.negative for p in positive]


@pytest.mark.parametrize("kind", ["additive", "logistic", "mlp"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"sensitive": ["sex"]},
        {"sensitive": ["age"]},
        {"sensitive": ["sex", "age", "town"], "groups": {"age": [25, 40]}},
        {"sensitive": ["town"], "groups": {"town": {"West": ["New York", "São Paulo"]}}},
        {"sensitive": ["code"], "groups": {"code": [2.5, 300]}},
    ],
    ids=["no groups", "values", "numbers", "intersection", "merged", "bands of codes"],
)
def test_onnxruntime_decides_as_evenhand_does(frame, kind, keys):
    assert_same_decisions(site_model(frame, kind, **keys), frame)


MAPPINGS = {
    "rename": {"age": "score", "score": "age", "ward": "code"},
    "scale": {"age": 25.4, "score": 0.0416667, "code": 0.5},
    "recode": {
        "age": {0: 1, 3: "", "": 1.2},
        "score": {20: 30, 30: 20},
        "town": {"pink": "Straße", "New York": "", "a.b": "elsewhere", "": "İzmir"},
        "code": {3: 8, 4: "", "2.5": 1},
        "sex": {"other": "female"},
    },
}


@pytest.mark.parametrize(
    "keys",
    [
        {"sensitive": ["sex", "age"], "groups": {"age": [25, 40]}},
        {"sensitive": ["score"]},
        {"sensitive": ["town"], "groups": {"town": {"West": ["İzmir", "São Paulo"]}}},
    ],
)
def test_the_inputs_have_the_site_s_own_names_units_and_codes(frame, keys):
    raw = frame.rename({"code": "ward"})
    assert_same_decisions(site_model(raw, "additive", **MAPPINGS, **keys), raw)


def test_a_number_that_the_site_writes_in_words_comes_as_text(frame):
    raw = frame.with_columns(score=np.resize(["Low", "HIGH", "0.5", "", "other", "yes"], ROWS))
    keys = {"recode": {"score": {"low": -2, "high": 2}}, "scale": {"score": 0.4}}
    assert_same_decisions(site_model(raw, "logistic", **keys), raw)


def test_characters_that_folding_changes_match_as_they_do_in_python():
    every = pl.Series([chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000])
    written = "x" + every + "x"
    changed = written.filter(pl.Series(cells.value_keys(written)) != written)
    # Python's Unicode tables may be older than those of Polars.
    changed = changed.filter([unicodedata.category(text[1]) != "Cn" for text in changed])
    assert len(changed) > 5000
    for some in changed.sample(1200, seed=0).to_frame().iter_slices(120):
        assert_found(some.to_series().to_list())


def test_a_column_of_many_categories_still_matches_in_any_case_and_composition():
    many = [f"Ward number {number}" for number in range(300)]
    assert_found(["STRAẞE", "\u212bngström", "sa\u0303o", "\u1109\u1165", "ΟΔΟΣ", "İz", *many])


def assert_found(written):
    keys = cells.value_keys(written)
    graph, known = Graph({"cell": TEXT}), sorted(set(keys))
    graph.output("found", position(graph, "cell", known), onnx.TensorProto.INT64)
    session = onnx_session(graph.to_bytes("0", {}))
    (found,) = session.run(None, {"cell": np.array(written, object)[:, None]})
    assert [
        text for text, key, at in zip(written, keys, found, strict=True) if at != known.index(key)
    ] == []


@pytest.mark.parametrize("labels", [(1, -1), (True, False), (2.5, 0.0)])
def test_decisions_are_in_the_label_values(frame, labels):
    assert_same_decisions(site_model(frame, "additive", labels), frame)
