"""`weight` and `unlabelled` in a deployed site's own file."""

import re

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.site import private_answers
from evenhand.deploy.study_terms import check_operators_file
from evenhand.federation.host import SiteHost
from evenhand.federation.private_host import PrivateHost
from evenhand.learning.group_scores import memberships
from evenhand.privacy import noise
from evenhand.protocol.messages import encode
from tests.deploy.harness import SITES, Wired, edit, federation_file, share
from tests.support import cli, federation, people

ROW = pl.int_range(pl.len())
UNLABELLED = {"unlabelled": "applicants.csv"}
TERMS = {"drop": ["race"]}  # A site's settings are built anew when the terms add to them.


def applicants():
    """With a category, a range and a stray word that no labelled row has."""
    return people(900, seed=5).with_columns(
        y=pl.lit("pending"),
        person=ROW - 100,
        colour=pl.when(ROW % 3 == 0)
        .then(pl.lit("violet"))
        .otherwise(pl.col("colour").str.to_uppercase()),
        income=pl.col("income") + 40,
        skill=pl.when(ROW == 7).then(pl.lit("high")).otherwise(pl.col("skill").cast(pl.String)),
        postcode=ROW % 4,
    )


def wired_in(folder, east, **keys):
    """Run from elsewhere, so a kit must name its site's files in full."""
    tables = {site: people(400, seed) for seed, site in enumerate(SITES[:3])}
    tables["east"] = tables["east"].with_columns(survey=1 + ROW % 5, person=ROW // 2)
    own = {"east": {"weight": "survey", "unit": "person"} | east}
    file = federation_file(
        folder / "data", tables=tables, sites=own, training={"rounds": 2}, **keys
    )
    applicants().write_csv(file.with_name("applicants.csv"))
    return Wired(folder, file)


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    return wired_in(tmp_path_factory.mktemp("unlabelled"), UNLABELLED)


def answers_of_east(wired, host, monkeypatch):
    """Before they are masked. A table of names is blinded afresh, but shows in later answers."""
    answers, handle = [], host.handle

    def recording(self, *arguments):
        answer = handle(self, *arguments)
        if self._holdings.sites[0].name == "east" and "Table" not in type(answer).__name__:
            answers.append(encode(answer))
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(host, "handle", recording)
        assert wired.train(terms=TERMS)["state"] == "finished"
    return answers


def test_no_unlabelled_row_changes_a_noisy_sum(tmp_path, monkeypatch):
    def with_one_secret(settings, secret, sites, by_tosses):
        return prepare(settings, 12345, sites, by_tosses=by_tosses)

    monkeypatch.setattr(noise, "with_gaussian", lambda values, deviation: values)
    monkeypatch.setattr(private_answers, "prepare", with_one_secret)
    answers, others = (
        answers_of_east(
            wired_in(tmp_path / name, own, privacy={"epsilon": 8}), PrivateHost, monkeypatch
        )
        for name, own in {"with": UNLABELLED, "without": {}}.items()
    )
    assert len(answers) > 5 and answers == others


def test_no_unlabelled_row_changes_a_message_though_they_steer_and_judge(
    wired, tmp_path, monkeypatch
):
    without = wired_in(tmp_path, {})
    answers, others = (answers_of_east(each, SiteHost, monkeypatch) for each in (wired, without))

    assert len(answers) > 30 and answers == others
    models, other_models = wired.models("run-1"), without.models("run-1")
    assert [site for site in models if models[site] != other_models[site]] == ["east"]

    edit(wired.file, '"label"', '"drop" = ["race"]\n"label"')
    local, rows = evenhand.train(wired.file), people(2000, seed=99)
    own = evenhand.load(wired.site_kits["east"].runs / "run-1")
    np.testing.assert_array_equal(own.model().predict(rows), local.model("east").predict(rows))
    results = own.results["sites"]["east"]
    assert results["weight"] == "survey" and results["rows"]["unlabelled"] > 500
    assert own.manifest["hashes"]["east"].keys() == {"east.csv", "applicants.csv"}

    # A gap that the site shares is its verdict's, so unlabelled people count toward its floor.
    share(east := wired.site_kits["east"], "gaps")
    edit(east.folder / "consent.toml", "# floor = 20", "floor = 50")
    shared = wired.resume("run-1")["shared"]["east"]["fairness"]["demographic_parity"]
    assert shared["gap"]["value"] == round(results["fairness"]["demographic_parity"]["test"], 3)
    checked = cli("deploy", "check", east.folder).stdout
    assert "east is ready" in checked
    # What it foretells is the interval's width had the rates come out equal.
    judged = results["fairness"]["demographic_parity"]
    foretold = float(re.search(r"'east': demographic_parity ([\d.]+) ", checked)[1])
    assert foretold == pytest.approx(judged["high"] - judged["test"], rel=0.25)

    applicants().head(899).write_csv(wired.file.with_name("applicants.csv"))
    assert f"'east' {wire.REFUSALS['changed']}" in wired.resume("run-1")["error"]


def test_neither_key_is_the_operator_s(wired, tmp_path):
    assert "survey" not in wired.operator_kit.federation_file.read_text()
    assert "applicants" not in wired.operator_kit.federation_file.read_text()
    for keys in ({"weight": "survey"}, {"sites": {"east": {"weight": "survey"}}}):
        operators = load_federation({"label": "y", "sites": {"east": {}}} | keys, needs_data=False)
        with pytest.raises(evenhand.EvenhandError, match="`weight` would have no effect"):
            check_operators_file(operators, operators.plan())
    at_top = {"label": "y", "unlabelled": "all.csv", "sites": {"east": {}}}
    with pytest.raises(evenhand.EvenhandError, match="at the top"):
        provision(load_federation(at_top, needs_data=False), tmp_path / "kits", "127.0.0.1", 1)


def test_in_a_private_run_no_unlabelled_row_moves_a_training_row():
    def training_rows(unlabelled):
        east = {"data": people(400), "unlabelled": people(unlabelled, seed=5).drop("y")}
        settings = federation({"east": None}, sites={"east": east}, guarantee=0.9)
        (site,) = prepare(load_federation(settings), 12345, ["east"], by_tosses=True).sites
        return site.train.source.tolist()

    assert training_rows(399) == training_rows(400)


def test_a_group_of_unlabelled_rows_alone_changes_none_that_a_site_names():
    def named(**east):
        settings = federation({"east": people(400)}, sites={"east": east})
        (site,) = prepare(load_federation(settings), 0).sites
        return [grouping.groups[group] for grouping, group in memberships(site.train, 10)]

    assert named(unlabelled=people(90, seed=5).with_columns(sex=pl.lit("another"))) == named()
