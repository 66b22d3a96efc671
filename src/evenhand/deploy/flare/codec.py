"""The one encoder and the one decoder of payloads that are not already bytes.

FLARE's own, FOBS, builds objects that a payload names, writes a payload's file sections to disk,
fetches what it refers to, and encodes a file's name by sending the file. These take its place, and
know plain values alone. They write what FOBS would, so that any two versions of Evenhand can log in
to each other and say which they are.
"""

import struct
from collections.abc import Callable
from typing import Any

import msgpack
from nvflare.apis.shareable import ReservedHeaderKey, Shareable
from nvflare.fuel.f3.cellnet import cell, core_cell
from nvflare.fuel.f3.cellnet.defs import Encoding, MessageHeaderKey
from nvflare.fuel.f3.message import Message
from nvflare.fuel.utils import fobs

from evenhand.deploy.flare.internals import expect, substitute

_SECTION = struct.Struct(">BBQ")  # a section's kind, its handler and its size
_MAIN_SECTION = 100
_TYPE, _DATA = "__fobs_type__", "__fobs_data__"
# FLARE's login insists on this subclass of dict around its plain values.
_SHAREABLE = {
    _TYPE: "nvflare.apis.shareable.Shareable",
    "__fobs_dc__": "nvflare.fuel.utils.fobs.decomposer.DictDecomposer",
}


class NotPlain(ValueError):
    def __init__(self) -> None:
        super().__init__("refused a payload that is more than plain values")


def install() -> None:
    substitute(fobs, "dumps", lambda payload, **_: encode(payload))
    substitute(fobs, "loads", lambda content, **_: decode(content))
    # FOBS would take either of these, harmlessly.
    a_set, a_set_encoded = {1}, _as_section({_TYPE: "builtins.set", _DATA: [1]})
    for module in (cell, core_cell):
        outgoing = Message({}, a_set)
        incoming = Message({MessageHeaderKey.PAYLOAD_ENCODING: Encoding.FOBS}, a_set_encoded)
        expect(_refuses(module.encode_payload, outgoing), "how it encodes payloads")
        expect(_refuses(module.decode_payload, incoming), "how it decodes payloads")


def encode(payload: Any) -> bytes:
    if type(payload) is Shareable:
        return _as_section(_SHAREABLE | {_DATA: _checked(_without_context(payload))})
    return _as_section(_checked(payload))


def decode(content: bytes | list[bytes]) -> Any:
    """A streamed payload comes as a list of chunks."""
    whole = b"".join(content) if isinstance(content, list) else bytes(content)
    header, body = whole[: _SECTION.size], whole[_SECTION.size :]
    # Any further section would be a file, or something to fetch.
    if header != _SECTION.pack(_MAIN_SECTION, 0, len(body)):
        raise NotPlain
    payload = msgpack.unpackb(body)
    if type(payload) is dict and payload.get(_TYPE) == _SHAREABLE[_TYPE]:
        return Shareable(_checked(_without_context(payload.get(_DATA))))
    return _checked(payload)


def is_plain(value: Any) -> bool:
    if type(value) is dict:
        return _TYPE not in value and all(map(is_plain, (*value, *value.values())))
    if type(value) is list:
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


def _checked(value: Any) -> Any:
    if not is_plain(value):
        raise NotPlain
    return value


def _without_context(shareable: Any) -> dict[str, Any]:
    """Its headers hold the sender's context, into which FLARE copies parts of earlier replies."""
    if not isinstance(shareable, dict):
        raise NotPlain
    return {**shareable, ReservedHeaderKey.HEADERS: {}}


def _as_section(value: Any) -> bytes:
    body: bytes = msgpack.packb(value)
    return _SECTION.pack(_MAIN_SECTION, 0, len(body)) + body


def _refuses(convert: Callable[[Message], Any], message: Message) -> bool:
    try:
        convert(message)
    except NotPlain:
        return True
    return False
