"""The digests that tie a run's files to its manifest. They show accidents, not forgery."""

import hashlib
import json

from evenhand.store.files import as_bytes
from evenhand.store.folder import RunFolder

DIGESTS = "digests"


def compact_json(stored: object) -> str:
    return json.dumps(stored, allow_nan=False, separators=(",", ":")) + "\n"


def digest(content: bytes | str) -> str:
    return hashlib.sha256(as_bytes(content)).hexdigest()


def check_digest(folder: RunFolder, name: str, expected: str) -> None:
    """JSON is digested in its compact form, so that new line ends or indents are no edit."""
    content = folder.read(name)
    if digest(content) == expected:
        return
    if name.endswith(".json"):
        with folder.parsing(name):
            if digest(compact_json(json.loads(content))) == expected:
                return
    raise folder.foreign(name)
