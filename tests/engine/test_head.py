"""`fhn` from sums: what its head finds, and what its probes do not give away."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.stats import ortho_group

from evenhand.errors import EvenhandError
from evenhand.federation.host import SiteHost
from evenhand.federation.local import join_sites, simulate
from evenhand.learning.site_rows import SiteRows
from evenhand.methods import fhn
from evenhand.pretraining import head
from evenhand.privacy.unsafe import UnsafeSum
from evenhand.protocol.messages import Done, SumRequest, encode
from tests.engine.harness import (
    accuracy,
    dense,
    inputs,
    of_a_kind,
    of_two_kinds,
    training_problem,
    weights,
)

SITES = 12


class Watched(NamedTuple):
    trained: object
    last: object
    exchanges: list
    differences: np.ndarray  # each site's, of length 1, which no message holds

    def of(self, kind):
        return [(request, reply) for request, reply in self.exchanges if isinstance(request, kind)]


def watch(tables, **keys):
    exchanges, differences, handle, probe = [], [np.ones((1, 1))], SiteHost.handle, head.probe

    def relay(host, request, positions=None):
        exchanges.append((request, handle(host, request, positions)))
        return exchanges[-1][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SiteHost, "handle", relay)
        patch.setattr(head, "probe", lambda own, v: differences.append(own) or probe(own, v))
        trained, last = simulate(*inputs(tables, fairness={}, **keys), baselines=False)
    return Watched(trained, last, exchanges, of_length_one(differences[-1]))


def of_length_one(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def tables(sites=SITES):
    """The first site alone has a colour, and it says much of the label."""
    made = of_two_kinds(sites, 200)
    is_pink = pl.col("y") & (pl.int_range(pl.len()) % 2 == 0)
    colour = pl.when(is_pink).then(pl.lit("pink")).otherwise("colour")
    return made | {"s0": made["s0"].with_columns(colour=colour)}


@pytest.fixture(scope="module")
def run():
    return watch(tables())


@pytest.fixture(scope="module")
def averaged():
    return watch(tables(), method="fedavg-finish")


def test_all_that_is_computed_from_rows_is_a_sum_and_the_coordinator_keeps_nothing_by_site(run):
    alone = {
        type(reply).__name__
        for request, reply in run.exchanges
        if not isinstance(request, SumRequest) and reply != Done()
    }
    assert alone == {"Columns"}
    kept = [a for name, a in run.last.arrays.items() if name.startswith(("coordinator", "pretr"))]
    assert len(run.last.arrays["pretrained.head"]) == 1
    assert not any(array.shape[0] == SITES for array in kept if array.ndim > 1)


def test_beside_coverage_and_probes_sites_send_just_what_they_do_under_averaging(run, averaged):
    ours = [
        reply for _, reply in run.exchanges if not isinstance(reply, head.Coverage | head.Probe)
    ]
    assert list(map(encode, ours)) == [encode(reply) for _, reply in averaged.exchanges]


def test_a_newcomer_finds_its_kind_from_a_few_rows_and_sends_nothing_of_them(run, averaged):
    few = {"new": of_a_kind(2_000, 77)}
    found = {}
    for method, trained in (("fhn", run), ("fedavg-finish", averaged)):
        plan, holdings = inputs(few, method=method, fairness={}, holdout=0.99)
        joined = join_sites(plan, trained.last, holdings, baselines=False)
        assert [sent.type for sent in joined.sites[0].sent] == ["Lacked"]
        found[method] = accuracy(joined)
    assert found["fhn"] > found["fedavg-finish"] + 0.05


def test_too_few_sites_give_up_the_head_and_are_never_probed():
    few, averaged = (watch(tables(7), method=method) for method in ("fhn", "fedavg-finish"))
    assert not few.of(head.AskCoverage | head.AskProbe)
    np.testing.assert_array_equal(weights(few.trained), weights(averaged.trained))


def test_no_linear_solve_finds_a_site_s_difference_even_from_the_weights_that_sites_keep(run):
    asked, sums = zip(*((q.direction, a.weighted) for q, a in run.of(head.AskProbe)), strict=True)
    assert len(sums) == SITES // 3

    def errors(directions, sums):
        solved, *_ = np.linalg.lstsq(directions @ run.differences.T, sums, rcond=None)
        return np.linalg.norm(solved - run.differences, axis=1)

    assert errors(np.array(asked), np.array(sums)).min() > 0.1
    # With as many probes as sites, the same solve succeeds.
    more = np.random.default_rng(0).normal(size=(SITES, len(asked[0])))
    more_sums = np.array([head.probe(run.differences, each).weighted for each in more])
    assert errors(more, more_sums).max() < 1e-6


def test_other_sites_would_give_the_same_probes_however_many_are_asked():
    """So no number of them, over all a run's restarts and later runs, settles a site's own."""
    random = np.random.default_rng(0)
    ours = of_length_one(random.normal(size=(SITES, 40)))
    others = ortho_group.rvs(SITES, random_state=random) @ ours
    # Bendel and Mickey's rotations then bring the rows back to length 1, one at a time.
    for _ in range(SITES - 1):
        gram = others @ others.T
        short, long = gram.diagonal().argmin(), gram.diagonal().argmax()
        below, between, above = gram[short, short] - 1, gram[short, long], gram[long, long] - 1
        angle = np.arctan((between + np.sqrt(between**2 - below * above)) / above)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        others[[short, long]] = turn @ others[[short, long]]

    assert np.abs(others @ ours.T).max() < 0.9
    for direction in np.eye(40):
        np.testing.assert_allclose(*(head.probe(z, direction).weighted for z in (ours, others)))


def test_a_weight_that_few_sites_have_rows_for_is_in_no_probe_and_no_pattern(run):
    (colour,) = (each for each in run.trained.encoding.features if each.name == "colour")
    assert colour.start == 0  # A category's slot is then its coordinate too.
    pink, red = map(colour.categories.index, ("pink", "red"))
    for request, _ in run.of(head.AskProbe):
        assert red in request.common and pink not in request.common
    patterns = run.last.arrays["pretrained.head"]
    assert patterns[:, red].all() and not patterns[:, pink].any()


def test_a_site_that_differs_far_more_than_the_rest_gets_no_pattern_to_itself():
    random = np.random.default_rng(0)
    differences = random.normal(size=(24, 300)) * np.append(1_000, np.ones(23))[:, None]
    differences[1:9] += random.normal(size=300)
    strengths, directions = head.components(
        lambda direction: head.probe(differences, direction).weighted, random.normal(size=300), 8
    )
    shares = (of_length_one(differences) @ directions.T) ** 2
    assert (strengths <= shares.sum(axis=0) + 1e-9).all()
    assert np.count_nonzero(strengths > 2) == 1 and shares[0, 0] < 0.05


def test_the_components_are_those_of_an_exact_decomposition():
    random = np.random.default_rng(1)
    differences = random.normal(size=(40, 3)) * [3, 2, 1] @ random.normal(size=(3, 60))
    differences = of_length_one(differences + random.normal(size=(40, 60)))
    found = head.components(lambda v: differences @ v @ differences, random.normal(size=60), 13)
    _, singular_values, directions = np.linalg.svd(differences)
    np.testing.assert_allclose(found.strengths[:3], singular_values[:3] ** 2, rtol=1e-6)
    np.testing.assert_allclose(
        np.abs(found.directions[:3] @ directions[:3].T), np.eye(3), atol=1e-4
    )


def test_probing_stops_when_the_sites_have_nothing_more_to_show():
    pattern, asked = np.array([0.6, 0.8, 0, 0]), []
    found = head.components(lambda v: asked.append(v) or 9 * (pattern @ v) * pattern, np.ones(4), 4)
    assert len(asked) == 2
    np.testing.assert_allclose(found.strengths, [9])


def test_an_embedding_is_the_likeliest_under_its_prior():
    problem = training_problem(of_two_kinds(2, 200))
    rows, sites = SiteRows(problem.sites, problem.model), problem.sites
    random = np.random.default_rng(0)
    patterns, logits = random.normal(size=(2, rows.basis.slots)), random.normal(size=320)
    found = fhn.embeddings(rows, logits, patterns, intercept_variance=4)

    for position, span in enumerate(sites.spans):
        features = dense(problem.model, sites.site_design(position)) @ patterns.T

        def loss(own, features=features, span=span):
            logit = logits[span] + features @ own[:2] + 2 * own[2]
            return (np.logaddexp(0, logit) - sites.label[span] * logit).sum() + own @ own / 2

        np.testing.assert_allclose(found[position], minimize(loss, np.zeros(3)).x[:2], atol=0.01)


@pytest.mark.parametrize(("site_count", "allowed"), [(7, 0), (8, 2), (12, 4), (5_000, 16)])
def test_a_site_refuses_more_probes_than_its_own_count_of_sites_allows(site_count, allowed, run):
    host = SiteHost(*inputs({"s1": tables()["s1"]}), site_count=site_count)
    (coverage, _), (first, _), *_ = run.of(head.AskCoverage | head.AskProbe)
    requests = [coverage, *(replace(first, direction=first.direction + n) for n in range(20))]
    answered = []
    with pytest.raises(UnsafeSum, match=f"at most {allowed} probes"):
        for request in requests:
            answered += [host.handle(request), host.handle(request)][1:]
    assert sum(isinstance(reply, head.Probe) for reply in answered) == allowed
    assert bool(answered) == bool(allowed)


def test_a_site_is_not_probed_under_another_method(run):
    host = SiteHost(*inputs(tables(), method="fedavg-finish"))
    with pytest.raises(EvenhandError, match="AskCoverage, no part of fedavg-finish"):
        host.handle(run.of(head.AskCoverage)[0][0])
