"""Provisions a federation, and starts and ends a process for its coordinator and each site."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from evenhand.config import Federation
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.kits.provisioning import provision
from evenhand.errors import EvenhandError

LOOPBACK = "127.0.0.1"
_OUTPUT_FILE = "output.txt"
# Generous, since every process imports its libraries at once, on shared cores.
_START_SECONDS = 120.0


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


class Cluster:
    """Use it in a `with` block, which ends every process that it started."""

    def __init__(self, federation: Federation, folder: Path, host: str = LOOPBACK) -> None:
        coordinator, operator, *sites = provision(federation, folder, host, free_port())
        self.coordinator = coordinator
        self.operator = operator
        self.sites = {kit.site: kit for kit in sites}
        self.processes: dict[Kit, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # All are killed before any is waited for, so that they end together.
        for process in self.processes.values():
            process.kill()
        for kit in list(self.processes):
            self.kill(kit)

    def start(self, kit: Kit, under: Sequence[str] = ()) -> None:
        """`under` is a command to run it with, such as `ip netns exec NAME`."""
        command = [sys.executable, "-m", "evenhand", "deploy", kit.role, str(kit.folder)]
        with (kit.folder / _OUTPUT_FILE).open("ab") as output:
            self.processes[kit] = subprocess.Popen(
                [*under, *command, "--end-with-input"],
                # Idle BLAS threads spin, and these processes share the cores.
                env={"OPENBLAS_NUM_THREADS": "1"} | os.environ,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                # Ctrl-C then reaches this process alone, which ends the others in order.
                start_new_session=True,
            )

    def start_all(self) -> None:
        for kit in self.sites.values():
            self.start(kit)
        self.start_coordinator()

    def start_coordinator(self) -> None:
        """Returns once it listens."""
        self.start(self.coordinator)
        deadline = time.monotonic() + _START_SECONDS
        while not self.operator.reaches_coordinator() and time.monotonic() < deadline:
            self.check_alive()
            time.sleep(0.2)

    def kill(self, kit: Kit) -> None:
        with self.processes.pop(kit) as process:
            process.kill()

    def check_alive(self) -> None:
        for kit, process in self.processes.items():
            if process.poll() is not None:
                raise EvenhandError(f"{kit.folder.name} ended early. {_last_output(kit)}")


def _last_output(kit: Kit) -> str:
    lines = (kit.folder / _OUTPUT_FILE).read_text(errors="replace").splitlines()
    return lines[-1] if lines else ""
