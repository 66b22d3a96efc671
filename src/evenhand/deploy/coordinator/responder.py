"""The coordinator: answers the operator's orders, and carries out one run at a time."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from typing import Any

from packaging.version import Version

from evenhand.config import validated
from evenhand.config.names import name_key, quoted
from evenhand.config.plan import Plan
from evenhand.deploy import orders, wire
from evenhand.deploy.coordinator import order_record
from evenhand.deploy.coordinator.greetings import ask_version
from evenhand.deploy.coordinator.membership import Membership
from evenhand.deploy.coordinator.quorum import checked_quorum
from evenhand.deploy.coordinator.run import CoordinatedRun
from evenhand.deploy.coordinator.stored_runs import StoredRuns
from evenhand.deploy.coordinator.transport import Network
from evenhand.deploy.kits.kit import MAX_DEPLOYED_SITES, Kit
from evenhand.deploy.run_report import Patience, RunReport, new_report
from evenhand.errors import EvenhandError
from evenhand.protocol.messages import encode

log = logging.getLogger(__name__)

# For a site to acknowledge `Quit`. It must stay within the time that the operator gives an order.
_QUIT_SECONDS = 10.0
_FAILED = "The coordinator failed. Its log says why."


class Coordinator:
    """A run goes on in a thread of its own, so that orders are answered meanwhile."""

    def __init__(self, kit: Kit, transport: Network, on_quit: Callable[[], None]) -> None:
        self._kit = kit
        self._transport = transport
        self._on_quit = on_quit
        self._membership = Membership(kit, transport)
        self._stored_runs = StoredRuns(kit.runs)
        self._run: CoordinatedRun | None = None  # the latest that this process worked on
        self._worker: threading.Thread | None = None
        self._order_lock = threading.Lock()

    def resume_interrupted(self) -> None:
        """Goes on with the run that was under way when the last coordinator ended."""
        for report in self._stored_runs.reports().values():
            if report["state"] == "running":
                self._start_training(report)
                return

    def obey(self, sent: dict[str, Any], by: str = "") -> orders.Answer:
        """`by` is the name in the operator's certificate."""
        answer: orders.Answer = orders.Mistake(error=_FAILED)
        with self._order_lock:
            try:
                answer = self._answer(orders.order_from_json(sent))
            except EvenhandError as error:
                answer = orders.Mistake(error=str(error))
            finally:
                order_record.record_order(self._kit.folder, by, sent, answer)
        return answer

    def _answer(self, order: orders.Order) -> orders.Answer:
        match order:
            case orders.Train():
                return self._train(order)
            case orders.Resume():
                return self._resume(order)
            case orders.Join():
                return self._join(order)
            case orders.GetProgress():
                return self._progress(order.run)
            case orders.GetStatus():
                return self._status(order.sites)
            case orders.Cancel():
                return self._cancel()
            case orders.StopAll():
                return self._stop_all(order.sites)
            case orders.Bar():
                return self._membership.bar(order)
            case orders.Unbar():
                return self._membership.unbar(order)

    def _train(self, order: orders.Train) -> orders.Started:
        self._require_idle()
        self._membership.require_welcome(order.sites)
        name = self._stored_runs.name_for_new_run(order.run)
        plan = validated(Plan, order.plan)
        cohort = sorted(order.sites)
        quorum = checked_quorum(order.quorum, plan, cohort)
        patience = Patience(quorum=quorum, timeout=order.timeout, wait=order.wait)
        report = new_report(name, order.label, plan, cohort, patience)
        report["terms"], report["from_run"] = order.terms, order.from_run
        if order.from_run is not None:
            earlier = self._finished_run(order.from_run)
            self._check_can_retrain(earlier, order.label, plan)
            report["alone"] = earlier.get("alone", False) and not plan.is_private
        return self._start_training(report)

    def _check_can_retrain(self, earlier: RunReport, label: str, plan: Plan) -> None:
        name, before = quoted(earlier["name"]), Plan.model_validate(earlier["plan"])
        task = name_key(label), plan.model, plan.hidden
        if task != (name_key(earlier["label"]), before.model, before.hidden):
            raise EvenhandError(f"Run {name} has another `label` or `model`. Train without --from.")
        if plan.classes or before.classes:
            raise EvenhandError(
                "--from cannot go with `classes`, since it keeps each earlier yes or no decision "
                "where it can. Train without it."
            )
        if plan.is_private:
            return  # Each site goes on from its own encoding.
        if before.is_private:
            raise EvenhandError(
                f"Run {name} had `epsilon`, so its sites share no encoding to go on from. Set "
                "`epsilon` again, or train without --from."
            )
        if earlier.get("alone") and plan.federation_fairness:
            raise EvenhandError(
                f"The sites of run {name} took no sum, which `federation_fairness` needs. Train "
                "without --from."
            )
        if earlier.get("alone") and plan.method != "local":
            raise EvenhandError(
                f"The sites of run {name} share no encoding. Train with --method local, or "
                "without --from."
            )

    def _resume(self, order: orders.Resume) -> orders.Started:
        self._require_idle()
        report = self._stored_runs.find(order.run)
        plan = Plan.model_validate(report["plan"])
        wanted_quorum = order.quorum or report["patience"]["quorum"]
        quorum = checked_quorum(wanted_quorum, plan, report["cohort"], begun_by=report["version"])
        report["patience"] = Patience(quorum=quorum, timeout=order.timeout, wait=order.wait)
        return self._start_training(report)

    def _join(self, order: orders.Join) -> orders.Started:
        self._require_idle()
        self._membership.require_welcome([order.site])
        report = self._finished_run(order.run or self._stored_runs.latest_finished())
        name = quoted(report["name"])
        if order.site in report["cohort"] + report["joined"]:
            raise EvenhandError(f"Site {quoted(order.site)} is already in run {name}.")
        run = CoordinatedRun(self._kit, report, self._transport)
        patience = Patience(quorum=1, timeout=order.timeout, wait=order.wait)
        return self._start(run, partial(run.join, order.site, patience))

    def _finished_run(self, name: str | None) -> RunReport:
        report = self._stored_runs.find(name)
        if report["state"] != "finished":
            raise EvenhandError(
                f"Run {quoted(report['name'])} is not finished. Use `deploy train --resume`."
            )
        return report

    def _progress(self, name: str) -> orders.RunProgress:
        run = self._run
        if run is None or run.report["name"] != name:
            return orders.RunProgress(
                run=self._stored_runs.find(name), busy=False, awaited=[], reasons={}
            )
        # Asked first, so that a run that is not busy comes with its final report.
        is_busy = self._active_run() is not None
        return orders.RunProgress(
            run=deepcopy(run.report), busy=is_busy, awaited=list(run.awaited), reasons=run.reasons
        )

    def _status(self, sites: list[str]) -> orders.Status:
        with ThreadPoolExecutor(MAX_DEPLOYED_SITES) as pool:
            versions = pool.map(partial(ask_version, self._transport), sites)
        return orders.Status(
            sites=dict(zip(sites, versions, strict=True)),
            barred=self._membership.barred(sites),
            unlisted=self._membership.unlisted(sites),
            runs=[self._progress(name) for name in self._stored_runs.reports()],
        )

    def _cancel(self) -> orders.Cancelled:
        if (run := self._active_run()) is None:
            return orders.Cancelled(run=None)
        run.cancelled.set()
        return orders.Cancelled(run=run.report["name"])

    def _stop_all(self, sites: list[str]) -> orders.Stopped:
        self._cancel()
        request = encode(wire.Quit())
        with ThreadPoolExecutor(MAX_DEPLOYED_SITES) as pool:
            replies = {
                site: pool.submit(self._transport.send, site, request, _QUIT_SECONDS)
                for site in sites
            }
        unreached = [site for site in sites if replies[site].result() is None]
        self._on_quit()
        return orders.Stopped(unreached=unreached)

    def _start_training(self, report: RunReport) -> orders.Started:
        report["state"] = "running"
        run = CoordinatedRun(self._kit, report, self._transport)
        return self._start(run, run.train)

    def _start(self, run: CoordinatedRun, work: Callable[[], None]) -> orders.Started:
        run.report["error"] = None
        run.save_report()
        log.info("Working on run %s.", run.report["name"])
        self._run = run
        self._worker = threading.Thread(target=self._work, args=(run, work), daemon=True)
        self._worker.start()
        return orders.Started(run=run.report["name"])

    def _work(self, run: CoordinatedRun, work: Callable[[], None]) -> None:
        _carry_out(run, work)
        with self._order_lock:  # So that the order's own line comes first.
            order_record.record_end(self._kit.folder, run.report)

    def _active_run(self) -> CoordinatedRun | None:
        return self._run if self._worker is not None and self._worker.is_alive() else None

    def _require_idle(self) -> None:
        if (run := self._active_run()) is not None:
            raise EvenhandError(
                f"The coordinator is busy with run {quoted(run.report['name'])}. Wait for it, "
                "or end it with `evenhand deploy stop --run-only`."
            )


def _carry_out(run: CoordinatedRun, work: Callable[[], None]) -> None:
    """Does a training or a join, and records how it ended."""
    report = run.report
    try:
        _check_not_newer(report["version"])
        work()
    except EvenhandError as error:
        report["error"] = str(error)
    except Exception:
        log.exception("Run %s failed.", report["name"])
        report["error"] = _FAILED
    # During a join the run is already finished, and stays so whatever becomes of the join.
    if report["state"] == "running":
        report["state"] = "stopped" if report["error"] else "finished"
    log.info("%s", f"Run {report['name']} is {report['state']}. {report['error'] or ''}".strip())
    run.save_report()
    if report["state"] == "finished":
        run.save_page()


def _check_not_newer(started_by: str) -> None:
    if Version(started_by) > Version(wire.own_version()):
        raise EvenhandError(
            f"The run was started by the newer Evenhand {quoted(started_by)}. "
            "Upgrade to that version, or start a new run."
        )
