"""Under the methods that pretrain, only a site's last steps know of its constraint."""

import numpy as np
import pytest

import evenhand
from evenhand.federation.host import SiteHost
from evenhand.federation.local import join_sites, simulate
from evenhand.protocol.messages import encode
from tests.engine.harness import inputs, weights
from tests.support import SITES, federation, people

PRETRAINING = ["fhn", "fedavg-finish", "local"]
# `track` is given, since a file that has every site's keys would otherwise infer it from them.
SHARED = {
    "use_sensitive": True,
    "fairness": {},
    "track": "equal_opportunity",
    "training": {"rounds": 3},
}
TIGHT = {"fairness": {"demographic_parity": 0.01}}
OWN_KEYS = [
    TIGHT,
    TIGHT | {"aim": "training-rows"},
    {"fairness": {"equalized_odds": 0.1, "accuracy_parity": 0.05}},
    {"fairness": {"selection_ratio": 0.9}, "favourable": 0},
    TIGHT | {"decision": {"share": 0.2}},
    TIGHT | {"decision": {"cost_ratio": 3}},
    *(
        TIGHT | {"mitigation": name}
        for name in ("thresholds", "reweighing", "fairbatch", "fairrep", "none")
    ),
]


def transcript(method, **own_keys):
    """Every message of a run and of a join as it would be sent, and the sites that result."""
    keys = SHARED | {"method": method, "sites": {"east": own_keys, "new": own_keys}}
    plan, holdings = inputs(**keys)
    sent, handle = [], SiteHost.handle

    def recording(host, request, positions=None):
        reply = handle(host, request, positions)
        sent.extend([encode(request), encode(reply)])
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SiteHost, "handle", recording)
        trained, last = simulate(plan, holdings, baselines=False)
        newcomer = inputs({"new": people(seed=9)}, **keys)[1]
        joined = join_sites(plan, last, newcomer, baselines=False)
    return sent, trained, joined


@pytest.fixture(scope="module", params=PRETRAINING)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def free(method):
    return transcript(method)


@pytest.mark.parametrize("own_keys", OWN_KEYS, ids=str)
def test_no_message_no_risk_and_no_other_site_depends_on_it(own_keys, method, free):
    sent, trained, joined = transcript(method, **own_keys)
    free_sent, free_trained, free_joined = free

    assert sent == free_sent
    np.testing.assert_array_equal(weights(trained)[1:], weights(free_trained)[1:])
    for ours, theirs in ((trained, free_trained), (joined, free_joined)):
        np.testing.assert_equal(ours.sites[0].risk.parameters, theirs.sites[0].risk.parameters)
    if own_keys.get("mitigation") not in ("thresholds", "none"):  # which leave the weights alone
        assert not np.array_equal(weights(trained)[0], weights(free_trained)[0])


@pytest.mark.parametrize(("tolerance", "is_reserved"), [(0.3, True), (0.01, False)])
def test_a_guarantee_shows_only_if_it_reserves_rows(tolerance, is_reserved, method, free):
    sent, trained, _ = transcript(method, fairness={"demographic_parity": tolerance}, guarantee=0.9)
    assert (trained.sites[0].data.reserved is not None) == is_reserved
    assert (sent != free[0]) == is_reserved


def test_the_risk_that_is_served_is_the_score_of_a_run_with_no_constraint(method):
    rows = people(1_000, seed=100)
    tight, free = (
        evenhand.train(federation(method=method, **keys)) for keys in (TIGHT, {"fairness": {}})
    )
    for site in SITES:
        risk = tight.model(site).risk(rows)
        np.testing.assert_array_equal(risk, free.model(site).risk(rows))
        np.testing.assert_allclose(risk, free.model(site).predict_proba(rows)[:, 1], rtol=1e-12)
        assert (tight.model(site).predict(rows) != free.model(site).predict(rows)).mean() > 0.05


@pytest.mark.parametrize("keys", [{}, {"mitigation": "fairbatch"}, {"model": "mlp"}], ids=str)
def test_a_change_of_seed_on_the_same_split_changes_no_score(keys, method):
    settings = federation(method=method, holdout={"last": 0.2}, **keys)
    first, second = (evenhand.train(settings, seed=seed) for seed in (100, 101))
    rows = people(2_000, seed=100)
    for site in SITES:
        scores = [run.model(site).predict_proba(rows) for run in (first, second)]
        np.testing.assert_array_equal(*scores)
        assert 0.1 < first.model(site).predict(rows).mean() < 0.9
