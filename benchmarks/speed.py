"""Whole processes, with start-up, compiling and the report, beside Fairlearn at each site alone.

If RELEASE_SOURCE names the `src` folder of an earlier release, that is timed too.
"""

import compileall
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import states, systems, training
from benchmarks.process import EVENHAND, ROOT, Cost, measure
from benchmarks.studies import Settings
from benchmarks.tables import COST_HEADER, cost_cells, print_table
from evenhand.errors import EvenhandError
from evenhand.experiments import federations

_REPEATS = 3
_RELEASE_SOURCE = os.environ.get("RELEASE_SOURCE", "")


class Job(NamedTuple):
    title: str
    settings: Callable[[], Settings] | None  # None asks only for the help
    status: int = 0
    has_peer: bool = False

    def cost(self, program: list[str]) -> Cost:
        if self.settings is None:
            return measure([*program, "--help"])
        return training.cost(self.settings(), program=program, status=self.status)


def _paper_job(model: str) -> Job:
    title = f"`fhn-paper` on Adult, 5,000 rounds of 50 steps, `{model}`"
    return Job(title, lambda: federations.adult() | {"method": "fhn-paper", "model": model})


JOBS = {
    "help": Job("`--help`", None),
    "mistake": Job("A mistake in the federation file", lambda: {"label": "y", "fairnes": {}}, 2),
    "paper logistic": _paper_job("logistic"),
    "paper additive": _paper_job("additive"),
    "adult": Job("Adult, 4 sites", federations.adult, has_peer=True),
    "acs": Job("ACS, 46 states of 500 rows", partial(states.federation, 500, 0), has_peer=True),
}


def run(jobs: Iterable[str] = JOBS, repeats: int = _REPEATS, with_peer: bool = True) -> None:
    programs, header = [EVENHAND], ["Job", *COST_HEADER, "Fairlearn's seconds", "Times faster"]
    if _RELEASE_SOURCE:
        programs.append(_release(Path(_RELEASE_SOURCE)))
        header += ["The release's seconds", "Ratio to the release"]
    rows = (_row(JOBS[job], programs, repeats, with_peer) for job in jobs)
    print_table(f"Speed: Evenhand's median of {repeats} runs", header, rows)


def _release(source: Path) -> list[str]:
    # Otherwise Python would find the installed Evenhand, and time it against itself.
    if not (source / "evenhand" / "__main__.py").exists():
        raise EvenhandError(f"RELEASE_SOURCE is {source}, which holds no package `evenhand`.")
    # Where Python may not write bytecode, whichever source lacked it would start more slowly.
    for folder in (source, ROOT / "src"):
        compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={source.resolve()}", *EVENHAND]


def _row(job: Job, programs: list[list[str]], repeats: int, with_peer: bool) -> list[str]:
    # The programs take turns, so that a busy spell on the machine slows them alike.
    turns = [[job.cost(program) for program in programs] for _ in range(repeats)]
    ours, *releases = (sorted(costs)[repeats // 2] for costs in zip(*turns, strict=True))
    beside = ["", ""]
    if with_peer and job.has_peer:
        peer = systems.peer_cost(systems.ALONE, job.settings(), 0)
        beside = [f"{peer.seconds:.1f}", f"{peer.seconds / ours.seconds:.1f}"]
    for release in releases:
        beside += [cost_cells(release)[0], f"{ours.seconds / release.seconds:.2f}"]
    return [job.title, *cost_cells(ours), *beside]
