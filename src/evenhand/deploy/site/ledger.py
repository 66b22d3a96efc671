"""A site's record of every message that it sent."""

import json
from datetime import UTC, datetime
from inspect import getdoc
from pathlib import Path

from evenhand.protocol.messages import Message

LEDGER = "ledger.jsonl"


def record_reply(ledger: Path, reply: Message, size: int, **context: object) -> None:
    """Call it before sending, so that nothing leaves unrecorded."""
    docstring = getdoc(type(reply)) or ""
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        **context,
        "type": type(reply).__name__,
        "bytes": size,
        "shapes": {name: list(array.shape) for name, array in reply.arrays().items()},
        "values": reply.plain(),
        "meaning": " ".join(docstring.split()),
    }
    with ledger.open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
