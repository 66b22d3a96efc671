"""A site's record of every message that it sent.

Each line has the hash of its message and of the line before. So the hash of one line, once noted
elsewhere, vouches for all that came before it.
"""

import hashlib
import json
import mmap
import threading
from datetime import UTC, datetime
from inspect import getdoc
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from evenhand.errors import EvenhandError
from evenhand.protocol.messages import Message

LEDGER = "ledger.jsonl"

# A site answers a greeting while it works on another request.
_appending = threading.Lock()


class Chain(NamedTuple):
    entries: int
    unchained: int  # the first entries, which Evenhand 0.4 or earlier wrote
    torn: list[int]  # the numbers of lines that are no entry
    head: str | None  # the hash of the last entry


def record_reply(ledger: Path, reply: Message, sent: bytes, **context: object) -> None:
    """Call it before sending, so that nothing leaves unrecorded."""
    docstring = getdoc(type(reply)) or ""
    with _appending, ledger.open("a+b") as file:
        previous, is_line_ended = _end_of(file)
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            **context,
            "type": type(reply).__name__,
            "bytes": len(sent),
            "sha256": _hash(sent),
            "shapes": {name: list(array.shape) for name, array in reply.arrays().items()},
            "values": reply.plain(),
            "meaning": " ".join(docstring.split()),
            "previous": previous,
        }
        file.write((b"" if is_line_ended else b"\n") + json.dumps(entry).encode() + b"\n")


def verified_chain(ledger: Path) -> Chain:
    """Raises where a line was changed, removed or put in.

    The chain passes over a line that a crash has torn. Its message was never sent.
    """
    entries, unchained, torn, head = 0, 0, [], None
    with ledger.open("rb") as file:
        for number, with_end in enumerate(file, start=1):
            line = with_end.removesuffix(b"\n")
            if (entry := _entry(line)) is None:
                torn.append(number)
                continue
            if "previous" not in entry and unchained == entries:
                unchained += 1
            elif entry.get("previous", "") != head:
                raise EvenhandError(
                    f"{ledger}: line {number} does not follow from the line before it, so a line "
                    "was changed, removed or put in. Restore the ledger from a backup, or move it "
                    "aside and the site starts a new one."
                )
            entries, head = entries + 1, _hash(line)
    return Chain(entries, unchained, torn, head)


def _end_of(file: BinaryIO) -> tuple[str | None, bool]:
    """The hash of the last entry, and whether the file ends where a line does."""
    if not (end := file.seek(0, 2)):
        return None, True
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        is_line_ended = content[-1:] == b"\n"
        while end > 0:
            start = content.rfind(b"\n", 0, end) + 1
            if _entry(line := content[start:end]) is not None:
                return _hash(line), is_line_ended
            end = start - 1
    return None, is_line_ended


def _entry(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    return entry if isinstance(entry, dict) else None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
