"""The messages that carry a method's own between machines.

A reply's docstring is what the site's ledger says of it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError
from evenhand.protocol.messages import Message, decode, encode

_MAX_MESSAGE_BYTES = 1 << 30

# A refusal names one of these and nothing more, so it cannot carry a row, a path or a setting.
REFUSALS = {
    "busy": "is still working on an earlier request",
    "closed": "does not have this run open",
    "consent": "has not agreed to this method in its consent.toml",
    "label": "has another `label` or `use_sensitive` than the operator's federation file",
    "settings": "cannot take part with its data and settings; its own log says why",
    "changed": "has changed its data or settings since this run began",
    "exists": "already holds another run of this name",
    "unsafe": "refused a step that could expose a site's term of a sum",
    "range": "has a term that is not finite or is too large to sum",
    "failed": "could not answer; its own log says why",
}


class Refused(Exception):
    """Ends a site's answer with a key of `REFUSALS`. The detail stays in the site's log."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail or f"This site {REFUSALS[reason]}.")
        self.reason = reason


@dataclass(frozen=True)
class Refusal(Message):
    """Why the site did not answer, as one word from a fixed list."""

    reason: str


# Hello and Introduction must never change: any two versions have to be able to exchange them.
@dataclass(frozen=True)
class Hello(Message):
    pass


@dataclass(frozen=True)
class Introduction(Message):
    """The site's version of Evenhand."""

    version: str


@dataclass(frozen=True)
class Quit(Message):
    pass


@dataclass(frozen=True, kw_only=True)
class InRun(Message):
    """`session` is new each time a site is let in, so a delayed request cannot act twice."""

    session: str = ""
    rounds_done: int = -1  # -1 until the first round can start


@dataclass(frozen=True)
class OpenRun(InRun):
    run: str
    identity: str
    version: str
    label: str
    plan: dict[str, Any]
    cohort: list[str]
    joining: bool = False


@dataclass(frozen=True)
class OpenedRun(Message):
    """A public key for secure sums, and whether the site lets its own terms be known."""

    key: np.ndarray
    shares_totals: bool


@dataclass(frozen=True)
class Relay(InRun):
    """A method's request. A silent one brings the site's state up to date, and gets `Done`."""

    request: np.ndarray
    silent: bool = False


@dataclass(frozen=True)
class DealShares(InRun):
    members: list[str]
    keys: np.ndarray


@dataclass(frozen=True)
class DealtShares(Message):
    """Random keys for one secure sum, sealed for the other sites. No data goes into them."""

    mask_key: np.ndarray
    sealed: np.ndarray


@dataclass(frozen=True)
class MaskTerm(InRun):
    """Asks for the site's answer to `request`, less its answer in round `since`."""

    request: np.ndarray
    since: int | None
    dealers: list[str]
    mask_keys: np.ndarray
    sealed: np.ndarray


@dataclass(frozen=True)
class MaskedTerm(Message):
    """The site's term of a secure sum, masked so that only the sum over sites can be read."""

    of: str
    layout: list[list[Any]]  # each field's name, type and shape
    masked: np.ndarray


@dataclass(frozen=True)
class RevealShares(InRun):
    counted: list[str]


@dataclass(frozen=True)
class RevealedShares(DealtShares):
    """Shares of random keys that open one secure sum, and sealed keys for the next."""

    shares: np.ndarray


@dataclass(frozen=True)
class CloseRun(InRun):
    """`missed` has the rounds that went on without the site, counted from 1.

    The site cannot know them all by itself: it may have answered too late to be counted.
    """

    missed: list[int]


@dataclass(frozen=True)
class SharedResults(Message):
    """The results that `share` in the site's consent.toml names, and no others."""

    results: dict[str, Any]


@cache
def own_version() -> str:
    return version("evenhand")


def packed(message: Message) -> np.ndarray:
    return np.frombuffer(encode(message), np.uint8)


def received(payload: bytes) -> Message:
    """Raises ValueError unless the bytes are a message whose fields have their declared types."""
    if len(payload) > _MAX_MESSAGE_BYTES:
        raise ValueError("the message is too large")
    message = decode(payload)
    for name, expected in _field_types(type(message).__name__).items():
        expected.validate_python(getattr(message, name), strict=True)
    return message


@cache
def _field_types(kind: str) -> dict[str, TypeAdapter[Any]]:
    config = ConfigDict(
        arbitrary_types_allowed=True, allow_inf_nan=False, hide_input_in_errors=True
    )
    return {
        field.name: TypeAdapter(cast(Any, field.type), config=config)
        for field in fields(Message.types[kind])
    }


def as_rows(rows: Iterable[bytes]) -> np.ndarray:
    return np.stack([np.frombuffer(row, np.uint8) for row in rows])


def by_site(sites: Sequence[str], rows: np.ndarray, width: int) -> dict[str, bytes]:
    """Raises ValueError unless there is one row of `width` bytes for each site."""
    if rows.dtype != np.uint8 or rows.shape != (len(sites), width):
        raise ValueError("wrong shape")
    return {site: row.tobytes() for site, row in zip(sites, rows, strict=True)}


def layout_of(message: Message) -> list[list[Any]]:
    return [[name, str(array.dtype), list(array.shape)] for name, array in message.arrays().items()]


def round_of(request: Message) -> int | None:
    return getattr(request, "round", None)


def is_finite(message: Message) -> bool:
    return all(np.isfinite(array).all() for array in message.arrays().values())


def checked_run_name(name: str) -> str:
    """A run's name becomes a folder on every machine."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise EvenhandError(
            f"A run cannot be named {quoted(name)}. Use up to 64 letters, digits, '.', '_' and "
            "'-', and start with a letter or a digit."
        )
    return name
