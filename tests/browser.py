"""Pages as headless Chromium lays them out and prints them."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

# Our pages run no script, so an outer page frames one at each width and measures it.
PROBE = """<pre></pre>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  Array.from(frames, ({document: page, performance}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fetched: performance.getEntriesByType("resource").length,
    charts: Array.from(page.querySelectorAll("CHARTS"), svg => svg.clientWidth),
    injected: page.querySelectorAll("img, script").length,
    firstCardTop: page.querySelector(".card").offsetTop,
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


def screens(page, widths, charts):
    """What `PROBE` measures at each width. `charts` is a CSS selector."""
    frames = "\n".join(f'<iframe src="{page.name}" width="{width}"></iframe>' for width in widths)
    probe = page.with_name("probe.html")
    probe.write_text(frames + PROBE.replace("CHARTS", charts))
    dom = chromium(page.parent, "--dump-dom", probe.as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
