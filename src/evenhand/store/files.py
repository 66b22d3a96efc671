"""Writing a file so that a crash or a full disk leaves the old one, never half of the new."""

import errno
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from evenhand.errors import EvenhandError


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
    """A file that takes the place of `path` only if the block ends without an error."""
    with explaining_failure(path):
        if is_standard_output(path):
            sys.stdout.flush()
            # Under `python -u`, sys.stdout.buffer may write a part of what it is given, and say so
            # only in its result.
            with open(sys.stdout.fileno(), "wb", closefd=False) as file:
                yield file
            return
        if path.exists() and not path.is_file():
            # A pipe or a device must not be replaced, and a folder is refused by `open`.
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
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
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        fix = "Make room, or choose another place." if full else "Choose another place."
        raise EvenhandError(f"Cannot write {path}: {error.strerror or error}. {fix}") from error


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Lets SIGTERM remove temporary files on its way out, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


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
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EvenhandError(
                f"Another Evenhand process is writing to {folder}. Wait for it to end."
            ) from None
        yield
    finally:
        os.close(descriptor)
