"""Stores runs of `fhn` from an installed Evenhand 0.4, whose coordinator keeps the embeddings.

python -m tests.released.freeze_format_4
"""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl

import evenhand
from tests.released.freeze import stop_half_way
from tests.support import people, write_federation

STORED = Path(__file__).parent / "format-4"
SETTINGS = STORED / "tables" / "federation.toml"
NEWCOMER = STORED / "tables" / "newcomer.csv"


def table(rows, seed):
    """`skill` counts the other way at every second site, so that the hypernetwork has work."""
    return people(rows, seed).with_columns(pl.col("skill") * (-1) ** seed)


def newcomers_risks(folder):
    return evenhand.join(folder, "new", NEWCOMER).model("new").risk(pl.read_csv(NEWCOMER))


def freeze():
    tables = {f"s{seed}": table(150, seed) for seed in range(4)}
    write_federation(SETTINGS.parent, tables, training={"rounds": 6})
    table(50, 5).write_csv(NEWCOMER)
    with suppress(KeyboardInterrupt):
        evenhand.train(SETTINGS, STORED / "unfinished", progress=stop_half_way)
    run = evenhand.train(SETTINGS, STORED / "finished")
    assert run.manifest["format"] == 4
    (run.path / "report.html").unlink()
    with tempfile.TemporaryDirectory() as scratch:
        risks = newcomers_risks(shutil.copytree(run.path, Path(scratch) / "run"))
    (STORED / "risks.json").write_text(json.dumps([round(float(risk), 6) for risk in risks]) + "\n")


if __name__ == "__main__":
    freeze()
