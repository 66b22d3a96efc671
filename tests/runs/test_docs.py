"""The tutorial, word for word, and then the examples of the pages that build on it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import evenhand

DOCS = Path(__file__).parents[2] / "docs"


def follow(text, folder, languages=("sh", "toml", "python")):
    """Runs a page's blocks in order. A TOML block names its file in its first line."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    names = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language not in languages:
            continue
        if language == "toml":
            (folder / block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-ec", block], cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{block}\n{done.stderr}"
        else:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                exec(block, names)
    return names


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    text = (DOCS / "tutorial.md").read_text()
    follow(text[text.index("## 1.") :], folder)
    return folder


def test_the_tutorial_does_what_it_says(folder):
    run = evenhand.load(folder / "run")
    assert run.sites == ("city-bank", "credit-union", "online-lender", "village-coop")
    for site in run.results["sites"].values():
        (gap,) = site["fairness"].values()
        assert gap["train"] <= gap["tolerance"] and site["accuracy"] > site["majority_accuracy"]
    assert run.results["sites"]["online-lender"]["share_positive"] == pytest.approx(0.4, abs=0.03)
    assert not {"sex", "age"} & set(run.model("city-bank").feature_names_in_)
    assert pl.read_csv(folder / "log.csv").columns == ["sex", "repaid", "prediction", "score"]


def test_the_demo_is_labelled_and_leaves_a_template_that_repeats_it(folder):
    demo = evenhand.load(folder / "evenhand-demo")
    assert "Synthetic" in (demo.path / "report.html").read_text()
    assert evenhand.train(demo.path / "template/federation.toml").results == demo.results


def test_the_serving_examples_agree(folder):
    pytest.importorskip("onnxruntime")
    names = follow((DOCS / "serving.md").read_text(), folder)
    written = pl.read_csv(folder / "decisions.csv")["prediction"].to_list()
    assert written == names["decided"]["prediction"].to_list() == names["prediction"].tolist()
    assert list(names["by_sex"].index) == ["female", "male"]


def test_the_evidence_examples_run(folder):
    assert follow((DOCS / "evidence.md").read_text(), folder)


def test_the_api_example_saves_a_run(folder):
    follow((DOCS / "run-folder.md").read_text(), folder, ["python"])
    assert evenhand.load(folder / "two-lenders").sites == ("credit-union", "village-coop")
