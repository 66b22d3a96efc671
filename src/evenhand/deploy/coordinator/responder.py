"""The coordinator: takes the operator's orders, and carries out one run at a time."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from packaging.version import Version

from evenhand.config import validated
from evenhand.config.names import quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Patience, Transport, greet
from evenhand.deploy.coordinator.run import REPORT, CoordinatedRun, Report, least_quorum
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES
from evenhand.errors import EvenhandError
from evenhand.protocol.messages import encode
from evenhand.store.folder import CHECKPOINT

log = logging.getLogger(__name__)

_QUIT_SECONDS = 10.0


class Coordinator:
    def __init__(self, kit: Path, transport: Transport, on_quit: Callable[[], None]) -> None:
        self._kit, self._transport, self._on_quit = kit, transport, on_quit
        self._run: CoordinatedRun | None = None
        self._worker: threading.Thread | None = None
        self._one_order = threading.Lock()

    def resume_interrupted(self) -> None:
        """Goes on with the run that was under way when the last coordinator ended."""
        for report in self._reports().values():
            if report.state == "running":
                run = CoordinatedRun(self._kit, report, self._transport)
                self._start(run, run.train)
                return

    def obey(self, order: dict[str, Any]) -> dict[str, Any]:
        """An order and its answer are plain JSON. A mistake comes back under "error"."""
        orders: dict[str, Callable[..., dict[str, Any]]] = {
            "train": self._train,
            "resume": self._resume,
            "join": self._join,
            "progress": self._progress,
            "status": self._status,
            "cancel": self._cancel,
            "quit": self._quit,
        }
        try:
            if order["version"] != wire.own_version():
                raise EvenhandError(
                    f"The coordinator runs Evenhand {quoted(wire.own_version())} and this is "
                    f"{quoted(order['version'])}. Install one version everywhere."
                )
            with self._one_order:
                return orders[order["do"]](**order["with"])
        except EvenhandError as error:
            return {"error": str(error)}

    def _train(
        self, run: str | None, label: str, plan: dict[str, Any], sites: list[str], **patience: Any
    ) -> dict[str, Any]:
        self._require_idle()
        # A run that failed before its first round left nothing, so its name is free again.
        taken = {name for name in self._reports() if self._has_checkpoint(name)}
        name = run or next(name for n in count(1) if (name := f"run-{n}") not in taken)
        if wire.checked_run_name(name) in taken:
            raise EvenhandError(
                f"A run named {quoted(name)} exists. Continue it with --resume, or choose another "
                "name with --run."
            )
        cohort, checked = sorted(sites), validated(Plan, plan)
        report = Report(
            name,
            secrets.token_hex(16),
            wire.own_version(),
            label,
            checked.model_dump(mode="json"),
            cohort,
            _patience(checked, cohort, patience),
        )
        coordinated = CoordinatedRun(self._kit, report, self._transport)
        return self._start(coordinated, coordinated.train)

    def _resume(self, run: str | None, **patience: Any) -> dict[str, Any]:
        self._require_idle()
        report = self._report(run)
        patience["quorum"] = patience["quorum"] or report.patience["quorum"]
        report.patience = _patience(Plan.model_validate(report.plan), report.cohort, patience)
        coordinated = CoordinatedRun(self._kit, report, self._transport)
        return self._start(coordinated, coordinated.train)

    def _join(self, run: str | None, site: str, timeout: float, wait: float) -> dict[str, Any]:
        self._require_idle()
        finished = [name for name, one in self._reports().items() if one.state == "finished"]
        report = self._report(run or (finished[-1] if finished else None))
        if report.state != "finished":
            raise EvenhandError(
                f"Run {quoted(report.name)} is not finished. Use `deploy train --resume`."
            )
        if site in report.cohort + report.joined:
            raise EvenhandError(f"Site {quoted(site)} is already in run {quoted(report.name)}.")
        coordinated = CoordinatedRun(self._kit, report, self._transport)
        patience = Patience(1, timeout, wait)
        return self._start(coordinated, lambda: coordinated.join(site, patience), is_join=True)

    def _progress(self, run: str) -> dict[str, Any]:
        if self._run is None or self._run.report.name != run:
            return {"run": asdict(self._report(run)), "busy": False, "awaited": []}
        busy = self._is_busy()
        return {"run": asdict(self._run.report), "busy": busy, "awaited": list(self._run.awaited)}

    def _status(self, sites: list[str]) -> dict[str, Any]:
        with ThreadPoolExecutor(MAX_DEPLOYED_SITES) as pool:
            greetings = pool.map(lambda site: greet(self._transport, site), sites)
        versions = [introduction and introduction.version for introduction in greetings]
        return {
            "sites": dict(zip(sites, versions, strict=True)),
            "runs": [self._progress(name) for name in self._reports()],
        }

    def _cancel(self) -> dict[str, Any]:
        if self._run is None or not self._is_busy():
            return {"run": None}
        self._run.cancelled.set()
        return {"run": self._run.report.name}

    def _quit(self, sites: list[str]) -> dict[str, Any]:
        def tell(site: str) -> bool:
            return self._transport.send(site, encode(wire.Quit()), _QUIT_SECONDS) is not None

        self._cancel()
        with ThreadPoolExecutor(MAX_DEPLOYED_SITES) as pool:
            told = list(pool.map(tell, sites))
        self._on_quit()
        return {"unreached": [site for site, was in zip(sites, told, strict=True) if not was]}

    def _start(
        self, run: CoordinatedRun, work: Callable[[], None], is_join: bool = False
    ) -> dict[str, Any]:
        """A join leaves its run finished, whatever becomes of it."""
        report = run.report

        def carry_out() -> None:
            try:
                if Version(report.version) > Version(wire.own_version()):
                    raise EvenhandError(
                        f"The run was started by the newer Evenhand {quoted(report.version)}. "
                        "Upgrade to that version, or start a new run."
                    )
                work()
            except EvenhandError as error:
                report.error = str(error)
            except Exception:
                log.exception("Run %s failed.", report.name)
                report.error = "The coordinator failed. Its log says why."
            report.state = "stopped" if report.error and not is_join else "finished"
            log.info("%s", f"Run {report.name} is {report.state}. {report.error or ''}".strip())
            run.save()
            if report.state == "finished":
                run.save_page()

        report.state, report.error = "finished" if is_join else "running", None
        run.save()
        log.info("Working on run %s.", report.name)
        self._run, self._worker = run, threading.Thread(target=carry_out, daemon=True)
        self._worker.start()
        return {"run": report.name}

    def _is_busy(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    def _require_idle(self) -> None:
        if self._run is not None and self._is_busy():
            raise EvenhandError(
                f"The coordinator is busy with run {quoted(self._run.report.name)}. Wait for it, "
                "or end it with `evenhand deploy stop --run-only`."
            )

    def _has_checkpoint(self, name: str) -> bool:
        return (self._kit / "runs" / name / CHECKPOINT).exists()

    def _reports(self) -> dict[str, Report]:
        """Oldest first."""
        files = sorted(self._kit.glob(f"runs/*/{REPORT}"), key=lambda file: file.stat().st_mtime)
        return {file.parent.name: Report.read(file.parent) for file in files}

    def _report(self, run: str | None) -> Report:
        reports = self._reports()
        if not reports:
            raise EvenhandError("There is no run yet. Start one with `evenhand deploy train`.")
        if run is not None and run not in reports:
            raise EvenhandError(f"There is no run {quoted(run)}. {suggestion(run, reports)}")
        return reports[run or list(reports)[-1]]


def _patience(plan: Plan, cohort: list[str], given: dict[str, Any]) -> dict[str, Any]:
    least = least_quorum(plan, cohort)
    quorum = given["quorum"] or least
    if not least <= quorum <= len(cohort):
        raise EvenhandError(
            f"--quorum cannot be {quorum}. For {plan.method} on these sites, give {least} to "
            f"{len(cohort)}."
        )
    return asdict(Patience(**given | {"quorum": quorum}))
