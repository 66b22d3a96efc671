"""What every method owes, whatever its rule."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import polars as pl
import pytest

from evenhand.config.plan import MethodName
from evenhand.encoding.messages import CategoryTable
from evenhand.encoding.name_table import names_in
from evenhand.federation.host import SiteHost
from evenhand.federation.local import join_sites, simulate
from evenhand.federation.messages import Finish, Repair
from evenhand.methods import METHODS
from evenhand.methods.base import method_of
from evenhand.protocol.messages import Done, SumRequest, decode, encode
from tests.engine.harness import accuracy, inputs, weights
from tests.support import people

NUMBER = 51.28125  # Exact in 32 bits, and inside the column's range.
TEXTS = ("rarecolour", "patientcode", "groupone", "grouptwo", str(NUMBER))
MARKERS = [text.encode() for text in TEXTS] + [np.array(NUMBER, t).tobytes() for t in "fd"]
STOP = 3
# On these rows a guess is right about half of the time, and the best rule with no gap 68%.
USEFUL = 0.64


def marked(rows, seed, **keys):
    row = pl.int_range(pl.len())
    return people(rows, seed, **keys).with_columns(
        record_id=pl.format("patientcode-{}-{}", pl.lit(seed), row),
        colour=pl.when(row < 3).then(pl.lit("rarecolour")).otherwise("colour"),
        income=pl.when(row < 3).then(NUMBER).otherwise("income"),
        sex=pl.col("sex").replace({"female": "groupone", "male": "grouptwo"}),
    )


def setting(method, scale=1, **keys):
    tables = {
        "large": marked(900 * scale, 0),
        "small": marked(300 * scale, 1, shift=0.5),
        "women": marked(400 * scale, 2, women=1),
    }
    training = {"rounds": 6, "knots": 8}
    if method == "fhn-paper":
        training |= {"rounds": 150, "hypernetwork_rate": 1e-3}
    track = {"track": "demographic_parity"} if METHODS[method].tracks else {}
    return inputs(tables, method=method, training=training, **track, **keys)


class Watched(NamedTuple):
    trained: object
    last: object
    midway: object
    exchanges: list


def watch(plan, holdings):
    """Every message goes through its wire form, as it would between machines."""
    exchanges, midway, handle = [], [], SiteHost.handle

    def relay(host, request, positions=None):
        reply = decode(encode(handle(host, decode(encode(request)), positions)))
        exchanges.append((request, reply))
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SiteHost, "handle", relay)
        trained, last = simulate(
            plan,
            holdings,
            baselines=False,
            on_round=lambda done, _, checkpoint: done == STOP and midway.append(checkpoint()),
        )
    return Watched(trained, last, midway[0], exchanges)


@pytest.fixture(scope="module", params=get_args(MethodName))
def method(request):
    return request.param


@pytest.fixture(scope="module")
def run(method):
    return watch(*setting(method))


def test_it_learns(method):
    assert accuracy(simulate(*setting(method, fairness={}), baselines=False)[0]) > 0.7


def test_a_constraint_leaves_a_useful_model(run):
    assert accuracy(run.trained) > USEFUL


def test_the_same_seed_gives_the_same_models_and_so_does_another_after_pretraining(method, run):
    plan, holdings = setting(method)
    again, _ = simulate(plan, holdings, baselines=False)
    other, _ = simulate(plan.model_copy(update={"seed": 1}), holdings, baselines=False)
    np.testing.assert_array_equal(weights(again), weights(run.trained))
    assert np.array_equal(weights(other), weights(run.trained)) == METHODS[method].pretrains


def test_a_resumed_run_equals_an_unbroken_one(method, run):
    resumed, _ = simulate(*setting(method), resume=run.midway, baselines=False)
    np.testing.assert_array_equal(weights(resumed), weights(run.trained))
    for ours, theirs in zip(resumed.sites, run.trained.sites, strict=True):
        np.testing.assert_array_equal(ours.curve.loss, theirs.curve.loss)
        assert ours.sent == theirs.sent


def test_a_site_with_one_group_gets_a_useful_model(run):
    women = run.trained.sites[-1]
    assert len(women.data.train.joint.groups) == 1
    assert np.isnan(women.curve.excess).all()
    share = women.data.train.label.mean()
    assert accuracy(run.trained, "train", [women]) > max(share, 1 - share) + 0.05


def test_held_out_labels_change_nothing(method, run):
    plan, holdings = setting(method)
    flipped = tuple(replace(s, test=replace(s.test, label=~s.test.label)) for s in holdings.sites)
    trained, _ = simulate(plan, replace(holdings, sites=flipped), baselines=False)
    np.testing.assert_array_equal(weights(trained), weights(run.trained))


def test_no_message_holds_a_value_of_a_row(run):
    sent = b"".join(encode(reply) for _, reply in run.exchanges)
    tables = [reply.table for _, reply in run.exchanges if isinstance(reply, CategoryTable)]
    sent += repr(list(map(names_in, tables))).encode()
    assert b"green" in sent  # A common category does leave, so the search can find one.
    assert [marker for marker in MARKERS if marker in sent] == []


def test_no_message_grows_with_the_rows(method, run):
    def shapes(exchanges):
        found = defaultdict(set)
        for _, reply in exchanges:
            # A histogram's length is the coordinator's choice of grid.
            if type(reply).__name__ != "Histograms":
                found[type(reply)].add(tuple(array.shape for array in reply.arrays().values()))
        return found

    assert shapes(watch(*setting(method, scale=2)).exchanges) == shapes(run.exchanges)


def test_a_method_that_claims_sums_asks_for_nothing_else(method, run):
    names = [type(request).__name__ for request, _ in run.exchanges]
    training = run.exchanges[names.index("Begin") :]
    asked = {
        isinstance(request, SumRequest) for request, reply in training if type(reply) is not Done
    }
    assert (asked == {True}) == method_of(setting(method)[0]).is_summed


def test_a_run_closes_with_the_finish_and_then_the_repair(run):
    assert [type(request) for request, _ in run.exchanges[-2:]] == [Finish, Repair]
    assert [reply for _, reply in run.exchanges[-2:]] == [Done(), Done()]


def test_a_newcomer_gets_a_model_and_the_federation_stays_as_it_was(method, run):
    before = {name: array.copy() for name, array in run.last.arrays.items()}
    plan, _ = setting(method)
    _, holdings = inputs({"new": marked(800, 9)})
    assert accuracy(join_sites(plan, run.last, holdings, baselines=False)) > USEFUL
    np.testing.assert_equal(run.last.arrays, before)
