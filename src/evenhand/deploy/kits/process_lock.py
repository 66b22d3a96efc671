"""Lets one process at a time run from a kit, and tells which one does.

The process holds a lock on the kit's `pid` file, which has its id. The operating system drops the
lock when the process ends, however it ends.
"""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, lock_descriptor

from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError

_PID_FILE = "pid"
_TURN_FILE = "pid.lock"


def occupy(kit: Kit) -> None:
    """Marks the kit as in use until this process ends."""
    with _turn(kit):
        if (process := _lock_holder(kit)) is not None:
            raise EvenhandError(
                f"{kit.folder} is in use by process {process}. Stop it with `evenhand deploy stop`."
            )
        # Never closed, since that would drop the lock.
        descriptor = os.open(kit.folder / _PID_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        lock_descriptor(descriptor)
        os.write(descriptor, str(os.getpid()).encode())


def running_process(kit: Kit) -> int | None:
    """The id of the process that runs from the kit, if one does."""
    with _turn(kit):
        return _lock_holder(kit)


def is_within_reach(kit: Kit, process: int) -> bool:
    """False where the id is one in another container, and here means some other process."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process}/fd").iterdir():
            with suppress(OSError):  # It may have been closed since.
                if descriptor.samefile(kit.folder / _PID_FILE):
                    return True
    return False


def _turn(kit: Kit) -> FileLock:
    """Held briefly around every use of the `pid` file.

    Testing the file's lock takes it for a moment. Without turns, that would pass for a running
    process: another could fail to start, or `deploy stop` could signal an id that is out of date.
    """
    return FileLock(kit.folder / _TURN_FILE)


def _lock_holder(kit: Kit) -> int | None:
    with (kit.folder / _PID_FILE).open("a+") as file:
        if lock_descriptor(file.fileno(), blocking=False):
            return None
        file.seek(0)
        return int(file.read())
