"""The finish and the repair, as steps that a coordinator orders."""

import numpy as np
import pytest

from evenhand import EvenhandError
from evenhand.federation.coordinator import coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites
from evenhand.federation.messages import Finish, Repair
from evenhand.learning.learner import Learner
from tests.engine.harness import inputs, weights


@pytest.fixture
def closed():
    """A host whose run has ended, and the requests that it got."""
    plan, holdings = inputs(training={"rounds": 3})
    host, requests = SiteHost(plan, holdings), []
    handle = host.handle
    host.handle = lambda request, *to: requests.append(request) or handle(request, *to)
    coordinate(plan, LocalSites(host, holdings))
    return host, requests


def final_weights(host):
    return weights(host.trained(alone=False, refit=False))


def test_nothing_is_trained_or_repaired_after_the_last_step(closed, monkeypatch):
    host, _ = closed
    expected = final_weights(host)
    monkeypatch.delattr(Learner, "train")
    monkeypatch.delattr(Learner, "repaired")
    np.testing.assert_array_equal(final_weights(host), expected)


def test_the_steps_can_be_ordered_again_and_follow_the_weights_handed_over(closed):
    host, requests = closed
    expected, finish = final_weights(host), requests[-2]

    host.handle(Finish(2 * finish.weights))
    host.handle(Repair())
    assert np.abs(final_weights(host) - expected).max() > 0.1

    host.handle(finish)
    host.handle(Repair())
    np.testing.assert_array_equal(final_weights(host), expected)


def test_a_repair_with_no_finish_is_refused(closed):
    host, requests = closed
    host.handle(next(request for request in requests if type(request).__name__ == "Begin"))
    with pytest.raises(EvenhandError, match="Repair before Finish"):
        host.handle(Repair())
