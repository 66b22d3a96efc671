"""The report as headless Chromium lays it out and prints it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.report.html import render
from tests.evidence.builders import Site, build

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

# The report runs no script, so an outer page frames it at two widths and measures it.
PROBE = """<iframe src="report.html" width="1200"></iframe>
<iframe src="report.html" width="420"></iframe><pre></pre>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  Array.from(frames, ({document: page, performance}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fetched: performance.getEntriesByType("resource").length,
    charts: Array.from(page.querySelectorAll("svg[role=img]"), svg => svg.clientWidth),
    injected: page.querySelectorAll("img, script").length,
    firstVerdictTop: page.querySelector(".card").offsetTop,
  })))</script>"""


def chromium(folder, *arguments):
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [CHROMIUM, *flags, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=240).stdout


def write_report(folder, count):
    long_name = "<img src=x onerror=alert(1)>" + "Llanfair" * 15
    sites = {long_name: Site(400, {long_name: 0.3, "b": 0.69, "c": 0.01})}
    built = build(sites | {f"site {index}": Site(120) for index in range(count - 1)})
    report = folder / "report.html"
    report.write_text(render(build_results(*built), build_details(*built)), encoding="utf-8")
    return report


@pytest.mark.parametrize("sites", [3, 1000])
def test_it_fits_wide_and_narrow_screens_and_fetches_nothing(tmp_path, sites):
    write_report(tmp_path, sites)
    (tmp_path / "probe.html").write_text(PROBE)
    dom = chromium(tmp_path, "--dump-dom", (tmp_path / "probe.html").as_uri())
    wide, narrow = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert wide["firstVerdictTop"] < 650
    for screen in (wide, narrow):
        assert (screen["overflow"], screen["fetched"], screen["injected"]) == (0, 0, 0)
        assert min(screen["charts"]) > 90


def test_it_prints_in_a_few_pages_a_site(tmp_path):
    printed = tmp_path / "report.pdf"
    chromium(tmp_path, f"--print-to-pdf={printed}", write_report(tmp_path, 3).as_uri())
    assert 4 <= len(re.findall(rb"/Type /Page\b", printed.read_bytes())) <= 15
