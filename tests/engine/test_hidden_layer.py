"""`mlp`'s hidden layer is learned where the rows call for one, and left out where they do not."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import evenhand
from evenhand.encoding.agreement import agree_encoding
from evenhand.errors import EvenhandError
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites, simulate
from evenhand.learning import hidden_layer
from evenhand.learning.pretrained import Pretrained
from evenhand.models.parameters import HIDDEN_UNITS
from evenhand.pretraining import shared_fit
from evenhand.pretraining.coordinator import pretrain
from evenhand.pretraining.hidden import AskHiddenGradient
from tests.deploy.harness import SITES, Wired
from tests.engine.harness import accuracy, inputs, judged, train, training_problem, weights
from tests.support import federation, onnx_session

METHODS = ("fhn", "fedavg-finish", "local")
COLUMNS = ["a", "b", "c", "d"]


def crossed(a, b, c, d):
    """An exclusive-or, beside a column that goes with sex."""
    return 2 * np.sign(a * b) + c


def straight(a, b, c, d):
    return a - b + c


def table(rows, seed, logit=crossed):
    random = np.random.default_rng(seed)
    female, cells = random.random(rows) < 0.5, random.normal(size=(4, rows)).round(3)
    cells[2] -= female
    return pl.DataFrame(dict(zip(COLUMNS, cells, strict=True))).with_columns(
        y=(random.random(rows) < expit(logit(*cells))).astype(int),
        sex=np.where(female, "female", "male"),
    )


def tables(logit=crossed, rows=1_200):
    return {name: table(rows, 100 + at, logit) for at, name in enumerate(SITES)}


def has_layer(model):
    return model.parameters.output.any()


def best_auc(rows):
    return roc_auc_score(rows["y"], crossed(*rows[COLUMNS].to_numpy().T))


@pytest.fixture(scope="module")
def run():
    trained = evenhand.train(federation(tables(), model="mlp"))
    return evenhand.join(trained, "new", table(150, 110))


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_an_exclusive_or_and_its_risks_are_calibrated(method):
    fresh = table(10_000, 111)
    trained = evenhand.train(federation(tables(), model="mlp", method=method))
    risk = trained.model(SITES[0]).risk(fresh)
    assert roc_auc_score(fresh["y"], risk) > best_auc(fresh) - 0.05
    fitted = LogisticRegression(C=np.inf).fit(np.log(risk / (1 - risk))[:, None], fresh["y"])
    assert 0.8 < fitted.coef_.item() < 1.25


@pytest.mark.parametrize("method", METHODS)
def test_where_it_earns_nothing_the_model_is_the_additive_one(method):
    keys = {"method": method, "fairness": {}}
    network = train(tables(straight), model="mlp", **keys)
    additive = train(tables(straight), interactions=0, **keys)
    assert not any(has_layer(site.model) for site in network.sites)
    np.testing.assert_allclose(weights(network)[..., :1], weights(additive), atol=1e-3)


def test_a_site_alone_has_a_layer_of_its_own_unless_it_is_small():
    trained, _ = simulate(*inputs(tables() | {"tiny": table(100, 112)}, model="mlp"))
    assert [site.data.name for site in trained.sites if not has_layer(site.alone)] == ["tiny"]
    assert all(has_layer(site.model) for site in trained.sites)
    first, second, *_ = (site.alone.parameters.table[:, HIDDEN_UNITS] for site in trained.sites)
    assert not np.allclose(first, second)


def test_a_fifth_of_the_units_validate_with_all_their_rows():
    people = table(100, 113).with_row_index("person")
    (rows,) = training_problem({"only": pl.concat([people] * 3)}, unit="person").sites.rows
    validates = hidden_layer._validates(rows)
    assert validates.mean() == pytest.approx(0.2, abs=0.02)
    assert not set(rows.unit[validates]) & set(rows.unit[~validates])


def test_the_sums_are_the_packed_models_loss_and_its_gradient():
    problem = training_problem({"only": table(4, 114)} | tables(rows=100), model="mlp")
    model, rows = problem.model, hidden_layer.SplitRows(problem.sites, problem.model)
    point, direction = np.random.default_rng(0).normal(0, 0.3, (2, model.slots + 1, 17))

    def sums(at):
        return rows.sums(at[:, 0], at[:, 1:])

    step = 1e-7 * direction
    slope = (sums(point + step).losses[0] - sums(point - step).losses[0]) / 2e-7
    gradient = np.column_stack([sums(point).of_direct, sums(point).of_layer])
    assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-4)

    layer, design = point[:, 1:], problem.sites.stacked_design()
    units = (layer[design.index] * design.value[..., None]).sum(axis=1) + layer[-1]
    packed = model.apply(model.unpack(hidden_layer.as_weights(model, layer)), design)
    np.testing.assert_allclose(packed, hidden_layer.added_by(units), atol=1e-5)


@pytest.mark.parametrize("method", ["fhn", "fedavg-finish"])
def test_the_rounds_and_the_constraint_leave_it_alone_and_a_resumed_run_is_the_same(method):
    plan, holdings = inputs(tables(), model="mlp", method=method)
    checkpoints = []
    trained, last = simulate(
        plan, holdings, on_round=lambda *made: checkpoints.append(made[2]()), baselines=False
    )
    shared = trained.sites[0].model.model.unpack(Pretrained.among(last.arrays).weights)
    assert shared.output.any()
    for own in (site.model.parameters for site in trained.sites):
        np.testing.assert_allclose(own.table[:, 1:], shared.table[:, 1:], atol=1e-5)
        np.testing.assert_allclose(own.output, shared.output, atol=1e-5)
    resumed, _ = simulate(plan, holdings, resume=checkpoints[3], baselines=False)
    np.testing.assert_array_equal(weights(resumed), weights(trained))


def test_no_constraint_shapes_what_is_shared():
    def pretrained(**keys):
        plan, holdings = inputs(tables(), model="mlp", **keys)
        sites = LocalSites(SiteHost(plan, holdings), holdings)
        return pretrain(plan, sites, agree_encoding(plan, sites))[1].arrays()

    strict = pretrained(fairness={"equalized_odds": 0.01}, aim="training-rows")
    np.testing.assert_equal(strict, pretrained(fairness={}))


@pytest.mark.parametrize("method", ["fhn", "local"])
def test_a_constraint_holds_on_training_rows_and_the_pattern_survives_it(method):
    trained = train(tables(), model="mlp", method=method, fairness={"demographic_parity": 0.02})
    for site in trained.sites:
        assert demographic_parity_difference(**judged(trained, sites=[site])) <= 0.02
    assert accuracy(trained) > 0.75


def test_a_mitigation_that_trains_on_keeps_the_pattern_and_narrows_the_gap():
    plain, reweighed = (
        train(tables(), model="mlp", mitigation=name) for name in ("none", "reweighing")
    )
    gaps = [demographic_parity_difference(**judged(each)) for each in (plain, reweighed)]
    assert gaps[1] < gaps[0]
    assert accuracy(reweighed) > accuracy(plain) - 0.02


@pytest.mark.parametrize("method", ["fhn", "local"])
def test_a_monotone_column_bypasses_it(method):
    def twisted(a, b, c, d):
        return crossed(a, b, c, d) + d * (0.5 + 1.5 * np.sign(a))

    keys = {"model": "mlp", "method": method, "monotone": {"d": "up"}}
    model = evenhand.train(federation(tables(twisted), **keys)).model(SITES[0])
    grid = pl.DataFrame({"d": np.linspace(-3, 3, 25)})
    rows = table(40, 115).drop("d").join(grid, how="cross")
    for output in (model.risk(rows), model.decision_function(rows)):
        assert np.diff(output.reshape(40, -1)).min() >= -1e-12
    fresh = table(3_000, 116, twisted)
    assert roc_auc_score(fresh["y"], model.risk(fresh)) > 0.75


def test_a_small_newcomer_gets_the_federations_layer(run):
    fresh = table(5_000, 117)
    assert roc_auc_score(fresh["y"], run.model("new").risk(fresh)) > best_auc(fresh) - 0.03


def test_a_stored_run_and_its_onnx_file_predict_alike(run, tmp_path):
    fresh, model = table(500, 118), run.model("new")
    run.save(tmp_path / "run")
    decided = evenhand.predict(tmp_path / "run", fresh, site="new")
    evenhand.export(tmp_path / "run", tmp_path / "new.onnx", site="new")
    session = onnx_session((tmp_path / "new.onnx").read_bytes())
    prediction, score = session.run(None, {c: fresh[c].to_numpy()[:, None] for c in COLUMNS})
    assert prediction.tolist() == decided["prediction"].to_list() == model.predict(fresh).tolist()
    np.testing.assert_allclose(score, model.predict_proba(fresh)[:, 1], atol=1e-5)
    assert log_loss(fresh["y"], score) < 0.55


def test_a_deployed_run_that_takes_every_step_is_as_train_within_300_exchanges(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(shared_fit, "_TOLERANCE", -np.inf)
    monkeypatch.setattr(hidden_layer, "_DIRECT_TOLERANCE", -np.inf)
    monkeypatch.setattr(hidden_layer, "_PATIENCE", np.inf)
    keys = {"model": "mlp", "method": "fedavg-finish", "monotone": {"c": "up"}}
    three = {name: table(500, 100 + at) for at, name in enumerate(SITES[:3])}
    wired = Wired(tmp_path, tables=three, training={"knots": 6, "hidden": 8}, **keys)
    assert wired.train()["state"] == "finished"

    carried = [call.carried for call in wired.calls if call.site == SITES[0]]
    assert carried.count("AskHiddenGradient") > 50
    assert len(carried) + 2 * hidden_layer._MOST_STRETCHES <= 300
    fresh = table(2_000, 119)
    deployed = evenhand.load(wired.site_kits[SITES[0]].runs / "run-1").model().risk(fresh)
    simulated = evenhand.train(wired.file).model(SITES[0]).risk(fresh)
    np.testing.assert_allclose(deployed, simulated, atol=1e-3)
    assert roc_auc_score(fresh["y"], deployed) > 0.8


def test_a_site_refuses_to_sum_for_a_layer_that_the_run_does_not_have():
    plan, holdings = inputs()
    host = SiteHost(plan, holdings)
    encoding = agree_encoding(plan, LocalSites(host, holdings))
    direct = np.zeros(encoding.width + 1)
    with pytest.raises(EvenhandError, match="this run has none"):
        host.handle(AskHiddenGradient(encoding.to_json(), direct, direct[:, None]))
