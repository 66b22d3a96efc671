"""What the operator can ask of a running federation."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from evenhand.config import load_federation
from evenhand.config.names import quoted, suggestion
from evenhand.deploy.flare.session import Login
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.wire import checked_run_name, own_version
from evenhand.errors import EvenhandError
from evenhand.methods import METHODS

_POLL_SECONDS = 0.3


class _Unreachable(EvenhandError):
    pass


class Operator:
    """Use it in a `with` block. It logs in at the first order."""

    def __init__(self, kit: Kit, *, timeout: float = 120.0, wait: float = 600.0) -> None:
        """`timeout` and `wait` are those of `Patience`. `wait` also bounds a restart."""
        self._kit = kit
        self._patience = {"timeout": timeout, "wait": wait}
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
    ) -> str:
        """Starts a run, and returns its name."""
        federation = self._federation
        left_out = [self._known(site) for site in without]
        sites = [site for site in federation.sites if site not in left_out]
        if not sites:
            raise EvenhandError(f"{federation.origin}: no site is left to train.")
        plan = federation.plan(method, seed)
        if METHODS[plan.method].tracks and plan.track is None:
            raise EvenhandError(
                f"{plan.method} steers by one definition that the whole federation knows. Name it "
                f'at the top of {federation.origin}, as in track = "equal_opportunity".'
            )
        return self._order(
            "train",
            run=run and checked_run_name(run),
            label=federation.label,
            plan=plan.model_dump(mode="json"),
            sites=sites,
            quorum=quorum,
            **self._patience,
        )["run"]

    def resume(self, run: str | None, *, quorum: int | None = None) -> str:
        return self._order("resume", run=run, quorum=quorum, **self._patience)["run"]

    def join(self, run: str | None, site: str) -> str:
        return self._order("join", run=run, site=self._known(site), **self._patience)["run"]

    def progress(self, run: str) -> dict[str, Any]:
        return self._order("progress", run=run)

    def follow(self, run: str, on_progress: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        """The coordinator's report once the run ends."""
        last_heard = time.monotonic()
        while True:
            try:
                progress = self.progress(run)
            except _Unreachable:
                if time.monotonic() > last_heard + self._patience["wait"]:
                    raise
            else:
                last_heard = time.monotonic()
                on_progress(progress)
                if not progress["busy"]:
                    return progress["run"]
            time.sleep(_POLL_SECONDS)

    def status(self) -> dict[str, Any]:
        """Each site's version, or None if it does not answer, and the progress of every run."""
        return self._order("status", sites=list(self._federation.sites))

    def cancel(self) -> str | None:
        return self._order("cancel")["run"]

    def stop_all(self) -> list[str]:
        """Stops the sites and the coordinator. Returns the sites that could not be told."""
        unreached = self._order("quit", sites=list(self._federation.sites))["unreached"]
        self._log_out()
        deadline = time.monotonic() + self._patience["timeout"]
        while self._kit.reaches_coordinator() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return unreached

    def _known(self, site: str) -> str:
        federation = self._federation
        if site not in federation.sites:
            raise EvenhandError(
                f"{federation.origin} lists no site {quoted(site)}. "
                f"{suggestion(site, federation.sites)} A new site needs a kit from "
                "`evenhand deploy add-site`, and a [sites.NAME] line in that file."
            )
        return site

    def _order(self, do: str, **arguments: Any) -> dict[str, Any]:
        kit = self._kit
        try:
            self._login = self._login or self._log_in()
            answer = self._login.order({"version": own_version(), "do": do, "with": arguments})
        except ConnectionError as error:
            self._log_out()
            raise _Unreachable(
                f"The coordinator at {kit.host}:{kit.port} does not answer ({error}). Start it "
                "with `evenhand deploy coordinator`, and open its port."
            ) from None
        if "error" in answer:
            raise EvenhandError(answer["error"])
        return answer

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
