"""The report as headless Chromium and Firefox lay it out and print it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from evenhand.report.html import render
from tests.browser import chromium, needs_chromium, probed, write_probe
from tests.evidence.builders import Site
from tests.firefox import firefox, needs_firefox
from tests.report.test_classes import with_classes
from tests.report.test_prediction import EIGHT, evidence, with_risk

WIDTHS = (1280, 390)
LONG_NAME = "<img src=x onerror=alert(1)>" + "Llanfair" * 15


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    odd = {LONG_NAME: Site(400, {LONG_NAME: 0.3, "ذكور 2": 0.69, "東京": 0.01}, column=LONG_NAME)}
    four = evidence(with_risk({name: Site() for name in "abc"} | {"d": Site(100)}))
    many = {f"site {index}": four[0].sites["a"] for index in range(21)}
    reports = {
        "four": render(*four),
        "one": render(*four, site="a"),
        "eight": render(*evidence(with_risk({"a": Site(8000, EIGHT)}))),
        "odd": render(*evidence(with_risk(odd))),
        "classes": with_classes().report(),
        "many": render(replace(four[0], sites=many)),
    }
    for name, report in reports.items():
        (folder / f"{name}.html").write_text(report, encoding="utf-8")
    return {name: folder / f"{name}.html" for name in reports}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("chromium", marks=needs_chromium),
        pytest.param("firefox", marks=needs_firefox),
    ],
)
def seen(request, pages, tmp_path_factory):
    """Each page's wide and narrow screen, and the report of eight groups in print."""
    folder = tmp_path_factory.mktemp(request.param)
    probe, pdf = write_probe(list(pages.values()), WIDTHS, "svg[role=img]"), folder / "eight.pdf"
    if request.param == "chromium":
        screens = probed(probe)
        chromium(folder, f"--print-to-pdf={pdf}", pages["eight"].as_uri())
    else:
        with firefox(folder) as browser:
            screens = json.loads(browser.text_of(probe, "pre"))
            browser.print(pages["eight"], pdf)
    wide, narrow = (dict(zip(pages, screens[start::2], strict=True)) for start in (0, 1))
    return SimpleNamespace(wide=wide, narrow=narrow, pdf=pdf)


def test_with_every_fold_open_it_fits_the_screen_and_fetches_nothing(seen):
    for screens in (seen.wide, seen.narrow):
        for name, screen in screens.items():
            faults = {key: screen[key] for key in ("overflow", "tablesCut", "fetched", "injected")}
            assert not any(faults.values()), (name, faults)
            assert min(screen["charts"]) > 90


def test_four_sites_fit_the_first_screen(seen):
    assert seen.wide["four"]["lastCardBottom"] < 700


def test_more_groups_do_not_make_it_longer_to_read(seen):
    for screens in (seen.wide, seen.narrow):
        assert screens["eight"]["height"] < 1.3 * screens["one"]["height"] < 2000


@pytest.mark.skipif(shutil.which("pdftotext") is None, reason="pdftotext is not on PATH")
def test_in_print_the_folds_are_open_and_nothing_runs_off_the_page(seen):
    command = ["pdftotext", "-bbox", seen.pdf, "-"]
    boxes = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    words = re.findall(r'xMax="([\d.]+)" yMax="[\d.]+">(.*?)</word>', boxes)
    text = " ".join(word for _, word in words)
    for part in ("Signature", "Precision of", "treat none", "who paid", "SHA-256"):
        assert part in text
    assert "28 comparisons" in text and "most clearly apart" not in text
    widths = [float(width) for width in re.findall(r'<page width="([\d.]+)"', boxes)]
    assert 3 <= len(widths) <= 7 and max(float(right) for right, _ in words) < widths[0] - 20
