"""`federation_fairness` under `[privacy] epsilon`."""

import pytest

import evenhand
from evenhand.errors import EvenhandError
from tests.support import federation


def test_it_is_refused():
    keys = {"privacy": {"epsilon": 1.0}, "federation_fairness": {"demographic_parity": 0.05}}
    with pytest.raises(EvenhandError, match="federation_fairness"):
        evenhand.train(federation(**keys))
