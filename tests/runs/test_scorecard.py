"""Adding up a scorecard, with code that knows only the manual, gives the model's decisions."""

import csv
from decimal import Context, Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import evenhand
from evenhand.serving.scorecard.card import scorecard
from evenhand.store.spreadsheet import write_csv
from tests.runs.adder import Card
from tests.runs.made_models import decide, made_model
from tests.support import cli, refusal

CELLS = [
    *["", "?", "NaN", "#N/A", "NA", "plenty", "-999", "-999.0", "0", "1", "2", "2.50"],
    *["04", "5", "8"],
    *["yes", "No", "TRUE", "false", "=cmd", " Farm  HAND", "clerk", "None", "unknown", "y", "n"],
    *["female", "MALE", "f", "other", "1e30", "-1e30", "0.0004", "21.5", "25", "40", "150", "3100"],
]  # fmt: skip
MAPPED = {
    "rename": {"months": "age", "=owed": "debt", "job": "code", "code": "job"},
    "missing": {"age": [-999], "job": ["unknown"], "sex": ["other"]},
    "scale": {"age": 0.0833333, "debt": -2.5, "income": 1.1, "code": 0.5},
    "recode": {
        "age": {0: 400, "": 300, "plenty": 9000},
        "job": {"y": "clerk", "clerk": "pilot", "": "none", "n": ""},
        "phone": {"y": "yes", "n": False},
        "owner": {"y": "yes"},
        "sex": {"f": "female"},
    },
}
GROUPS = {
    "none": {},
    "values": {"sensitive": ["sex"], "known_groups": ["female", "male"]},
    "truths": {"sensitive": ["phone"], "known_groups": ["no", "yes"]},
    "merged": {
        "sensitive": ["sex"],
        "groups": {"sex": {"Not male": ["female", "other"]}},
        "known_groups": ["male", "not male"],
    },
    "bands and values": {
        "sensitive": ["sex", "years"],
        "groups": {"years": [0, 25, 40]},
        "known_groups": ["female & under 0", "male & 25 to under 40", "female & 40 and over"],
    },
}


def assert_adds_up(card, table, decided, tolerance):
    people = table.cast(pl.String).fill_null("").to_dicts()
    totals = [card.total(person) for person in people]
    assert [card.decision(total) for total in totals] == decided["prediction"].cast(str).to_list()
    assert_allclose(1 / (1 + np.exp(-np.array(totals, float) / 100)), decided["score"], atol=1e-6)
    of_risk = np.array([card.total(person, "risk_") for person in people], float) / 100
    is_clear = np.abs(of_risk) < 15  # Further out, a chance has too few digits left.
    assert_allclose(of_risk[is_clear], logit(decided["risk"].to_numpy()[is_clear]), atol=tolerance)


def around_the_edges(card, column):
    """Each band's first number, the last one before it that a spreadsheet holds, and one within."""
    rows = [row for part in card.parts.values() for row in part.get(column, ()) if row["from"]]
    edges = [Decimal(row["from"]) for row in rows]
    before = [Context(15, Emin=-30).next_minus(edge) for edge in edges]
    return [str(number) for number in (*edges, *before, *(edge * 7 / 5 for edge in edges))]


@pytest.mark.parametrize(
    ("seed", "mappings", "grouping", "scale"),
    [
        (0, {}, "none", 1),
        (1, {}, "bands and values", 1),
        (2, MAPPED, "bands and values", -1 / 3),
        (3, MAPPED, "values", 1),
        (4, MAPPED, "truths", 1),
        (5, MAPPED, "merged", 1),
    ],
)
def test_the_points_decide_any_row_as_the_model_does(seed, mappings, grouping, scale, tmp_path):
    keys = mappings | GROUPS[grouping] | {"scale": mappings.get("scale", {}) | {"years": scale}}
    model = made_model(seed, **keys)
    write_csv(path := tmp_path / "card.csv", scorecard(model, with_risk=True))
    card, rng = Card(path), np.random.default_rng(seed)

    def some_cells(name):
        # `predict` refuses text in a column that is cut into bands of groups.
        others = ["", "NA", "-1e30", "30"] if name == "years" else CELLS
        return rng.permutation(np.resize([*others, *around_the_edges(card, name)], 400))

    table = pl.DataFrame({name: some_cells(name) for name in model.own_columns})
    decided, _ = decide(model, table, risk=True)
    assert decided["prediction"].n_unique() == 2
    assert_adds_up(card, table, decided, tolerance=3e-6)


