"""The state that release 0.1.0 stored goes on under the names that it has today."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from evenhand.config import load_federation
from evenhand.config.plan import Training
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import join_sites, simulate
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import RunFolder
from tests.engine.harness import inputs, weights
from tests.released.freeze_checkpoints import SETTINGS, settings
from tests.support import people

STORED = RunFolder(Path(__file__).parent / "0.1.0" / "checkpoints")


@pytest.mark.parametrize("method", SETTINGS)
def test_more_rounds_from_the_releases_state_equal_those_from_todays(method):
    federation = load_federation(settings(method))
    plan, holdings = federation.plan(None, 0), prepare(federation, 0)
    stored, _ = read_checkpoint(STORED, f"{method}.safetensors")
    _, todays = simulate(plan, holdings, baselines=False)
    assert todays.arrays.keys() - stored.arrays.keys()  # Some names have changed.

    longer = plan.model_copy(update={"training": Training(rounds=stored.round + 2)})
    resumed = [
        weights(simulate(longer, holdings, resume=checkpoint, baselines=False)[0])
        for checkpoint in (stored, todays)
    ]
    np.testing.assert_allclose(*resumed, atol=0.01)


def test_a_site_joins_fhn_paper_from_the_releases_names():
    """Its checkpoint is too large to keep, so the names are put back by hand."""
    plan, holdings = inputs(method="fhn-paper", training={"rounds": 3})
    _, last = simulate(plan, holdings, baselines=False)
    arrays = {name.removesuffix("_moment"): array for name, array in last.arrays.items()}
    assert {"coordinator.first", "coordinator.second"} < arrays.keys()

    _, newcomer = inputs({"new": people(200, 9)})
    joined = [
        weights(join_sites(plan, checkpoint, newcomer, baselines=False))
        for checkpoint in (last, replace(last, arrays=arrays))
    ]
    np.testing.assert_array_equal(*joined)
