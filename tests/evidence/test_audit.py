import json
import subprocess
import sys
from functools import partial

import fairlearn.metrics as fairlearn
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_score, recall_score

import evenhand
from evenhand.fairness.definitions import DEFINITIONS
from tests.support import cli, people, refusal

PARITY = {"demographic_parity": 0.05}
EVERY = dict.fromkeys(DEFINITIONS, 0.5)
OPTIONS = ["--prediction", "p", "--sensitive", "sex", "--fairness", "demographic_parity=0.05"]

rows = st.lists(
    st.tuples(st.sampled_from("abcd"), st.integers(0, 1), st.integers(0, 1)), max_size=40
)


def decisions(rows=2000):
    return people(rows).with_columns(p=(pl.col("income") > 50).cast(pl.Int64))


def audit(frame, fairness=PARITY, **keys):
    keys = {"prediction": "p", "sensitive": "sex"} | keys
    return evenhand.audit(frame, fairness=fairness, **keys)["sites"]["all"]


def gaps(site):
    return {name: entry["test"] for name, entry in site["fairness"].items()}


def as_frame(rows):
    return pl.DataFrame(rows, schema=["sex", "y", "p"], orient="row")


@pytest.fixture
def file(tmp_path):
    decisions().write_csv(tmp_path / "decisions.csv")
    return tmp_path / "decisions.csv"


@settings(max_examples=15)
@given(rows, st.integers(0, 1))
def test_gaps_agree_with_fairlearn(extra, favourable):
    frame = as_frame([(g, y, p) for g in "abcd" for y in (0, 1) for p in (0, 1)] + extra)
    y, p = ((frame[name] == favourable).to_numpy().astype(int) for name in "yp")
    by = {"sensitive_features": frame["sex"].to_numpy()}
    precision = fairlearn.MetricFrame(metrics=precision_score, y_true=y, y_pred=p, **by)
    assert gaps(audit(frame, EVERY, label="y", favourable=favourable)) == pytest.approx(
        {
            "demographic_parity": fairlearn.demographic_parity_difference(y, p, **by),
            "equal_opportunity": fairlearn.equal_opportunity_difference(y, p, **by),
            "predictive_equality": fairlearn.false_positive_rate_difference(y, p, **by),
            "equalized_odds": fairlearn.equalized_odds_difference(y, p, **by),
            "accuracy_parity": fairlearn.accuracy_score_difference(y, p, **by),
            "predictive_parity": precision.difference(),
            "selection_ratio": fairlearn.demographic_parity_ratio(y, p, **by),
        }
    )


@settings(max_examples=15)
@given(rows.filter(len))
def test_rates_agree_with_fairlearn_when_it_is_told_that_undefined_is_not_zero(rows):
    frame = as_frame(rows)
    metrics = {
        "share selected": fairlearn.selection_rate,
        "true positive rate": partial(recall_score, zero_division=np.nan),
        "precision": partial(precision_score, zero_division=np.nan),
        "accuracy": accuracy_score,
    }
    sex, y, p = (column.to_list() for column in frame)
    expected = fairlearn.MetricFrame(metrics=metrics, y_true=y, y_pred=p, sensitive_features=sex)
    for group, entry in audit(frame, label="y")["groups"]["sex"].items():
        found = [
            np.nan if entry["rates"][name] is None else entry["rates"][name] for name in metrics
        ]
        assert found == pytest.approx(expected.by_group.loc[group].tolist(), nan_ok=True)


def test_selection_rates_need_no_label_and_count_rows_that_lack_one():
    frame = decisions()
    late = frame.with_columns(y=pl.when(pl.col("skill") > 0).then("y"))
    fairness = PARITY | {"equal_opportunity": 0.05}
    partly = audit(late, fairness, label="y")
    assert audit(frame)["accuracy"] is None
    assert partly["fairness"].items() > audit(frame)["fairness"].items()
    labelled = audit(late.drop_nulls(), fairness, label="y")["fairness"]["equal_opportunity"]
    for key in ("test", "low", "verdict"):
        assert partly["fairness"]["equal_opportunity"][key] == labelled[key]
    assert f"No label on {late['y'].null_count():,} rows" in partly["warnings"][-1]
    assert sum(group["rows"] for group in partly["groups"]["sex"].values()) == 2000


@pytest.mark.parametrize(
    ("labels", "predictions", "keys"),
    [
        (("deny", "grant"), ("Deny", "GRANT "), {"positive": "grant"}),
        (("deny", "grant"), ("deny", "grant"), {"favourable": "grant"}),
        (("deny", "grant"), (0, 1), {"positive": "grant"}),
        ((-1, 1), (False, True), {}),
        ((-1, 1), (0, 1), {}),
        ((0, 2), (0.0, 2.0), {"positive": 2}),
        ((0, 1), ("Low", "High"), {"positive": [1, "High"]}),
    ],
)
def test_the_words_for_the_classes_do_not_matter(labels, predictions, keys):
    frame = decisions()
    worded = frame.with_columns(
        y=pl.Series(labels).gather(frame["y"]), p=pl.Series(predictions).gather(frame["p"])
    )
    fairness = {"equal_opportunity": 0.05}
    assert gaps(audit(worded, fairness, label="y", **keys)) == gaps(
        audit(frame, fairness, label="y")
    )


