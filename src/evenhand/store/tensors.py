"""Arrays and a JSON header in one safetensors file, so that loading never runs code."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from evenhand.store.folder import FORMAT, RunFolder

# The format's own metadata is written in no fixed order, and equal runs should be equal bytes.
_HEADER = "__header__"


def pack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    text = json.dumps({"format": FORMAT, **header}).encode()
    laid_out = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(laid_out | {_HEADER: np.frombuffer(text, np.uint8)})


def unpack(folder: RunFolder, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    content = folder.read(name)
    with folder.parsing(name):
        try:
            arrays = safetensors.numpy.load(content)
        except safetensors.SafetensorError as error:
            raise ValueError(error) from error
        return folder.versioned(json.loads(arrays.pop(_HEADER).tobytes())), arrays
