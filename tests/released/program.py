"""A user's program, written against release 0.1.0. It must keep working unchanged."""

import json
import shlex

import numpy as np
import polars as pl
import typer

import evenhand
from evenhand.cli.app import app
from evenhand.experiments import datasets, federations, partitions
from tests.support import cli, people, write_federation

PARITY = {"demographic_parity": 0.1}
READING = {"encoding": "utf-8", "sheet": None, "decimal": "."}
NAMES = ["income", "skill", "colour", "sex", "race", "y"]
SITE_KEYS = {
    "rows", "accuracy", "majority_accuracy", "recall", "precision", "auc", "share_positive",
    "favourable", "fairness", "groups", "warnings",
}  # fmt: skip


def tables():
    return {"north": people(300, 0), "south": people(300, 1)}


def every_key():
    """One table of two sites, under every key of a federation file."""
    rows = pl.concat(table.with_columns(site=pl.lit(name)) for name, table in tables().items())
    rows = rows.with_row_index("person").with_columns(note=pl.lit("-"))
    return {
        "data": rows.filter(pl.col("person") % 3 > 0),
        "test": rows.filter(pl.col("person") % 3 == 0),
        "site_column": "site",
        "label": "y",
        "positive": [1],
        "favourable": 1,
        "features": ["income", "skill", "colour"],
        "drop": ["note"],
        "categorical": ["colour"],
        "sensitive": ["sex", "race"],
        "intersect": False,
        "groups": {"race": {"other": ["b", "c"]}},
        "use_sensitive": False,
        "fairness": PARITY,
        "method": "fhn",
        "model": "additive",
        "track": "demographic_parity",
        "mitigation": "lagrangian",
        "unit": "person",
        "holdout": {"last": 0.2},
        "exclude": {"colour": ["green"]},
        "columns": None,
        "missing": {"income": [-999]},
        **READING,
        "sites": {"north": {"guarantee": 0.9}, "south": {"decision": {"share": 0.3}}},
        "training": {
            "rounds": 2, "local_steps": 5, "batch_size": 32, "learning_rate": 0.5,
            "hypernetwork_rate": 0.5, "multiplier_rate": 0.5, "weight_decay": 0, "beta": 1,
            "epsilon": 1, "knots": 4, "hidden": 2,
        },
    }  # fmt: skip


def in_python(folder):
    """Returns one object of each kind that the functions give."""
    draft = _draft(folder)
    run = _train_and_join(folder)
    model = _serve(run, folder)
    settings = draft.settings | {"training": {"rounds": 2}}
    steps = []
    common = {"sites": ["north"], "force": True, "progress": lambda *step: steps.append(step)}
    comparison = evenhand.compare(
        settings, folder / "compared", methods=["local"], seeds=1, grid={"knots": [4]}, **common
    )
    comparison.save(folder / "compared")
    assert comparison.methods["method"].to_list() == ["local"] and comparison.shown == ("north",)
    assert comparison.sites.height == comparison.runs.height == 2
    assert comparison.grid.is_empty() and comparison.tables()[0].rows
    frontier = evenhand.frontier(
        settings, folder / "curve", tolerances=[0.05], method="fhn", seed=1, repeats=1, **common
    )
    frontier.save(folder / "curve")
    assert set(frontier.points["point"]) == {"own", "tried", "unconstrained"}
    assert (frontier.shown, frontier.left_out) == (("north",), ()) and frontier.tables()[0].rows
    assert steps[-1][0] == steps[-1][1]
    demo = evenhand.demo(
        folder / "demo",
        method="fedavg",
        seed=1,
        force=True,
        progress=None,
        trainer=lambda _, out, **options: evenhand.train(settings, out, **options),
    )
    assert demo.results["method"] == "fedavg"
    return {
        "draft": draft,
        "run": run,
        "model": model,
        "comparison": comparison,
        "frontier": frontier,
    }


