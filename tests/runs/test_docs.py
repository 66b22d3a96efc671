"""The tutorial word for word, the examples of the pages that build on it, and every link."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import evenhand

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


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


def test_the_tutorial_of_differing_tables_does_what_it_says(folder, tmp_path):
    shutil.copytree(folder / "evenhand-demo/template", tmp_path / "evenhand-demo/template")
    text = (DOCS / "tutorial-differing.md").read_text()
    follow(text[text.index("The demo's synthetic") :], tmp_path)

    run = evenhand.load(tmp_path / "run")
    assert "principal" in run.model("bank").feature_names_in_
    assert "credit_history_years" not in run.model("online").feature_names_in_
    applicant = pl.read_csv(tmp_path / "union.csv").head(1)
    by_age = pl.concat(applicant.with_columns(age=age) for age in (25, 60))
    online, union = (run.model(site).decision_function(by_age) for site in ("online", "union"))
    assert online[1] - online[0] > union[1] - union[0] + 0.2
    health, changes = (
        json.loads((tmp_path / name / "monitor.json").read_text()) for name in ("health", "changes")
    )
    assert health["drifted"] == ["debt_to_income"]
    assert [bool(period["drifted"]) for period in health["periods"]] == [False] * 4 + [True] * 2
    assert 0 < changes["against"]["changed"] < 0.03 * 3000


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


def test_the_estimators_example_runs(folder):
    names = follow((DOCS / "estimator.md").read_text(), folder)
    assert names["search"].best_score_ > 0.75 and len(names["risks"]) == len(names["y"])


def test_the_api_example_saves_a_run(folder):
    follow((DOCS / "run-folder.md").read_text(), folder, ["python"])
    assert evenhand.load(folder / "two-lenders").sites == ("credit-union", "village-coop")


def prose(page):
    """A Markdown file without its code blocks, whose comments would pass for headings."""
    text = page.read_text(encoding="utf-8")
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """GitHub's anchor for each heading: lower case, no punctuation, and hyphens for spaces."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_relative_link_and_anchor_resolves():
    pages = [ROOT / "README.md"]
    for folder in ("docs", "benchmarks", "src", "tests"):
        pages += (ROOT / folder).rglob("*.md")
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]
    assert broken == []


def test_a_missing_page_and_a_missing_anchor_are_broken_links(tmp_path):
    (tmp_path / "other.md").write_text("## 1. `results.json`\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#1-resultsjson) [c](gone.md) [d](other.md#comment) [e](#end)"
    )
    assert list(broken_links(page)) == ["gone.md", "other.md#comment", "#end"]
