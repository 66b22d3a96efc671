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
<script>
const all = (page, selector) => Array.from(page.querySelectorAll(selector));
const measured = ({document: page, performance}) => {
  const asItOpens = {
    height: page.body.offsetHeight,
    words: page.body.innerText.split(/\\s+/).length,
    firstCardTop: page.querySelector(".card")?.offsetTop,
    lastCardBottom: all(page, ".card").at(-1)?.getBoundingClientRect().bottom,
  };
  all(page, "details").forEach(fold => fold.open = true);
  return {
    ...asItOpens,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    tablesCut: all(page, ".scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
    fetched: performance.getEntriesByType("resource").length,
    charts: all(page, "CHARTS").map(svg => svg.getBoundingClientRect().width),
    injected: all(page, "img, script").length,
  };
};
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  Array.from(frames, measured))</script>"""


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


def write_probe(pages, widths, charts):
    """A page that frames each of `pages` at each width. `charts` is a CSS selector."""
    frames = [f'<iframe src="{p.name}" width="{w}"></iframe>' for p in pages for w in widths]
    probe = pages[0].with_name("probe.html")
    probe.write_text("\n".join(frames) + PROBE.replace("CHARTS", charts))
    return probe


def probed(probe):
    dom = chromium(probe.parent, "--dump-dom", probe.as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


def screens(page, widths, charts):
    """What `PROBE` measures at each width."""
    return probed(write_probe([page], widths, charts))
