"""`[privacy] epsilon` in `train`, and in what comes after it."""

import sys
from typing import get_args

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.api.run import finished_run
from evenhand.config import load_federation
from evenhand.config.plan import MethodName
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.federation.local import simulate
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.messages import Begin
from evenhand.federation.private_coordinator import coordinate, shared_model
from evenhand.federation.private_host import PrivateHost, SharedModel
from evenhand.privacy import noise
from evenhand.privacy.accountant import NoisyRequest, Unaccounted
from evenhand.private_fit.messages import AskSchema
from evenhand.protocol.messages import Message, encode
from evenhand.store.folder import CHECKPOINT
from tests.support import cli, federation, onnx_session, people, refusal, write_federation

KEYS = {"privacy": {"epsilon": 2.0}, "training": {"rounds": 10}}
SECRET = "secret-shade"


def seed_noise(patch, seed):
    """As large as the real noise, which `test_accounting` checks, but the same in every test."""
    random = np.random.default_rng(seed)

    def with_gaussian(values, deviation):
        return values + random.normal(0, deviation, len(values)).astype(np.int64)

    patch.setattr(noise, "with_gaussian", with_gaussian)


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    seed_noise(monkeypatch, 0)


def tables(rows=1500):
    """A fifth of north's rows have a category that no other site has."""
    made = {name: people(rows, seed) for seed, name in enumerate(("east", "north", "south"))}
    is_secret = pl.int_range(pl.len()) % 5 == 0
    shade = pl.when(is_secret).then(pl.lit(SECRET)).otherwise("colour")
    return made | {"north": made["north"].with_columns(colour=shade)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    with pytest.MonkeyPatch.context() as patch:
        seed_noise(patch, 1)
        told = cli("train", write_federation(folder, tables(), **KEYS), "--out", folder / "run")
    assert told.returncode == 0 and "private at epsilon 2, delta 1e-06" in told.stdout
    return folder


def test_the_results_and_the_report_state_what_was_spent(folder):
    run = evenhand.load(folder / "run")
    assert run.results["privacy"] == {"epsilon": pytest.approx(2), "delta": 1e-6}
    assert run.results["privacy"]["epsilon"] <= 2
    page = run.report("east")
    assert "spent ε = 2" in page and "Not protected" in page and "the same models" not in page
    assert "privacy" not in evenhand.train(federation(), method="local").results


def test_each_constraint_holds_on_the_exact_rows(folder):
    for site in evenhand.load(folder / "run").results["sites"].values():
        assert site["fairness"]["demographic_parity"]["train"] <= 0.05
        assert site["accuracy"] > site["majority_accuracy"] + 0.05


def test_no_category_name_reaches_the_shared_model_or_another_site(folder):
    run = evenhand.load(folder / "run")
    checkpoint = (folder / "run" / CHECKPOINT).read_bytes()
    assert b"colour" in checkpoint and not any(w in checkpoint for w in (b"secret", b"green"))
    for site in run.sites:
        assert (SECRET in str(finished_run(run).site_model(site).encoding)) == (site == "north")
        assert (SECRET in run.report(site)) == (site == "north")


def test_a_stored_run_serves_exports_and_is_monitored(folder):
    run, new = evenhand.load(folder / "run"), people(400, 9)
    decided = evenhand.predict(run, new, site="north", explain=True, risk=True)
    assert (decided["prediction"] == new["y"]).mean() > 0.6
    evenhand.export(run, folder / "served.onnx", site="north")
    session = onnx_session(folder / "served.onnx")
    cells = {each.name: new[each.name].to_numpy()[:, None] for each in session.get_inputs()}
    assert (session.run(None, cells)[0].ravel() == decided["prediction"].to_numpy()).all()
    shifted = new.with_columns(pl.col("income") + 20)
    assert evenhand.monitor(run, shifted, site="east")["drifted"] == ["income"]


def test_a_newcomer_spends_nothing_and_gains(folder, tmp_path):
    run = evenhand.load(folder / "run").save(tmp_path / "run")
    keys = {"test": people(3000, 8), "fairness": {}}
    joined = evenhand.join(run, "new", people(30, 7), **keys)
    results = evenhand.load(tmp_path / "run").results
    alone = federation({"new": people(30, 7)}, sites={"new": keys})
    assert results["sites"]["new"]["auc"] > evenhand.train(alone).results["sites"]["new"]["auc"]
    assert results["privacy"] == run.results["privacy"]
    assert "spent no privacy budget" in joined.report("new")


def test_a_retraining_stays_near_and_keeps_the_split(folder):
    earlier, new = evenhand.load(folder / "run"), people(2000, 9)
    later = evenhand.train(folder / "federation.toml", seed=5, from_run=earlier)
    afresh = evenhand.train(folder / "federation.toml", seed=5)
    before, *after = (run.model("east").predict(new) for run in (earlier, later, afresh))
    assert np.mean(before != after[0]) < np.mean(before != after[1])
    assert not any("cannot be found" in w for w in later.results["sites"]["east"]["warnings"])
    with pytest.raises(EvenhandError, match="had `epsilon`"):
        evenhand.train(federation(tables()), from_run=earlier)


def test_one_table_of_all_sites_is_routed_to_models_with_their_own_encodings():
    table = pl.concat(rows.with_columns(site=pl.lit(name)) for name, rows in tables(400).items())
    settings = federation({}, data=table, site_column="site", **KEYS)
    run = evenhand.train(settings)
    together = evenhand.predict(run, table)["prediction"]
    for name in run.sites:
        is_here = table["site"] == name
        assert (
            together.filter(is_here).to_numpy() == run.model(name).predict(table.filter(is_here))
        ).all()


def mean_auc(settings, **options):
    return np.mean(
        [s["auc"] for s in evenhand.train(settings, **options).results["sites"].values()]
    )


def test_small_sites_gain_and_lose_nothing_where_noise_hides_all():
    small = {f"site{seed}": people(40, seed) for seed in range(12)}
    fresh = {name: {"test": people(1500, 99)} for name in small}

    def auc(**keys):
        return mean_auc(federation(small, sites=fresh, fairness={}, **keys))

    alone = auc(method="local")
    assert auc(privacy={"epsilon": 0.01}) > alone - 0.003
    assert auc(privacy={"epsilon": 50}) > alone + 0.005


def test_sites_are_told_to_doubt_the_shared_models_as_the_noise_grows():
    def doubts(epsilon):
        loaded = load_federation(federation(tables(), **KEYS | {"privacy": {"epsilon": epsilon}}))
        plan, holdings = loaded.plan(), prepare(loaded, 0)
        sites = LocalSites(PrivateHost(plan, holdings, {}), holdings)
        return shared_model(coordinate(plan, sites)).doubts

    clear, noisy = doubts(500.0), doubts(1.0)
    assert len(noisy) == 2 and (clear < 0.02).all() and (5 * clear < noisy).all() and max(noisy) < 1


def test_a_site_keeps_the_hidden_layer_that_it_finds_alone():
    def exclusive_or(seed):
        return people(1500, seed).with_columns(y=(pl.col("income") > 50) ^ (pl.col("skill") > 0))

    made = {f"site{seed}": exclusive_or(seed) for seed in range(3)}
    assert mean_auc(federation(made, model="mlp", fairness={}, **KEYS)) > 0.9


def test_a_site_is_told_when_noise_hid_all_or_a_column_is_borrowed():
    hidden = evenhand.train(federation(privacy={"epsilon": 0.001})).results["sites"]["east"]
    assert any("noise hid every column" in warning for warning in hidden["warnings"])
    made = tables() | {"east": people(300).with_columns(skill=0.5)}
    warnings = evenhand.train(federation(made, **KEYS)).results["sites"]["east"]["warnings"]
    assert "Taken back in, with the shared model's weights: 'skill'." in warnings
    assert not any("noise hid" in warning for warning in warnings)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "logistic", "monotone": {"skill": "down"}},
        {"interactions": [["income", "colour"]], "monotone": {"skill": "down"}},
        {"method": "fedavg", "monotone": {"skill": "down"}},
    ],
)
def test_a_monotone_column_stays_in_order(keys):
    run = evenhand.train(federation(**KEYS, **keys))
    rising = people(1, 0).drop("skill").join(pl.DataFrame({"skill": [-2.0, 0, 2]}), how="cross")
    assert (np.diff(run.model("east").predict_proba(rising)[:, 1]) <= 1e-9).all()


