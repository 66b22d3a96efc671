"""One run at the coordinator: trains or admits a site, and keeps the run's folder."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from evenhand.config.names import counted
from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Attendance, Patience, Roster, Transport
from evenhand.deploy.coordinator.remote_sites import RemoteSites
from evenhand.deploy.coordinator.sum_history import enter_cohort
from evenhand.deploy.run_summary import as_results
from evenhand.deploy.state_files import read_json, write_json
from evenhand.errors import EvenhandError
from evenhand.federation.coordinator import admit, coordinate
from evenhand.federation.trained import Checkpoint
from evenhand.methods.base import method_of
from evenhand.privacy.secure_sum import FEWEST_SITES, fewest_terms
from evenhand.report.html import render
from evenhand.store.checkpoints import checkpoint_bytes, read_checkpoint
from evenhand.store.files import sync_folder, write_file
from evenhand.store.folder import CHECKPOINT, RunFolder
from evenhand.store.folder import REPORT as PAGE

REPORT = "report.json"


@dataclass
class Report:
    """All that the coordinator knows of a run. `shared` has the sites that hold their model."""

    name: str
    identity: str
    version: str  # of the Evenhand that started it
    label: str
    plan: dict[str, Any]
    cohort: list[str]
    patience: dict[str, Any]
    state: Literal["running", "stopped", "finished"] = "running"
    error: str | None = None
    rounds_done: int = 0
    rounds: int | None = None
    seconds_per_round: float | None = None
    joined: list[str] = field(default_factory=list)
    missed: dict[str, list[int]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    shared: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**read_json(folder / REPORT))

    def forget_absences_after(self, rounds_done: int) -> None:
        """A round that was under way is played again, perhaps with a site that had missed it."""
        kept = {
            site: [round_ for round_ in missed if round_ <= rounds_done]
            for site, missed in self.missed.items()
        }
        self.missed = {site: missed for site, missed in kept.items() if missed}


def least_quorum(plan: Plan, cohort: list[str]) -> int:
    """The fewest sites that can carry a round. Raises if the cohort is too small for the method."""
    if not method_of(plan).is_summed:
        return len(cohort) // 2 + 1
    if len(cohort) < FEWEST_SITES:
        raise EvenhandError(
            f"{plan.method} runs on secure sums, which need {FEWEST_SITES} sites, and this run has "
            f"{counted(len(cohort), 'site')}. Add a site, or use --method fhn."
        )
    return fewest_terms(cohort)


class CoordinatedRun:
    def __init__(self, kit: Path, report: Report, transport: Transport) -> None:
        self.report = report
        self.cancelled = threading.Event()
        self._kit, self._transport = kit, transport
        self._folder = RunFolder(kit / "runs" / report.name)
        self._plan = Plan.model_validate(report.plan)
        self._roster: Roster | None = None
        self._times: list[float] = []

    @property
    def awaited(self) -> tuple[str, ...]:
        return self._roster.awaited if self._roster else ()

    def save(self) -> None:
        write_json(self._folder.path / REPORT, asdict(self.report))

    def save_page(self) -> None:
        write_file(self._folder.path / PAGE, render(as_results(asdict(self.report))))

    def train(self) -> None:
        """Starts, or goes on from the checkpoint. After the last round it only hands out models."""
        report, resume = self.report, self._checkpoint()
        report.forget_absences_after(resume.round if resume else 0)
        patience = Patience(**report.patience)
        with self._sites(report.cohort, patience, resume) as (roster, sites):
            if resume is not None:
                roster.gather()

            def on_round(done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
                # First, so that no checkpoint is on disk without the absences that led to it.
                self._note_progress(done, total)
                write_file(self._folder.path / CHECKPOINT, checkpoint_bytes(checkpoint()))
                sync_folder(self._folder.path)
                sites.reached(done)

            coordinate(self._plan, sites, resume=resume, on_round=on_round)
            report.shared |= sites.close()
            for site in set(roster.names) - report.shared.keys():
                report.problems[site] = roster.problem(site)

    def join(self, site: str, patience: Patience) -> None:
        checkpoint = self._checkpoint()
        assert checkpoint is not None
        with self._sites([site], patience, checkpoint) as (roster, sites):
            admit(self._plan, checkpoint, sites)
            if not (shared := sites.close()):
                raise EvenhandError(f"The joining site {roster.problem(site)}.")
            self.report.shared |= shared
            self.report.joined.append(site)

    def _checkpoint(self) -> Checkpoint | None:
        if not self._folder.holds(CHECKPOINT):
            return None
        return read_checkpoint(self._folder, CHECKPOINT)[0]

    @contextmanager
    def _sites(
        self, cohort: list[str], patience: Patience, resume: Checkpoint | None
    ) -> Iterator[tuple[Roster, RemoteSites]]:
        report = self.report
        opening = wire.OpenRun(
            report.name,
            report.identity,
            wire.own_version(),
            report.label,
            report.plan,
            cohort,
            joining=cohort != report.cohort,
            rounds_done=resume.round if resume else -1,
        )
        attendance = Attendance(report.missed, report.problems)
        roster = Roster(self._transport, opening, patience, attendance, self.cancelled)
        self._roster = roster

        @cache
        def before_sum() -> None:
            if resume is None:
                enter_cohort(self._kit / "cohorts.json", roster.shares_totals)

        try:
            yield roster, RemoteSites(roster, self._folder.path / "sums", before_sum)
        finally:
            roster.close()

    def _note_progress(self, done: int, total: int) -> None:
        self._times = [*self._times[-100:], time.monotonic()]
        if seconds := [end - start for start, end in pairwise(self._times)]:
            self.report.seconds_per_round = round(statistics.median(seconds), 3)
        self.report.rounds_done, self.report.rounds = done, total
        self.save()