def _draft(folder):
    for name, table in tables().items():
        table.write_csv(folder / f"{name}.csv", include_header=False)
    draft = evenhand.init(
        [folder / "north.csv", folder / "south.csv"],
        label="y",
        sensitive="sex",
        positive=1,
        site_column=None,
        fairness=PARITY,
        favourable=1,
        drop=["race"],
        columns=NAMES,
        missing=["-999"],
        out=folder / "drafted.toml",
        force=True,
        **READING,
    )
    assert draft.path.is_file() and list(draft.settings["sites"]) == ["north", "south"]
    assert all(isinstance(note, str) for note in draft.notes)
    return draft


def _train_and_join(folder):
    rounds = []
    run = evenhand.train(
        every_key(),
        folder / "run",
        method="fhn",
        seed=1,
        resume=False,
        force=True,
        progress=lambda done, total: rounds.append((done, total)),
    )
    assert rounds == [(0, 2), (1, 2), (2, 2)]
    assert run.path == folder / "run" and run.manifest["plan"]["seed"] == 1
    assert run.manifest["labels"] == {"positive": 1, "negative": 0}
    assert run.results.keys() == {"format", "method", "sites", "federation", "warnings"}
    north = run.results["sites"]["north"]
    assert run.results["format"] == 1 and north.keys() >= SITE_KEYS | {"guaranteed", "guarantee"}
    gap = north["fairness"]["demographic_parity"]
    assert gap["low"] <= gap["test"] <= gap["high"] and gap.keys() >= {"train", "verdict"}
    west = people(300, 2).with_row_index("person")
    evenhand.join(run, "west", west[:200], west[200:], fairness={}, force=True, favourable=0)
    run = evenhand.load(folder / "run").save(folder / "copy", force=True)
    assert run.sites == ("north", "south", "west") and "north" not in run.report("west")
    try:
        run.model("nowhere")
    except evenhand.EvenhandError as error:
        assert isinstance(error, ValueError)
    else:
        raise AssertionError("an unknown site was not refused")
    return run


def _serve(run, folder):
    rows = people(200, 3).filter(pl.col("colour") != "green")
    options = {"site": "north", "keep": ["sex", "y"], "explain": True, "on_warning": print}
    decided = evenhand.predict(run, rows, **options, **READING)
    reasons = [f"{part}_{rank}" for rank in (1, 2, 3) for part in ("reason", "value", "effect")]
    assert decided.columns == ["sex", "y", "prediction", "score", *reasons]
    for _ in range(2):  # A nightly job writes over its last output.
        assert evenhand.predict(run, rows, folder / "out.csv", **options) == rows.height
        evenhand.export(run, folder / "north.onnx", site="north")

    model = run.model("north")
    assert model.predict(rows).tolist() == decided["prediction"].to_list()
    assert np.allclose(model.predict_proba(rows)[:, 1], decided["score"])
    above = (decided["score"] > model.threshold_).to_list()
    assert (model.decision_function(rows) > 0).tolist() == above
    assert model.classes_.tolist() == [0, 1] and callable(model.fit)
    assert model.n_features_in_ == len(model.feature_names_in_) == 3

    audited = evenhand.audit(
        decided.with_row_index("person").with_columns(month=pl.lit("May")),
        prediction="prediction",
        sensitive=["sex"],
        fairness=PARITY,
        label="y",
        positive=1,
        favourable=1,
        site_column="month",
        unit="person",
        groups={"sex": {"women": ["female"]}},
        intersect=True,
        **READING,
    )
    assert audited["format"] == 1 and audited["sites"]["May"].keys() >= SITE_KEYS
    return model


def with_partitions():
    split = partitions.hold_out(people(400), 0.25, seed=1)
    assert isinstance(split, partitions.Split) and split.test.height == 100
    for dealt in (
        partitions.by_attribute(split, "sex", sites_per_value=1, seed=1),
        partitions.dirichlet(split, "sex", sites=2, alpha=50, seed=1),
        partitions.beta(split, "y", sites=2, rho=1, rows=(20, 40), seed=1),
        partitions.resample(split, sites=2, rows=(20, 40), seed=1),
    ):
        assert sorted(set(dealt.train[partitions.SITE])) == partitions.site_names(2)
    settings = federations.paper_sites("compas", dealt, "mixed", parity_tolerance=0.1)
    assert settings["sites"]["site-1"] == {"fairness": PARITY}


