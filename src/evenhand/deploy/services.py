"""The coordinator's and a site's processes.

Both keep on disk all that they need to go on, so they stop by simply ending. FLARE is slow to
import, so it is imported only after the checks that can fail without it.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

from evenhand.config.names import quoted
from evenhand.deploy.kits.hosts import listening_address
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.kits.process_lock import is_within_reach, occupy, running_process
from evenhand.errors import EvenhandError

log = logging.getLogger(__name__)

# Time for the reply to an order to stop to leave, before the process ends.
_REPLY_SECONDS = 2.0
# A process ends at once on SIGTERM, so one that takes this long is stuck.
_STOP_SECONDS = 10.0


def serve_coordinator(kit: Kit, end_with_input: bool = False) -> None:
    _set_up_process(kit, end_with_input)
    _check_port(kit)

    from evenhand.deploy.coordinator.responder import Coordinator
    from evenhand.deploy.flare.server import Server

    server = Server(kit)
    coordinator = Coordinator(kit, server, on_quit=_end_soon)
    coordinator.resume_interrupted()
    log.info("Coordinating at %s:%d.", kit.host, kit.port)
    server.serve(coordinator.obey)


def serve_site(kit: Kit, end_with_input: bool = False) -> None:
    _set_up_process(kit, end_with_input)
    _check_site(kit)
    is_reached = kit.reaches_coordinator()

    from evenhand.deploy.flare.client import serve
    from evenhand.deploy.site.responder import Site

    if not is_reached:
        log.info("Waiting for the coordinator at %s:%d.", kit.host, kit.port)
        while not kit.reaches_coordinator():
            time.sleep(0.5)
    log.info("Site %s is connecting to %s:%d.", quoted(kit.site), kit.host, kit.port)
    serve(kit, Site(kit, on_quit=_end_soon).answer)


def stop(kit: Kit) -> bool:
    """Ends the process that runs from the kit on this machine. False if there is none."""
    if (process := running_process(kit)) is None:
        return False
    if not is_within_reach(kit, process):
        raise EvenhandError(
            f"{kit.folder} is in use in a container, or by another user. Stop the process there."
        )
    os.kill(process, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while running_process(kit) == process:
        if time.monotonic() > deadline:
            raise EvenhandError(f"Process {process} has not stopped. End it with `kill -9`.")
        time.sleep(0.05)
    return True


def _end_with_input() -> None:
    """Ties this process to the one that holds its standard input, even if that one is killed."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        _end()

    threading.Thread(target=watch, daemon=True).start()


def _set_up_process(kit: Kit, end_with_input: bool) -> None:
    occupy(kit)
    if end_with_input:
        _end_with_input()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _end())
    if warning := kit.certificate_warning():
        log.warning("%s", warning)


def _check_site(kit: Kit) -> None:
    from evenhand.deploy.site import readiness

    holdings = readiness.check(kit)
    (site,) = holdings.sites
    for warning in (*holdings.warnings, *site.warnings):
        log.warning("%s", warning)


def _check_port(kit: Kit) -> None:
    """FLARE would retry a port that is taken for ever, and say nothing."""
    try:
        socket.create_server((listening_address(kit.host), kit.port)).close()
    except OSError as error:
        raise EvenhandError(
            f"Cannot listen on port {kit.port}: {os.strerror(error.errno or 0)}. Free it, or "
            "provision again with another --port."
        ) from None


def _end_soon() -> None:
    threading.Timer(_REPLY_SECONDS, _end).start()


def _end() -> NoReturn:
    # FLARE's threads would keep an ordinary exit waiting.
    os._exit(0)
