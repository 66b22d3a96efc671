"""Stores runs, decisions and the surface of the installed Evenhand.

python -m tests.released.freeze
"""

import json
import signal
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import evenhand
from tests.released import program, surface
from tests.support import people, write_toml

COMMON = {
    "label": "y",
    "sensitive": ["sex"],
    "missing": {"income": [-999]},
    "fairness": {"demographic_parity": 0.1},
    "training": {"rounds": 6, "hidden": 3},
    "sites": {"north": {"data": "north.csv"}, "south": {"data": "south.csv"}},
}
RUNS = {
    "additive": {},
    "logistic": {"model": "logistic", "method": "fairfed", "decision": {"share": 0.3}},
    "mlp": {"model": "mlp", "fairness": {"equalized_odds": 0.1}},
    "thresholds": {"mitigation": "thresholds", "use_sensitive": True},
    "fairrep": {"mitigation": "fairrep", "use_sensitive": True},
    "guarantee": {"guarantee": 0.9, "fairness": {"demographic_parity": 0.3}},
    "joined": {"sensitive": ["sex", "race"], "intersect": False},
    "unfinished": {},
}


def write_tables(folder):
    folder.mkdir(parents=True)
    sizes = {"north": 500, "south": 300, "west": 200, "east": 200, "new": 60}
    for seed, (name, rows) in enumerate(sizes.items()):
        unknown = pl.Series(np.arange(rows) % 20 == 7)
        table = people(rows, seed)
        table.with_columns(table["income"].set(unknown, -999)).write_csv(folder / f"{name}.csv")
    for name, keys in RUNS.items():
        write_toml(folder / f"{name}.toml", COMMON | keys)


def stop_half_way(done, total):
    if done == total // 2:
        signal.raise_signal(signal.SIGINT)


def freeze(folder):
    tables, runs = folder / "tables", folder / "runs"
    write_tables(tables)
    for name in RUNS:
        if name == "unfinished":
            with suppress(KeyboardInterrupt):
                evenhand.train(tables / f"{name}.toml", runs / name, progress=stop_half_way)
            continue
        run = evenhand.train(tables / f"{name}.toml", runs / name)
        if name == "joined":
            run = evenhand.join(run, "west", tables / "west.csv", decision={"cost_ratio": 2})
        if name != "additive":
            (run.path / "report.html").unlink()  # Nothing reads it, and one example is enough.
        for site in run.sites:
            out = folder / "decisions" / f"{name}-{site}.csv"
            evenhand.predict(run, tables / "new.csv", out, site=site, explain=name != "mlp")
    with tempfile.TemporaryDirectory() as scratch:
        returned = program.in_python(Path(scratch))
    described = {
        "functions": surface.functions(),
        "members": {name: surface.members(one) for name, one in returned.items()},
        "commands": surface.commands(),
        "keys": surface.keys(),
    }
    (folder / "surface.json").write_text(json.dumps(described, indent=1) + "\n")


if __name__ == "__main__":
    freeze(Path(__file__).parent / version("evenhand"))