def test_it_does_not_guess_which_word_a_decision_of_1_stands_for():
    frame = decisions().with_columns(y=pl.col("y").replace_strict({0: "repaid", 1: "default"}))
    with pytest.raises(evenhand.EvenhandError, match="--positive"):
        audit(frame, label="y", favourable="repaid")


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [((0, 1), (False, True)), (("no", "yes"), (0, 1)), ((-1, 1), (0, 1))],
)
def test_it_does_not_guess_what_1_means_where_the_positive_label_is_a_no(labels, predictions):
    truth = [0, 1, 1, 0, 1, 1]
    frame = pl.DataFrame(
        {
            "sex": list("ababab"),
            "y": pl.Series(labels).gather(truth),
            "p": pl.Series(predictions).gather(truth),
        }
    )
    with pytest.raises(evenhand.EvenhandError, match="--positive twice"):
        audit(frame, label="y", positive=labels[0])
    assert audit(frame, label="y", positive=[labels[0], predictions[0]])["accuracy"] == 1


@pytest.mark.parametrize(
    ("decision", "positive", "share"),
    [
        ("Low", [1, "High"], 0),
        ("High", [1, "High"], 1),
        (True, [0, False], 0),
        (False, [0, True], 0),
        (True, [1, 2], 1),
    ],
)
def test_one_decision_for_all_is_read_as_among_others(decision, positive, share):
    frame = pl.DataFrame({"sex": list("aabb"), "y": [0, 1, 0, 1], "p": [decision] * 4})
    assert audit(frame, label="y", positive=positive)["share_positive"] == share


def test_a_blank_group_or_decision_is_counted_and_is_no_group():
    frame = pl.DataFrame({"sex": ["a", "a", "b", None, "b"], "p": [1, 0, 1, 1, None]})
    site = audit(frame.to_pandas())
    assert (list(site["groups"]["sex"]), gaps(site)) == (["a", "b"], {"demographic_parity": 0.5})
    warnings = " ".join(site["warnings"])
    assert "1 row with no value for 'sex'" in warnings and "1 row with no decision" in warnings


def test_intersections_equal_a_joined_column_and_columns_can_be_judged_apart():
    frame = decisions().with_columns(both=pl.col("sex") + pl.col("race"))
    assert gaps(audit(frame, sensitive=["sex", "race"])) == gaps(audit(frame, sensitive="both"))
    apart = audit(frame, sensitive=["sex", "race"], intersect=False)
    columns = apart["fairness"]["demographic_parity"]["columns"]
    for name in ("sex", "race"):
        assert columns[name]["test"] == gaps(audit(frame, sensitive=name))["demographic_parity"]


def test_repeated_rows_of_a_unit_do_not_narrow_the_interval():
    once = decisions(200).with_row_index("patient")
    repeated = pl.concat([once] * 40)
    low = [
        audit(frame, unit=unit)["fairness"]["demographic_parity"]["low"]
        for frame, unit in ((once, None), (repeated, "patient"), (repeated, None))
    ]
    assert low[0] == pytest.approx(low[1]) and low[2] > low[0] + 0.1


def test_each_site_is_judged_on_its_own_rows(file):
    printed = json.loads(cli("audit", file, *OPTIONS, "--site-column", "Colour", "--json").stdout)
    assert printed["sites"] == {
        colour: audit(part) for (colour,), part in decisions().group_by("colour")
    }
    together = printed["federation"]["fairness"]
    assert {name: entry["test"] for name, entry in together.items()} == gaps(audit(decisions()))


def test_groups_on_the_command_line(file):
    rules = ["--groups", "skill=-1,1", "--groups", 'race={rest=["b","c"]}', "--no-intersect"]
    table = cli(
        "audit", file, *OPTIONS, "--sensitive", "skill", "--sensitive", "race", *rules
    ).stdout
    assert "skill = -1 to under 1" in table and "race = rest" in table


@pytest.mark.parametrize(
    ("tolerance", "statuses"), [(0.05, [0, 1, 1]), (0.38, [0, 0, 1]), (0.9, [0, 0, 0])]
)
def test_exit_status(file, tolerance, statuses):
    command = ["audit", file, *OPTIONS[:-1], f"demographic_parity={tolerance}"]
    flags = ["--json", "--fail-on-violation", "--fail-unless-met"]
    assert [cli(*command, flag).returncode for flag in flags] == statuses


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--fairness", "equalised_odds=0.1"], "Did you mean 'equalized_odds'"),
        (["--fairness", "equalized_odds=0.1"], "--label"),
        (["--fairness", "equalized_odds"], "NAME=TOLERANCE"),
        (["--fairness", "equalized_odds=nan"], "finite"),
        (["--fairness", "selection_ratio=0.8"], "favourable"),
        (["--favourable", "good"], "no value of the label"),
        (["--prediction", "skill"], "holds scores"),
        (["--prediction", "skill", "--label", "y", "--positive", "1"], "holds scores"),
        (["--prediction", "colour", "--label", "y"], "'blue', 'green', 'red'"),
        (["--sensitive", "rase"], "Did you mean 'race'"),
        (["--groups", "race=a b"], "cannot be read"),
        (["--groups", "skill=1"], "not a sensitive column"),
    ],
)
def test_mistakes(file, more, message):
    assert message in refusal("audit", file, *OPTIONS, *more)


def test_audit_loads_no_heavy_library(file):
    command = [sys.executable, "-X", "importtime", "-m", "evenhand", "audit", file, *OPTIONS]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"jax", "sklearn", "pandas", "matplotlib", "scipy.stats"}
