"""What every kind of term owes, and a pair's way from the federation file to a decision."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand
from evenhand.models.model import Model
from evenhand.models.parameters import Parameters, pack
from evenhand.models.terms import TERM_KINDS, term_class
from tests.support import federation, onnx_session, people


def exclusive_or(rows, seed):
    """No sum over single columns can tell this label."""
    left, right = np.random.default_rng(seed).choice(["up", "down"], (2, rows))
    return people(rows, seed).with_columns(left=left, right=right, y=(left == right).astype(int))


def tables():
    return {"east": exclusive_or(800, 0), "west": exclusive_or(500, 1)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs") / "run"
    keys = {"fairness": {"demographic_parity": 0.02}, "interactions": [["left", "right"]]}
    evenhand.train(federation(tables(), **keys), folder)
    return evenhand.load(folder)


@pytest.fixture(scope="module")
def fitted_models(run):
    """Between them they have a term of every kind."""
    logistic = evenhand.train(federation(tables(), model="logistic"))
    return [each.model("east").site_model.fitted for each in (run, logistic)]


@pytest.mark.parametrize("kind", TERM_KINDS)
def test_a_term_keeps_to_its_own_slots(kind, fitted_models):
    model, position = next(
        (fitted.model, position)
        for fitted in fitted_models
        for position, term in enumerate(fitted.model.terms)
        if type(term) is term_class(kind)
    )
    awkward = pl.DataFrame({"income": [None, 1e30], "skill": [-1e30, None], "left": ["new", None]})
    encoded = model.encoding.transform(
        pl.concat([exclusive_or(50, 2), awkward], how="diagonal_relaxed")
    )
    term, slots = model.terms[position], model.term_slots[position]
    first = sum(earlier.entries for earlier in model.terms[:position])
    index, value = (each[:, first : first + term.entries] for each in model.design(encoded))

    assert index.shape == value.shape == (52, term.entries)
    assert slots.start <= index.min() <= index.max() < slots.stop and np.isfinite(value).all()
    penalties = term.penalties()
    assert all(each.shape == (term.slots,) and each.min() >= 0 for each in penalties)
    # The step from its last slot would tie it to the next term.
    assert penalties.smoothing[-1] == penalties.step_proximal[-1] == 0


def test_the_terms_effects_add_up_to_the_logit(fitted_models):
    for fitted in fitted_models:
        encoded = fitted.model.encoding.transform(exclusive_or(200, 2))
        effects = fitted.model.explain(fitted.parameters, encoded)
        assert_allclose(effects.sum(axis=1) + fitted.parameters.bias, fitted.logits(encoded))
        assert_allclose(effects.mean(axis=0), fitted.mean_effects(encoded), atol=1e-9)


@pytest.mark.parametrize("hidden", [0, 3])
def test_packing_loses_no_parameter(hidden, fitted_models):
    model, random = Model(fitted_models[0].model.encoding, hidden), np.random.default_rng(0)
    shapes = (model.slots, 1 + hidden), 1 + hidden, hidden
    parameters = Parameters(*(random.normal(size=shape).astype(np.float32) for shape in shapes))
    np.testing.assert_equal(model.unpack(pack(parameters)), parameters)


def test_a_term_over_two_columns_is_trained_constrained_and_drawn(run):
    for site in run.results["sites"].values():
        assert site["auc"] > 0.95
        assert site["fairness"]["demographic_parity"]["train"] <= 0.02
    assert "left × right" in run.report() and 'class="heat"' in run.report()


def test_it_serves_a_site_that_joins(run, tmp_path):
    joined = evenhand.join(run.save(tmp_path / "run"), "north", exclusive_or(300, 3))
    assert joined.results["sites"]["north"]["auc"] > 0.95


def test_its_two_columns_are_given_as_reasons(run):
    explained = evenhand.predict(run, exclusive_or(100, 2), site="east", explain=True)
    both = [set(row) == {"left", "right"} for row in explained["reason_1", "reason_2"].rows()]
    assert np.mean(both) > 0.9


def test_it_is_exported(run, tmp_path):
    rows = exclusive_or(100, 2)
    evenhand.export(run, tmp_path / "east.onnx", site="east")
    session = onnx_session(tmp_path / "east.onnx")
    columns = {each.name: rows[each.name].to_numpy()[:, None] for each in session.get_inputs()}
    _, scores = session.run(None, columns)
    assert_allclose(scores, evenhand.predict(run, rows, site="east")["score"], atol=1e-6)


def test_a_run_with_an_unknown_kind_of_term_is_refused(run, monkeypatch):
    monkeypatch.delitem(TERM_KINDS, "pair")
    with pytest.raises(evenhand.EvenhandError, match=r"'pair'.*Upgrade"):
        evenhand.predict(run.path, exclusive_or(5, 2), site="east")