def test_a_trained_sites_card_gives_its_decisions(moved_run, applicants, tmp_path):
    export = ["export", moved_run.path, "--site", "south", "--out", out := tmp_path / "card.csv"]
    assert cli(*export, "--format", "scorecard").returncode == 0
    plain = pl.read_csv(out, infer_schema=False)
    assert cli(*export, "--risk").returncode == 0  # An earlier card may be replaced.
    with_risk = pl.read_csv(out, infer_schema=False)
    assert with_risk.columns == [*plain.columns, "risk_points", "risk_per_unit"]
    decided = evenhand.predict(moved_run, applicants, site="south", risk=True, reasons=1)
    assert_adds_up(card := Card(out), applicants, decided, tolerance=1e-6)
    assert card.parts["decision"][""][0]["title"] == "y"

    by_colour = decided.filter(reason_1="colour").row(0, named=True)
    points = plain.filter(column="colour", value=by_colour["value_1"])["points"].item()
    assert float(points) / 100 == pytest.approx(by_colour["effect_1"], abs=5e-4)


def test_the_credit_studys_card_gives_its_decisions(public_data, tmp_path):
    clients = pl.read_parquet(public_data / "taiwan_credit.parquet").drop("ID", strict=False)
    keys = {
        "label": clients.columns[-1],
        "sensitive": ["SEX"],
        "fairness": {"demographic_parity": 0.02},
        "categorical": ["EDUCATION", "MARRIAGE"],
        "monotone": {"PAY_0": "up"},
        "interactions": [["LIMIT_BAL", "PAY_0"], ["EDUCATION", "BILL_AMT1"]],
    }
    run, new = evenhand.train(keys | {"sites": {"bank": {"data": clients[:2000]}}}), clients[-1500:]
    evenhand.export(run, tmp_path / "card.csv", format="scorecard", risk=True)
    decided = evenhand.predict(run, new, risk=True, on_warning=print)
    assert_adds_up(Card(tmp_path / "card.csv"), new, decided, tolerance=1e-6)


def test_the_card_explains_itself_and_holds_no_formula(tmp_path):
    dictionary = {
        "age": {"title": "Age", "measured_in": "years"},
        "debt": {"title": "@Debt", "reason": "=Too much debt"},
        "owner": {"measured_in": "homes"},
    }
    keys = MAPPED | GROUPS["values"] | {"favourable": "deny"}
    write_csv(out := tmp_path / "card.csv", scorecard(made_model(dictionary=dictionary, **keys)))
    card = pl.read_csv(out, infer_schema=False)
    about = {row[0]: row[1:] for row in card["column", "title", "reason"].rows()}
    assert about["months"] == ("Age", "Age")  # The site's months are not the agreed years.
    assert about["owner"] == ("owner (homes)", "owner")
    assert about["'=owed"] == ("'@Debt", "'=Too much debt")
    assert about["sex"] == (None, "(group)")
    assert card.filter(part="decision")["note"].to_list() == [
        "A total over 30 is decided grant, the unfavourable outcome.",
        "Any other total is decided deny, the favourable outcome.",
    ]
    cells = [cell for row in csv.reader(out.read_text().splitlines()) for cell in row]
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)


def test_what_cannot_be_a_scorecard_is_refused(moved_run, tmp_path):
    with pytest.raises(evenhand.EvenhandError, match="scorecard needs a model that is a sum"):
        scorecard(made_model(hidden=2))
    (out := tmp_path / "card.csv").write_text("part,price\n")
    export = ["export", moved_run.path, "--site", "north", "--format", "scorecard", "--out"]
    assert "--force" in refusal(*export, out)
    assert "--warnings" in refusal(*export, out, "--warnings", "--force")
    assert "under `reason`" in refusal(*export, out, "--reasons", "2", "--force")
    assert "card.csv" in refusal(*export, tmp_path / "card.xlsx")
    with pytest.raises(evenhand.EvenhandError, match="Did you mean 'scorecard'"):
        evenhand.export(moved_run, out, site="north", format="score-card", force=True)
    assert out.read_text() == "part,price\n"
