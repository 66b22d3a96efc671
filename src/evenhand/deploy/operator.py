"""The operator's side of a deployment: gives orders to the coordinator, and follows its runs."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar, cast

from evenhand.config import load_federation
from evenhand.config.names import quoted, suggestion
from evenhand.deploy import orders
from evenhand.deploy.flare.login import Login
from evenhand.deploy.kits.credentials import is_issued_by, name_in, read_certificate
from evenhand.deploy.kits.kit import Kit, address_of, checked_run_name
from evenhand.deploy.run_report import RunReport
from evenhand.deploy.study_terms import check_operators_file, terms_of
from evenhand.deploy.withdrawal import Withdrawal
from evenhand.errors import EvenhandError
from evenhand.methods import METHODS

# Shorter makes the progress bar smoother, and takes more of the coordinator's time.
_POLL_SECONDS = 0.3

_Answer = TypeVar("_Answer", bound=orders.Answer)


class _Unreachable(EvenhandError):
    """The coordinator does not answer. It may only be restarting."""


class Operator:
    """Use it in a `with` block. It logs in at the first order."""

    def __init__(self, kit: Kit, *, timeout: float = 120.0, wait: float = 600.0) -> None:
        """`timeout` and `wait` are those of `Patience`. `wait` also bounds a restart."""
        self._kit = kit
        self._timeout = timeout
        self._wait = wait
        self._federation = load_federation(kit.federation_file, needs_data=False)
        self._login: Login | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._log_out()

    def train(
        self,
        run: str | None = None,
        *,
        method: str | None = None,
        seed: int = 0,
        without: Sequence[str] = (),
        quorum: int | None = None,
        from_run: str | None = None,
    ) -> str:
        """Starts a run, and returns its name."""
        federation = self._federation
        for site in without:
            self._check_listed(site)
        sites = [site for site in federation.sites if site not in without]
        if not sites:
            raise EvenhandError(f"{federation.origin}: no site is left to train.")
        plan = federation.plan(method, seed)
        if METHODS[plan.method].tracks and plan.track is None:
            raise EvenhandError(
                f"{plan.method} steers by one definition that the whole federation knows. Name it "
                f'at the top of {federation.origin}, as in track = "equal_opportunity".'
            )
        check_operators_file(federation, plan)
        order = orders.Train(
            run=checked_run_name(run) if run else None,
            label=federation.label,
            plan=plan.model_dump(mode="json"),
            sites=sites,
            quorum=quorum,
            timeout=self._timeout,
            wait=self._wait,
            terms=terms_of(federation),
            from_run=from_run,
        )
        return self._send(order, orders.Started)["run"]

    def resume(self, run: str | None, *, quorum: int | None = None) -> str:
        order = orders.Resume(run, quorum, self._timeout, self._wait)
        return self._send(order, orders.Started)["run"]

    def join(self, run: str | None, site: str) -> str:
        self._check_listed(site)
        order = orders.Join(run, site, self._timeout, self._wait)
        return self._send(order, orders.Started)["run"]

    def progress(self, run: str) -> orders.RunProgress:
        return self._send(orders.GetProgress(run), orders.RunProgress)

    def follow(self, run: str, on_progress: Callable[[orders.RunProgress], None]) -> RunReport:
        """Waits for the run to end, and returns the coordinator's report."""
        while True:
            progress = self._progress_across_restart(run)
            on_progress(progress)
            if not progress["busy"]:
                return progress["run"]
            time.sleep(_POLL_SECONDS)

    def status(self) -> orders.Status:
        return self._send(orders.GetStatus(list(self._federation.sites)), orders.Status)

    def lists(self, site: str) -> bool:
        return site in self._federation.sites

    def bar(self, site: str, withdrawal: Withdrawal | None = None) -> orders.BarChanged:
        order = orders.Bar(site, withdrawal.model_dump() if withdrawal else None)
        return self._send(order, orders.BarChanged)

    def unbar(self, site: str, certificate: Path | None = None) -> orders.BarChanged:
        """With a certificate, the site's earlier ones are refused for good."""
        valid_from = self._time_of_issue(site, certificate) if certificate else None
        return self._send(orders.Unbar(site, valid_from), orders.BarChanged)

    def cancel(self) -> str | None:
        """Stops the run that is under way, if one is, and returns its name."""
        return self._send(orders.Cancel(), orders.Cancelled)["run"]

    def stop_all(self) -> list[str]:
        """Stops the sites and the coordinator. Returns the sites that could not be told."""
        stopped = self._send(orders.StopAll(list(self._federation.sites)), orders.Stopped)
        self._log_out()
        deadline = time.monotonic() + self._timeout
        while self._kit.reaches_coordinator() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return stopped["unreached"]

    def _progress_across_restart(self, run: str) -> orders.RunProgress:
        deadline = time.monotonic() + self._wait
        while True:
            try:
                return self.progress(run)
            except _Unreachable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_POLL_SECONDS)

    def _time_of_issue(self, site: str, file: Path) -> float:
        certificate = read_certificate(file)
        is_ours = is_issued_by(read_certificate(self._kit.root_file), certificate)
        if not is_ours or name_in(certificate) != address_of(site):
            raise EvenhandError(f"{file} is not this federation's certificate for {quoted(site)}.")
        return certificate.not_valid_before_utc.timestamp()

    def _check_listed(self, site: str) -> None:
        federation = self._federation
        if site not in federation.sites:
            raise EvenhandError(
                f"{federation.origin} lists no site {quoted(site)}. "
                f"{suggestion(site, federation.sites)} A new site needs a kit from "
                "`evenhand deploy add-site`, and a [sites.NAME] line in that file."
            )

    def _send(self, order: orders.Order, answer_type: type[_Answer]) -> _Answer:
        """The coordinator refuses any version but its own, so it answers in the type expected."""
        try:
            self._login = self._login or self._log_in()
            answer = self._login.order(orders.order_to_json(order))
        except ConnectionError as error:
            self._log_out()
            raise _Unreachable(
                f"The coordinator at {self._kit.host}:{self._kit.port} does not answer ({error}). "
                "Start it with `evenhand deploy coordinator`, and open its port."
            ) from None
        if "error" in answer:
            raise EvenhandError(answer["error"])
        return cast(_Answer, answer)

    def _log_in(self) -> Login:
        if not self._kit.reaches_coordinator():
            raise ConnectionError("nothing is listening")
        try:
            return Login(self._kit)
        except ConnectionError:
            # A coordinator listens a moment before it can take a login.
            return Login(self._kit)

    def _log_out(self) -> None:
        if self._login is not None:
            self._login.close()
            self._login = None
