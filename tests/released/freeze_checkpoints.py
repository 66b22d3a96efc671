"""Stores checkpoints of the installed Evenhand that hold each kind of state.

python -m tests.released.freeze_checkpoints
"""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import evenhand
from tests.support import federation

MITIGATED = {
    "east": {"mitigation": "lagrangian"},
    "north": {"mitigation": "reweighing"},
    "south": {"mitigation": "fairbatch"},
}
SETTINGS = {
    "fairfed": {"sites": MITIGATED},
    "global-reweighing": {},
}


def settings(method):
    keys = {"model": "logistic", "fairness": {"equalized_odds": 0.02}, "training": {"rounds": 4}}
    return federation(method=method, **keys, **SETTINGS[method])


def freeze(folder):
    folder.mkdir()
    for method in SETTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            run = evenhand.train(settings(method), Path(scratch) / "run")
            shutil.copy(run.path / "checkpoint.safetensors", folder / f"{method}.safetensors")


if __name__ == "__main__":
    freeze(Path(__file__).parent / version("evenhand") / "checkpoints")
