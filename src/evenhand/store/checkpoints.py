"""A checkpoint as a file, from which a run can be resumed or joined."""

from collections.abc import Mapping
from typing import Any

from evenhand.encoding.features import Encoding
from evenhand.federation.trained import Checkpoint
from evenhand.store.folder import RunFolder
from evenhand.store.tensors import pack, unpack


def checkpoint_bytes(checkpoint: Checkpoint, manifest: Mapping[str, Any] | None = None) -> bytes:
    """An unfinished run has no manifest file yet, so its checkpoint carries one."""
    header = {
        "round": int(checkpoint.round),
        "sites": checkpoint.sites,
        "encoding": checkpoint.encoding.to_json(),
        "manifest": manifest,
    }
    return pack(header, checkpoint.arrays)


def read_checkpoint(folder: RunFolder, name: str) -> tuple[Checkpoint, Any]:
    """The checkpoint, and the manifest that was saved with it."""
    header, arrays = unpack(folder, name)
    with folder.parsing(name):
        encoding = Encoding.from_json(header["encoding"])
        checkpoint = Checkpoint(header["round"], tuple(header["sites"]), encoding, arrays)
        return checkpoint, header["manifest"]
