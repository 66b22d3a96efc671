"""Typed messages, and their form on the wire.

A message is a frozen dataclass. Each field is an array or a plain JSON value, so reading one
never runs code.
"""

import json
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import safetensors.numpy

_HEADER = "__header__"


@dataclass(frozen=True)
class Message:
    """Base of every request and reply. A subclass's docstring tells users what it discloses."""

    types: ClassVar[dict[str, type["Message"]]] = {}

    def __init_subclass__(cls) -> None:
        if Message.types.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two message types are named {cls.__name__}")

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(v) for name, v in self._values().items() if hasattr(v, "shape")}

    def plain(self) -> dict[str, Any]:
        return {name: v for name, v in self._values().items() if not hasattr(v, "shape")}

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class SumRequest(Message):
    """Base of the requests whose replies the coordinator may read only as a sum over sites.

    Nothing else declares it. `Sites.total` takes only these, a deployed site answers them only
    under a mask, and a method runs on secure sums when all of its requests are of this kind.
    """


@dataclass(frozen=True)
class Done(Message):
    """An acknowledgement. It holds nothing."""


def encode(message: Message) -> bytes:
    header = json.dumps({"type": type(message).__name__, "plain": message.plain()}).encode()
    arrays = {name: np.array(array, order="C") for name, array in message.arrays().items()}
    return safetensors.numpy.save({**arrays, _HEADER: np.frombuffer(header, np.uint8)})


def decode(payload: bytes) -> Message:
    """Raises ValueError unless the bytes are a message of a known type."""
    try:
        arrays = safetensors.numpy.load(payload)
        header = json.loads(arrays.pop(_HEADER).tobytes())
        return Message.types[header["type"]](**header["plain"], **arrays)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError(f"malformed message: {error}") from error
