"""Arrays and a JSON header in one safetensors file, so that loading never runs code."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from evenhand.store.folder import FORMAT, RunFolder

# The header is stored as an array, because safetensors writes its own metadata in no fixed order,
# and equal runs should be equal bytes.
_HEADER = "__header__"
_CHECKSUM = "__crc32__"


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    text = json.dumps({"format": FORMAT, **header}).encode()
    stored = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stored[_HEADER] = np.frombuffer(text, np.uint8)
    stored[_CHECKSUM] = np.array(_checksum(stored), np.uint32)
    return safetensors.numpy.save(stored)


def unpack(folder: RunFolder, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays of a file that `pack` made."""
    content = folder.read(name)
    with folder.parsing(name):
        try:
            arrays = safetensors.numpy.load(content)
        except safetensors.SafetensorError as error:
            raise ValueError(error) from error
        header = folder.versioned(json.loads(arrays[_HEADER].tobytes()))
        # Damaged weights would still load, and would decide wrongly without a sign.
        expected = arrays.pop(_CHECKSUM)
        if _checksum(arrays) != expected:
            raise ValueError("its checksum does not match")
        del arrays[_HEADER]
        return header, arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
