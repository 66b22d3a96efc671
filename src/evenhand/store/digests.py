"""The digests that tie a run's files to its manifest. They show accidents, not forgery."""

import hashlib
import json
from typing import Any

from evenhand.store.folder import RunFolder

DIGESTS = "digests"


def compact_json(stored: Any) -> str:
    return json.dumps(stored, allow_nan=False, separators=(",", ":")) + "\n"


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def check_digest(folder: RunFolder, name: str, expected: str) -> None:
    """JSON is digested in its compact form, so that new line ends or indents are no edit."""
    content = folder.read(name)
    if digest(content) == expected:
        return
    with folder.parsing(name):
        if not name.endswith(".json") or digest(compact_json(json.loads(content))) != expected:
            raise folder.foreign(name)
