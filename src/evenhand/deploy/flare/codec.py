"""The one encoder and the one decoder of payloads that are not already bytes.

FLARE's own, FOBS, builds objects that a payload names, writes a payload's file sections to disk,
fetches what it refers to, and encodes a file's name by sending the file. These take its place, and
know plain values alone. They write what FOBS would, so that any two versions of Evenhand can log in
to each other and say which they are.
"""

import struct
from collections.abc import Callable

import msgpack
from nvflare.apis.shareable import ReservedHeaderKey, Shareable
from nvflare.fuel.f3.cellnet import cell, core_cell
from nvflare.fuel.f3.cellnet.defs import Encoding, MessageHeaderKey
from nvflare.fuel.f3.message import Message
from nvflare.fuel.utils import fobs

from evenhand.deploy.flare.internals import expect, substitute

# A FOBS payload is a run of sections. The first, the main one, holds MessagePack.
_SECTION_HEADER = struct.Struct(">BBQ")  # a section's kind, its handler and its size
_MAIN_SECTION = 100
# FOBS writes an object as a dict with these keys.
_TYPE_KEY = "__fobs_type__"
_DATA_KEY = "__fobs_data__"
# FLARE's login insists on this subclass of dict around its plain values.
_SHAREABLE = {
    _TYPE_KEY: "nvflare.apis.shareable.Shareable",
    "__fobs_dc__": "nvflare.fuel.utils.fobs.decomposer.DictDecomposer",
}


class NotPlain(ValueError):
    def __init__(self) -> None:
        super().__init__("refused a payload that is more than plain values")


def install() -> None:
    substitute(fobs, "dumps", lambda payload, **_: encode(payload))
    substitute(fobs, "loads", lambda content, **_: decode(content))
    _check_installed()


def _check_installed() -> None:
    """Has FLARE encode and decode a set, which FOBS takes harmlessly and this codec refuses."""
    encoded_set = _as_section({_TYPE_KEY: "builtins.set", _DATA_KEY: [1]})
    for module in (cell, core_cell):
        outgoing = Message({}, {1})
        incoming = Message({MessageHeaderKey.PAYLOAD_ENCODING: Encoding.FOBS}, encoded_set)
        expect(_refuses(module.encode_payload, outgoing), "how it encodes payloads")
        expect(_refuses(module.decode_payload, incoming), "how it decodes payloads")


def encode(payload: object) -> bytes:
    if type(payload) is Shareable:
        return _as_section({**_SHAREABLE, _DATA_KEY: _checked(_without_context(payload))})
    return _as_section(_checked(payload))


def decode(content: bytes | list[bytes]) -> object:
    """A streamed payload comes as a list of chunks."""
    whole = b"".join(content) if isinstance(content, list) else bytes(content)
    body = whole[_SECTION_HEADER.size :]
    # Any further section would be a file, or something to fetch.
    if whole[: _SECTION_HEADER.size] != _main_header(body):
        raise NotPlain
    payload = msgpack.unpackb(body)
    if type(payload) is dict and payload.get(_TYPE_KEY) == _SHAREABLE[_TYPE_KEY]:
        return Shareable(_checked(_without_context(payload.get(_DATA_KEY))))
    return _checked(payload)


def is_plain(value: object) -> bool:
    """Types are compared exactly, since a subclass could be any object."""
    if type(value) is dict:
        if _TYPE_KEY in value:
            return False
        return all(is_plain(key) and is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(is_plain(item) for item in value)
    return value is None or type(value) in (bool, int, float, str, bytes)


def _checked(value: object) -> object:
    if not is_plain(value):
        raise NotPlain
    return value


def _without_context(shareable: object) -> dict[str, object]:
    """Its headers hold the sender's context, into which FLARE copies parts of earlier replies."""
    if not isinstance(shareable, dict):
        raise NotPlain
    return {**shareable, ReservedHeaderKey.HEADERS: {}}


def _as_section(value: object) -> bytes:
    body: bytes = msgpack.packb(value)
    return _main_header(body) + body


def _main_header(body: bytes) -> bytes:
    return _SECTION_HEADER.pack(_MAIN_SECTION, 0, len(body))


def _refuses(convert: Callable[[Message], object], message: Message) -> bool:
    try:
        convert(message)
    except NotPlain:
        return True
    return False
