"""Safe writing: one writer at a time, and after a crash the old file, never half of the new."""

import errno
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from evenhand.errors import EvenhandError

# A killed writer leaves this file behind. It then locks nothing, and the next writer removes it.
_LOCK_FILE = ".evenhand-lock"


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """A new file, which is on the disk when the block ends."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def is_standard_output(path: Path) -> bool:
    return path in (Path("-"), Path("/dev/stdout"))


def refuse_standard_output(folder: Path) -> None:
    if is_standard_output(folder):
        raise EvenhandError(
            f"--out {folder} is standard output, but this writes a folder. Name one."
        )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error.

    Standard output, a pipe or a device cannot be replaced, and is written to directly.
    """
    with explaining_failure(path), _opened_for_writing(path) as file:
        yield file


def _opened_for_writing(path: Path) -> AbstractContextManager[BinaryIO]:
    if is_standard_output(path):
        sys.stdout.flush()
        # Under `python -u`, sys.stdout.buffer may write a part of what it is given, and say so
        # only in its result.
        return open(sys.stdout.fileno(), "wb", closefd=False)
    if path.exists() and not path.is_file():
        return path.open("ab")  # This refuses a folder.
    return _renamed_on_success(path.resolve())


@contextmanager
def _renamed_on_success(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".evenhand-{secrets.token_hex(6)}.partial")
    try:
        with synced(partial) as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(as_bytes(content))


def as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error for the user."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has left, as `head` does, which is no mistake.
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        fix = "Make room, or choose another place." if is_full else "Choose another place."
        raise EvenhandError(f"Cannot write {path}: {error.strerror or error}. {fix}") from error


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Lets SIGTERM remove temporary files on its way out, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # A shell reports a process that a signal ended as 128 plus the signal's number.
    earlier_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def sync_folder(path: Path) -> None:
    """Makes the renames in a folder survive a power cut. Windows has no such call."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other writers out of a folder. The lock ends with the process, however that ends."""
    # Imported here because every command imports this module, and only writers need the lock.
    from filelock import FileLock, Timeout

    lock_file = folder / _LOCK_FILE
    with explaining_failure(folder):
        try:
            lock = FileLock(lock_file).acquire(blocking=False)
        except Timeout:
            raise EvenhandError(
                f"Another Evenhand process is writing to {folder}. Wait for it to end."
            ) from None
    with lock:
        try:
            yield
        finally:
            # Removed while it is held, since afterwards it may be the next writer's lock. Windows
            # cannot remove an open file, and there filelock does so on release.
            with suppress(OSError):
                lock_file.unlink()