def test_a_dictionary_gives_a_site_values_that_it_has_not_seen():
    made = tables() | {"east": people(1500).filter(pl.col("colour") != "red")}
    dictionary = {
        "colour": {"values": ["red", "blue", "green", SECRET]},
        "income": {"range": [0, 120]},
    }
    run = evenhand.train(federation(made, dictionary=dictionary, fairness={}, **KEYS))
    red, blue = (people(200).with_columns(colour=pl.lit(shade)) for shade in ("red", "blue"))
    lead = run.model("east").predict_proba(red) - run.model("east").predict_proba(blue)
    assert lead[:, 1].mean() > 0.04


def test_sites_may_lack_columns_reverse_labels_and_ask_for_guarantees():
    made = tables(3000) | {"west": people(300, 5).with_columns(y=1 - pl.col("y"))}
    own = {
        "east": {"drop": ["income"]},
        "south": {"guarantee": 0.9, "fairness": {"demographic_parity": 0.2}},
    }
    sites = evenhand.train(federation(made, sites=own, **KEYS)).results["sites"]
    assert "reversed" in sites["west"]["warnings"][0] and sites["west"]["auc"] > 0.7
    assert sites["south"]["guaranteed"] is not None and sites["east"]["auc"] > 0.6


def test_a_resume_goes_on_with_the_noise_that_was_drawn(monkeypatch):
    loaded = load_federation(federation(tables(), **KEYS))
    plan, holdings, saved = loaded.plan(), prepare(loaded, 0), {}
    simulate(plan, holdings, on_round=lambda n, _, make: saved.update({n: make()}), baselines=False)
    draws, draw = [], noise.with_gaussian
    monkeypatch.setattr(noise, "with_gaussian", lambda *given: draws.append(1) or draw(*given))
    trained, _ = simulate(plan, holdings, resume=saved[6], baselines=False)
    assert len(draws) == 4 + 2  # the rounds that were left, and the two sums about gaps
    assert trained.sites[0].spent.epsilon == pytest.approx(2)


