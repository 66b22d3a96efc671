"""A verdict is `met` only if every part of the constraint was judged."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand.fairness.counts import confusion, gap
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import tally
from evenhand.fairness.verdicts import estimate
from tests.support import cli, federation, people

PARITY = {"demographic_parity": 0.1}


def fair_log(rows=6000):
    """Decisions and labels that have nothing to do with any group."""
    rng = np.random.default_rng(0)
    names = {"sex": ["f", "m"], "band": ["old", "young"], "month": ["May", "June"]}
    columns = {name: rng.choice(values, rows) for name, values in names.items()}
    return pl.DataFrame(columns | {name: rng.integers(0, 2, rows) for name in "yp"})


def blanked(log, column, where):
    return log.with_columns(pl.when(~where).then(column).alias(column))


def judged(log, fairness=PARITY, **keys):
    keys = {"prediction": "p", "sensitive": "sex", "favourable": 1} | keys
    sites = evenhand.audit(log, fairness=fairness, **keys)["sites"]
    return [entry for site in sites.values() for entry in site["fairness"].values()]


@pytest.mark.parametrize("fairness", [PARITY, {"selection_ratio": 0.8}])
@pytest.mark.parametrize("intersect", [False, True])
@pytest.mark.parametrize("value", [None, "?", "f"])
def test_a_column_with_nothing_to_compare_blocks_met(fairness, intersect, value):
    keys = {"sensitive": ["sex", "band"], "intersect": intersect}
    assert judged(fair_log(), fairness, **keys)[0]["verdict"] == "met"
    (entry,) = judged(fair_log().with_columns(sex=pl.lit(value, pl.String)), fairness, **keys)
    if intersect and value != "f":
        assert entry["verdict"] == "undefined"
    else:
        assert (entry["verdict"], entry["unjudged_columns"]) == ("inconclusive", ["sex"])


@pytest.mark.parametrize("fairness", [{"demographic_parity": 1}, {"selection_ratio": 0}])
def test_it_blocks_met_and_a_guarantee_even_where_any_gap_is_allowed(fairness):
    keys = {"sensitive": ["sex", "race"], "intersect": False, "favourable": 1, "guarantee": 0.9}
    tables = {"a": people().with_columns(race=pl.lit("a"))}
    run = evenhand.train(federation(tables, fairness=fairness, method="local", **keys))
    site = run.results["sites"]["a"]
    assert [entry["verdict"] for entry in site["fairness"].values()] == ["inconclusive"]
    assert site["guaranteed"] is False
    assert "on both sides" not in run.report()


def test_a_blank_column_does_not_hide_a_violation_in_another():
    log = fair_log().with_columns(sex=None, p=pl.col("band") == "old")
    (entry,) = judged(log, sensitive=["sex", "band"], intersect=False, favourable=True)
    assert entry["verdict"] == "violated"


@pytest.mark.parametrize(
    ("column", "fairness", "keys"),
    [
        ("p", PARITY, {}),
        ("p", {"selection_ratio": 0.8}, {"unit": "person"}),
        ("sex", PARITY, {}),
        ("month", PARITY, {"site_column": "month"}),
        ("y", {"equalized_odds": 0.1}, {"label": "y"}),
    ],
)
def test_blank_rows_block_met_only_where_they_could_overturn_it(column, fairness, keys):
    log = fair_log(12000).with_row_index("person")
    few, many = (blanked(log, column, pl.col("person") % n == 0) for n in (200, 4))
    assert {entry["verdict"] for entry in judged(few, fairness, **keys)} == {"met"}
    for entry in judged(many, fairness, **keys):
        assert (entry["verdict"], entry["more_rows"]) == ("inconclusive", [])
        assert entry["unjudged_rows"] == 3000


def test_a_log_whose_refusals_are_blank_fails_the_release_gate(tmp_path):
    log = fair_log().with_columns(p=(pl.col("sex") == "m") | (pl.col("y") == 1))
    log.with_columns(p=pl.when("p").then(pl.lit("yes"))).write_csv(tmp_path / "log.csv")
    options = ["--prediction", "p", "--sensitive", "sex", "--fairness", "demographic_parity=0.1"]
    result = cli("audit", tmp_path / "log.csv", *options, "--fail-unless-met")
    assert result.returncode == 1 and "needs the blanks filled in" in result.stdout


def test_a_group_that_has_only_blank_decisions_is_not_forgotten():
    log = pl.concat([fair_log(), fair_log(3).with_columns(sex=pl.lit("x"), p=None)])
    (entry,) = judged(log)
    assert (entry["verdict"], entry["left_out"][0]["group"]) == ("inconclusive", "x")


def test_a_missing_label_is_no_blank_in_a_selection_rate():
    log = blanked(fair_log(), "y", pl.col("band") == "old")
    assert judged(log, label="y") == judged(fair_log())


def row(lowest):
    return st.tuples(*[st.integers(lowest, 1)] * 3)


@given(
    st.lists(row(0), max_size=12),
    st.lists(row(-1), min_size=1, max_size=3),
    st.sampled_from(list(DEFINITIONS.values())),
)
def test_no_way_of_filling_in_the_blanks_is_worse_than_the_worst_case(known, blanks, definition):
    rows = [*product((0, 1), repeat=3), *known]
    found = estimate(definition, [tally("g", ("a", "b"), *np.array(rows + blanks).T)])
    ways = [list(product(*((0, 1) if v < 0 else (v,) for v in row))) for row in blanks]
    filled = (np.array([*rows, *way]).T for way in product(*ways))
    gaps = [gap(definition, confusion(groups, 2, *rest)) for groups, *rest in filled]
    assert definition.excess(found.worst, found.worst_case) >= 0
    assert max(definition.excess(one, found.worst_case) for one in gaps) < 1e-12


@pytest.mark.parametrize("blank", [pl.lit(True), pl.col("skill") > 0])
def test_training_gives_no_guarantee_for_a_blank_column(blank):
    keys = {"sensitive": ["sex", "race"], "intersect": False, "guarantee": 0.9}
    keys |= {"fairness": {"demographic_parity": 0.4}, "training": {"rounds": 2}}
    tables = {"whole": people(3000), "blank": blanked(people(3000), "sex", blank)}
    run = evenhand.train(federation(tables, **keys))
    whole, site = (run.results["sites"][name] for name in tables)
    assert whole["guaranteed"] and not site["guaranteed"]
    assert site["fairness"]["demographic_parity"]["verdict"] == "inconclusive"
    assert any(text.startswith("No guarantee") for text in site["warnings"])
    assert "A part of this could not be judged" in run.report("blank")


@pytest.mark.parametrize(
    ("classes", "mark"),
    [(("0", "1"), ".a"), (("0", "1"), "-1"), (("0", "1"), "9"), (("no", "yes"), "maybe"),
     (("N", "Y"), "U"), (("2", "1"), "-99"), (("repaid", "default"), "Pending")],
)  # fmt: skip
def test_a_mark_for_unknown_that_counts_as_negative_is_pointed_out(classes, mark):
    log = fair_log(200)
    labels = pl.Series(classes).gather(log["y"])
    log = log.with_columns(y=labels.clone().scatter([3, 4], mark), p=labels)
    keys = {"prediction": "p", "label": "y", "sensitive": "sex", "positive": classes[1]}
    (warning,) = evenhand.audit(log, fairness=PARITY, **keys)["warnings"]
    assert f"'{mark}' in 'y' counts as negative (2 rows)" in warning and "`missing`" in warning
    assert evenhand.audit(log, fairness=PARITY, missing=[mark], **keys)["warnings"] == []


def test_training_points_out_marks_for_unknown_in_the_label_and_the_groups():
    table = people().cast({"y": pl.String})
    table = table.with_columns(table[name].clone().scatter([3, 4], ".a") for name in ("y", "sex"))
    run = evenhand.train(federation({"north": table}, positive=1, training={"rounds": 2}))
    said = " ".join(run.results["warnings"])
    assert "'.a' in 'y' counts as negative" in said and "'.a' counts as a group of 'sex'" in said


@pytest.mark.parametrize(
    ("classes", "positive"),
    [(["NO", ">30", "<30"], "<30"), ([0, 1, 2], 1), (list(range(11)), [0, 1]), ([-1, 1], 1)],
)
def test_further_classes_are_no_marks(classes, positive):
    log = fair_log(200).with_columns(y=np.resize(classes, 200), p=np.resize(classes, 200))
    keys = {"prediction": "p", "label": "y", "sensitive": "sex", "positive": positive}
    assert evenhand.audit(log, fairness=PARITY, **keys)["warnings"] == []