def with_public_data():
    assert datasets.adult().train.height + datasets.adult().test.height == 40_807
    assert datasets.compas().height == 6_172 and datasets.acs()["STATE"].n_unique() == 46
    assert len(datasets.hospitals()) == 4 and len(datasets.HOSPITAL_COLUMNS) == 14
    assert len(federations.adult("mixed", seed=1)["sites"]) == 4
    assert len(federations.compas("none", seed=1, parity_tolerance=0.1)["sites"]) == 4
    assert federations.skewed("adult", 50, seed=1, sites=2)["data"]["site"].n_unique() == 2
    assert federations.hospitals(tolerance=0.1)["fairness"] == {"equal_opportunity": 0.1}
    states = federations.acs_states()[:2]
    settings = federations.acs(50, seed=1, states=states, detailed=True, setting="none")
    assert settings["data"].height == 100


_READ = "--encoding utf-8 --sheet 1 --decimal ."
_HEADLESS = f"headless.csv --columns {','.join(NAMES)} {_READ}"
_AUDIT = "audit out.csv --prediction prediction --sensitive sex --fairness demographic_parity=1"
COMMANDS = [
    f"init {_HEADLESS} --label y --sensitive sex --positive 1 --favourable 1 --site-column race "
    "--fairness demographic_parity=0.1 --drop skill --missing -999 --out drafted.toml --force",
    "train federation.toml --out run --method fhn --seed 1 --force",
    "train federation.toml --out run --method fhn --seed 1 --resume",
    f"join run --site west --data {_HEADLESS} --test headless.csv --sensitive sex --favourable 1 "
    "--fairness equal_opportunity=0.1 --settings west.toml --force",
    f"predict run {_HEADLESS} --site west --keep sex --keep y --keep race --keep income --explain "
    "--out out.csv",
    "export run --site west --out west.onnx",
    "report run --site west --out west.html",
    "report run --site west --out west.html",
    f"{_AUDIT} --label y --positive 1 --favourable 1 --site-column race --unit income --intersect "
    f"--missing -999 {_READ} --fail-on-violation --fail-unless-met",
    f"{_AUDIT} --sensitive income --groups income=50 --no-intersect --json",
    "compare federation.toml --out compared --method local --seeds 1 --grid knots=4 --site north "
    "--force",
    "frontier federation.toml --out curve --tolerance 0.05 --method fhn --seed 1 --repeats 1 "
    "--site north --force",
]
# These take long, or need running processes or public data. Their own tests run them.
PARSED_COMMANDS = [
    "demo --out demo --method fhn --seed 1 --force --deployed",
    "reproduce fhn-table2 --out tables --seeds 1 --quick --resume --force",
    "deploy provision federation.toml --out kits --host localhost --port 8002",
    "deploy check kits/north",
    "deploy coordinator kits/coordinator --end-with-input",
    "deploy site kits/north --end-with-input",
    "deploy train kits/operator --run a --method fhn --seed 1 --without south --quorum 1 "
    "--timeout 5 --wait 5 --resume",
    "deploy status kits/operator --json",
    "deploy add-site kits --site west",
    "deploy join kits/operator --site west --run a --timeout 5 --wait 5",
    "deploy stop kits/operator --run-only",
    "deploy renew kits",
]


def in_a_shell(folder):
    """Call it with `folder` as the working directory."""
    write_federation(folder, tables(), training={"rounds": 2})
    people(300, 2).write_csv(folder / "headless.csv", include_header=False)
    (folder / "west.toml").write_text("decision = { share = 0.4 }")
    assert cli("--version").stdout.startswith("evenhand 0.")
    for line in COMMANDS:
        result = cli(*shlex.split(line))
        assert result.returncode == 0, result
        if "--json" in line:
            assert json.loads(result.stdout)["sites"]["all"]["rows"]["test"] == 300
    for line in PARSED_COMMANDS:
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("evenhand", words)
