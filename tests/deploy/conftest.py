import os

import pytest

from evenhand.deploy.coordinator import presence


@pytest.fixture(scope="module", autouse=True)
def without_idle_waits():
    """In this process only. No test cuts the power, and a run would sync a thousand times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(presence, "_POLL_SECONDS", 0.01)
        yield
