"""Stores runs of the methods that now pretrain, from an installed Evenhand that writes format 2.

python -m tests.released.freeze_format_2
"""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import evenhand
from tests.released.freeze import stop_half_way

STORED = Path(__file__).parent / "format-2"
TABLES = Path(__file__).parent / "0.1.0" / "tables"
SETTINGS = TABLES / "additive.toml"
METHODS = ("fhn", "fedavg-finish", "local")


def scores(run):
    return {
        site: evenhand.predict(run, TABLES / "new.csv", site=site)["score"].round(6).to_list()
        for site in run.sites
    }


def joined(folder):
    """With a mitigation that has no repair, so that the scores are the solver's own."""
    return evenhand.join(folder, "east", TABLES / "east.csv", mitigation="reweighing")


def freeze(folder):
    folder.mkdir(parents=True)
    method = folder.name
    with suppress(KeyboardInterrupt):
        evenhand.train(SETTINGS, folder / "unfinished", method=method, progress=stop_half_way)
    run = evenhand.train(SETTINGS, folder / "finished", method=method)
    assert run.manifest["format"] == 2
    (run.path / "report.html").unlink()
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run.path, Path(scratch) / "run")
        (folder / "scores.json").write_text(json.dumps(scores(joined(copy))) + "\n")


if __name__ == "__main__":
    for name in METHODS:
        freeze(STORED / name)
