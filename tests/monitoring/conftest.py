import pytest

import evenhand
from tests.support import federation, people

FAIRNESS = {"demographic_parity": 0.1, "equalized_odds": 0.25}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Two sites, read back from their folder. Do not change it."""
    tables = {"north": people(4000, seed=1), "south": people(300, seed=2)}
    folder = tmp_path_factory.mktemp("monitored") / "run"
    evenhand.train(federation(tables, fairness=FAIRNESS, drop=["race"]), folder)
    return evenhand.load(folder)
