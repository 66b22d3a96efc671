"""The report as headless Chromium lays it out and prints it."""

import re

import pytest

from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.report.html import render
from tests.browser import chromium, needs_chromium, screens
from tests.evidence.builders import Site, build

pytestmark = needs_chromium


def write_report(folder, count):
    long_name = "<img src=x onerror=alert(1)>" + "Llanfair" * 15
    sites = {long_name: Site(400, {long_name: 0.3, "b": 0.69, "c": 0.01})}
    built = build(sites | {f"site {index}": Site(120) for index in range(count - 1)})
    report = folder / "report.html"
    report.write_text(render(build_results(*built), build_details(*built)), encoding="utf-8")
    return report


@pytest.mark.parametrize("sites", [3, 1000])
def test_it_fits_wide_and_narrow_screens_and_fetches_nothing(tmp_path, sites):
    wide, narrow = screens(write_report(tmp_path, sites), (1200, 420), charts="svg[role=img]")
    assert wide["firstCardTop"] < 650
    for screen in (wide, narrow):
        assert (screen["overflow"], screen["fetched"], screen["injected"]) == (0, 0, 0)
        assert min(screen["charts"]) > 90


def test_it_prints_in_a_few_pages_a_site(tmp_path):
    printed = tmp_path / "report.pdf"
    chromium(tmp_path, f"--print-to-pdf={printed}", write_report(tmp_path, 3).as_uri())
    assert 4 <= len(re.findall(rb"/Type /Page\b", printed.read_bytes())) <= 15