def test_the_host_answers_nothing_but_what_is_accounted_for():
    loaded = load_federation(federation(**KEYS))
    host = PrivateHost(loaded.plan(), prepare(loaded, 0), {})
    for method in get_args(MethodName):
        __import__(f"evenhand.methods.{method.replace('-', '_')}")
    others = [
        kind
        for kind in Message.types.values()
        if not issubclass(kind, NoisyRequest | AskSchema | Begin | SharedModel)
    ]
    assert len(others) > 40
    for kind in others:
        with pytest.raises(Unaccounted):
            host.handle(object.__new__(kind))


def test_the_schema_is_the_same_whatever_the_rows():
    def schema(rows):
        loaded = load_federation(federation({"a": rows}, **KEYS))
        return encode(PrivateHost(loaded.plan(), prepare(loaded, 0), {}).handle(AskSchema()))

    other = people(90, 1).with_columns(income=pl.lit("text"), colour=pl.int_range(90))
    assert schema(people()) == schema(other)


def test_local_sends_nothing():
    run = evenhand.train(federation(**KEYS), method="local")
    assert run.results["privacy"]["epsilon"] == 0
    assert "NoisySum" not in run.report()


@pytest.mark.parametrize(
    "method", ["fhn-paper", "fair-fedavg", "fairfed", "global-reweighing", "fedfb"]
)
def test_a_method_that_cannot_honour_epsilon_is_refused(method):
    with pytest.raises(EvenhandError, match=rf"{method} cannot honour .*epsilon`, since \w+"):
        evenhand.train(federation(**KEYS), method=method)


@pytest.mark.parametrize(
    "privacy", [{"epsilon": 0}, {"epsilon": True}, {"delta": 1}, {"floor": 0}, {"epsilom": 1}]
)
def test_a_bad_setting_is_named(tmp_path, privacy):
    file = write_federation(tmp_path, privacy=privacy)
    assert next(iter(privacy)) in refusal("train", file, "--out", tmp_path / "run")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    monkeypatch.setattr(noise, "opendp", noise.opendp.__wrapped__)
    with pytest.raises(EvenhandError, match=r"\.\[privacy\]"):
        evenhand.train(federation(**KEYS))
