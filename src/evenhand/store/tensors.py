"""Arrays and a JSON header in one safetensors file, so that loading never runs code."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from evenhand.store.folder import FORMAT, RunFolder

# The format's own metadata is written in no fixed order, and equal runs should be equal bytes.
_HEADER = "__header__"
_CHECKSUM = "__crc32__"


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    text = json.dumps({"format": FORMAT, **header}).encode()
    laid_out = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    laid_out[_HEADER] = np.frombuffer(text, np.uint8)
    return safetensors.numpy.save(laid_out | {_CHECKSUM: np.array(_checksum(laid_out), np.uint32)})


def unpack(folder: RunFolder, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    content = folder.read(name)
    with folder.parsing(name):
        try:
            arrays = safetensors.numpy.load(content)
        except safetensors.SafetensorError as error:
            raise ValueError(error) from error
        header = folder.versioned(json.loads(arrays[_HEADER].tobytes()))
        # Damaged weights would still load, and would decide wrongly without a sign.
        if arrays.pop(_CHECKSUM) != _checksum(arrays):
            raise ValueError("its checksum does not match")
        del arrays[_HEADER]
        return header, arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
