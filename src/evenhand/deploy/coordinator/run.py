"""One run at the coordinator: trains or admits a site, and keeps the run's folder."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise

from evenhand.config.names import listed
from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.bound_verdicts import judged_bounds
from evenhand.deploy.coordinator.consortium import consortium_of
from evenhand.deploy.coordinator.presence import Attendance, Presence
from evenhand.deploy.coordinator.remote_sites import RemoteSites
from evenhand.deploy.coordinator.stored_runs import REPORT_FILE
from evenhand.deploy.coordinator.sum_history import SumHistory, check_noisy_cohort
from evenhand.deploy.coordinator.transport import Transport
from evenhand.deploy.held_out_sum import cautions
from evenhand.deploy.kits.credentials import read_certificate
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.run_report import Patience, RunReport, sites_without_model
from evenhand.deploy.run_summary import ALONE
from evenhand.deploy.state_files import write_json
from evenhand.encoding.features import Encoding
from evenhand.errors import EvenhandError
from evenhand.evidence.codec import to_json
from evenhand.federation import private_coordinator
from evenhand.federation.coordinator import admit, coordinate
from evenhand.federation.trained import Checkpoint
from evenhand.report.consortium import render_consortium
from evenhand.store.checkpoints import checkpoint_bytes, read_checkpoint
from evenhand.store.files import sync_folder, write_file
from evenhand.store.folder import CHECKPOINT, REPORT, RunFolder

# `seconds_per_round` is the median of this many latest rounds, which bounds its cost in a long run.
_TIMED_ROUNDS = 100


class CoordinatedRun:
    def __init__(self, kit: Kit, report: RunReport, transport: Transport) -> None:
        self.report = report
        self.cancelled = threading.Event()
        self._kit = kit
        self._transport = transport
        self._folder = RunFolder(kit.runs / report["name"])
        self._plan = Plan.model_validate(report["plan"])
        self._history = SumHistory(kit.folder)
        self._presence: Presence | None = None
        self._round_ends: deque[float] = deque(maxlen=_TIMED_ROUNDS + 1)

    @property
    def awaited(self) -> tuple[str, ...]:
        return self._presence.awaited if self._presence else ()

    @property
    def reasons(self) -> dict[str, str]:
        """Why the awaited sites are out, where they have said."""
        return self._presence.reasons_given(self.awaited) if self._presence else {}

    def save_report(self) -> None:
        write_json(self._folder.path / REPORT_FILE, self.report)

    def save_page(self) -> None:
        write_file(self._folder.path / REPORT, render_consortium(consortium_of(self.report)))

    def train(self) -> None:
        """Starts, or goes on from the checkpoint. After the last round it only hands out models."""
        if self._is_alone():
            self._train_alone()
        else:
            self._train_together()

    def join(self, site: str, patience: Patience) -> None:
        checkpoint = None if self.report.get("alone") else self._read_checkpoint()
        with self._connect([site], patience, checkpoint) as presence:
            sites = self._remote_sites(presence, is_new_cohort=False)
            if checkpoint is None:
                presence.require(1, [site])
            elif self._plan.is_private:
                private_coordinator.admit(self._plan, checkpoint, sites)
            else:
                admit(self._plan, checkpoint, sites)
            if not (shared := sites.close(self._plan, self.report.get("bounds", {}))):
                raise EvenhandError(f"The joining site {presence.problem(site)}.")
            self.report["shared"] |= shared
            self.report["joined"].append(site)

    def _train_together(self) -> None:
        report = self.report
        resume = self._read_checkpoint() if self._folder.holds(CHECKPOINT) else None
        self._forget_absences_after(resume.round if resume else 0)
        report["warnings"] = about_leavers = self._leavers_behind_noise()
        with self._connect(report["cohort"], report["patience"], resume) as presence:
            sites = self._remote_sites(presence, is_new_cohort=resume is None)
            if resume is not None:
                presence.wait_for_absent()
            plan, on_round = self._plan, partial(self._save_round, sites)
            if plan.is_private:
                last = private_coordinator.coordinate(plan, sites, resume=resume, on_round=on_round)
            else:
                earlier = None if resume else self._earlier()
                last = coordinate(plan, sites, resume=resume, on_round=on_round, earlier=earlier)
            report["warnings"] = [*last.encoding.warnings, *about_leavers]
            if plan.federation_fairness:
                self._judge_bounds(last, sites)
            self._close(sites, presence)

    def _judge_bounds(self, last: Checkpoint, sites: RemoteSites) -> None:
        self._write_checkpoint(last)  # It now has the prices that a newcomer is to pay.
        bounds = judged_bounds(self._plan, last, sites)
        self.report["bounds"] = {name: to_json(bound) for name, bound in bounds.items()}
        self.report["warnings"] += cautions(bounds, is_private=self._plan.is_private)

    def _is_alone(self) -> bool:
        """Under `local`, sites do without a common encoding where its sums would be refused."""
        report = self.report
        is_undecided = not (report.get("alone") or self._folder.holds(CHECKPOINT))
        if self._plan.method == "local" and not self._plan.is_private and is_undecided:
            cohort = report["cohort"]
            if self._history.unwilling(dict.fromkeys(cohort, False)):
                with self._connect(cohort, report["patience"], None) as presence:
                    presence.require(len(cohort), cohort)
                    unwilling = self._history.unwilling(presence.shares_totals)
                if unwilling and self._plan.federation_fairness:
                    raise EvenhandError(
                        "`federation_fairness` needs sums over the sites, which would show the "
                        f"coordinator the counts of {listed(unwilling)}. Remove it, or have each "
                        'of those share "totals".'
                    )
                report["alone"] = bool(unwilling)
        return report.get("alone", False)

    def _train_alone(self) -> None:
        """Each site trains as it closes the run."""
        report = self.report
        report["warnings"] = [ALONE]
        self.save_report()
        with self._connect(report["cohort"], report["patience"], None) as presence:
            if not report["shared"]:
                presence.require(presence.quorum, presence.cohort)
            self._close(self._remote_sites(presence, is_new_cohort=False), presence)

    def _close(self, sites: RemoteSites, presence: Presence) -> None:
        self.report["shared"] |= sites.close(self._plan, self.report.get("bounds", {}))
        for site in sites_without_model(self.report):
            self.report["problems"][site] = presence.problem(site)

    def _leavers_behind_noise(self) -> list[str]:
        """A warning, where a run is let through only because it is private."""
        cohort = self.report["cohort"]
        leavers = self._history.unwilling(dict.fromkeys(cohort, True))
        if not (self._plan.is_private and leavers):
            return []
        return [
            f"Earlier runs summed over {listed(leavers)} too. Beside theirs, this run's totals "
            "show the coordinator roughly what was left out, up to this run's noise."
        ]

    def _read_checkpoint(self) -> Checkpoint:
        checkpoint, _ = read_checkpoint(self._folder, CHECKPOINT)
        return checkpoint

    def _earlier(self) -> Encoding | None:
        """The encoding of the run that this one retrains."""
        if (name := self.report.get("from_run")) is None:
            return None
        checkpoint, _ = read_checkpoint(RunFolder(self._kit.runs / name), CHECKPOINT)
        return checkpoint.encoding

    def _forget_absences_after(self, rounds_done: int) -> None:
        """A round that was under way is played again, perhaps with a site that had missed it."""
        still_missed = {}
        for site, rounds in self.report["missed"].items():
            if earlier := [round_ for round_ in rounds if round_ <= rounds_done]:
                still_missed[site] = earlier
        self.report["missed"] = still_missed

    @contextmanager
    def _connect(
        self, cohort: list[str], patience: Patience, resume: Checkpoint | None
    ) -> Iterator[Presence]:
        report = self.report
        open_run = wire.OpenRun(
            run=report["name"],
            identity=report["identity"],
            version=wire.own_version(),
            label=report["label"],
            plan=report["plan"],
            cohort=cohort,
            joining=cohort != report["cohort"],
            terms=report.get("terms", {}),
            from_run=report.get("from_run"),
            alone=report.get("alone", False),
            rounds_done=resume.round if resume else wire.BEFORE_TRAINING,
        )
        attendance = Attendance(report["missed"], report["problems"])
        root = read_certificate(self._kit.root_file)
        self._presence = Presence(
            self._transport, open_run, patience, attendance, self.cancelled, root
        )
        with closing(self._presence) as presence:
            yield presence

    def _remote_sites(self, presence: Presence, *, is_new_cohort: bool) -> RemoteSites:
        def before_first_sum() -> None:
            if is_new_cohort and self._plan.is_private:
                check_noisy_cohort(presence.shares_totals)
            elif is_new_cohort:
                self._history.enter(presence.shares_totals)

        return RemoteSites(presence, self._folder.path / "sums", before_first_sum)

    def _save_round(
        self, sites: RemoteSites, done: int, total: int, checkpoint: Callable[[], Checkpoint]
    ) -> None:
        self._time_round()
        self.report["rounds_done"] = done
        self.report["rounds"] = total
        # The report first, so that no checkpoint is on disk without the absences that led to it.
        self.save_report()
        self._write_checkpoint(checkpoint())
        sites.reached(done)

    def _write_checkpoint(self, checkpoint: Checkpoint) -> None:
        write_file(self._folder.path / CHECKPOINT, checkpoint_bytes(checkpoint))
        sync_folder(self._folder.path)

    def _time_round(self) -> None:
        self._round_ends.append(time.monotonic())
        if durations := [end - start for start, end in pairwise(self._round_ends)]:
            self.report["seconds_per_round"] = round(statistics.median(durations), 3)
