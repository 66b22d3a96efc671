"""The messages between the coordinator and a site. A method's own requests travel inside them.

The names of these types and of their fields are sent, and are kept in sites' ledgers. A reply's
docstring is what the ledger says of it.
"""

import hashlib
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from evenhand.protocol.messages import Message, decode, encode

# Bounds what a peer can have this process decode.
_MAX_MESSAGE_BYTES = 1 << 30

# The value of `rounds_done` until the first round can start.
BEFORE_TRAINING = -1

# The arrays of a message, each as [name, dtype, shape].
Layout = list[list[Any]]

# A refusal names one of these and nothing more, so it cannot carry a row, a path or a setting.
REFUSALS = {
    "busy": "is still working on an earlier request",
    "closed": "does not have this run open",
    "consent": "has not agreed to this method in its consent.toml",
    "epsilon": "allows only private runs, within the limits in its consent.toml and `[privacy]`",
    "budget": "would pass the `total_epsilon` in its consent.toml",
    "noise": "lacks Evenhand's `privacy` extra, which draws the noise",
    "approval": "has yet to approve this run, with `evenhand deploy approve`",
    "declined": "has declined this run",
    "withdrawn": "has withdrawn from the federation",
    "label": "has another `label` or `use_sensitive` than the operator's federation file",
    "positive": "has another `positive` than the operator's federation file; its own log says how",
    "classes": "has other `classes` than the operator's federation file; its own log says how",
    "bound": "has not agreed to this `federation_fairness`; it can in its consent.toml",
    "dictionary": "lacks or contradicts an entry of the operator's dictionary; its log says which",
    "monotone": "asks for a `monotone` that the operator's federation file lacks or contradicts",
    "settings": "cannot take part with its data and settings; its own log says why",
    "changed": "has changed its data or settings since this run began",
    "exists": "already holds another run of this name",
    "unsafe": "refused a step that could expose a site's contribution to a sum",
    "signature": "was handed a key for secure sums that the other site had not signed",
    "unaccounted": "refused a request that the run's privacy budget does not cover",
    "range": "has a contribution that is not finite or is too large to sum",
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
    """Asks whether the site is there."""


@dataclass(frozen=True)
class Introduction(Message):
    """The site's version of Evenhand."""

    version: str


@dataclass(frozen=True)
class Quit(Message):
    """Ends the site's process."""


@dataclass(frozen=True, kw_only=True)
class InRun(Message):
    """Base of the requests that belong to a run.

    `session` is new each time a site is let in, so a delayed request cannot act twice.
    """

    session: str = ""
    rounds_done: int = BEFORE_TRAINING


@dataclass(frozen=True)
class OpenRun(InRun):
    """Asks the site to take part in a run, or to come back to it."""

    run: str
    identity: str
    version: str
    label: str
    plan: dict[str, Any]
    cohort: list[str]
    joining: bool = False
    terms: dict[str, Any] = field(default_factory=dict)  # a `StudyTerms`
    from_run: str | None = None
    alone: bool = False  # Under `local`: the site makes its own encoding, and sends nothing for it.


@dataclass(frozen=True)
class OpenedRun(Message):
    """A signed public key for secure sums, and whether the site lets its own totals be known."""

    key: np.ndarray
    shares_totals: bool
    signature: str
    certificate: str


@dataclass(frozen=True)
class Relay(InRun):
    """A method's request. A silent one brings the site's state up to date, and gets `Done`."""

    request: np.ndarray
    silent: bool = False


@dataclass(frozen=True)
class DealShares(InRun):
    """The first step of a secure sum, among the sites in `members`."""

    members: list[str]
    keys: np.ndarray  # each member's public key
    signatures: list[str]
    certificates: list[str]


@dataclass(frozen=True)
class DealtShares(Message):
    """Random keys for one secure sum, sealed for the other sites. No data goes into them."""

    mask_key: np.ndarray
    sealed: np.ndarray


@dataclass(frozen=True)
class MaskTerm(InRun):
    """The second step: asks for the site's answer to `request`, less its answer in round `since`.

    `mask_keys` and `sealed` have a row for each of `dealers`.
    """

    request: np.ndarray
    since: int | None
    dealers: list[str]
    mask_keys: np.ndarray
    sealed: np.ndarray


@dataclass(frozen=True)
class MaskedTerm(Message):
    """The site's contribution to a secure sum, masked so that only the total can be read."""

    of: str  # the type of the reply that is masked
    layout: Layout
    masked: np.ndarray  # that reply's arrays end to end, in fixed point


@dataclass(frozen=True)
class RevealShares(InRun):
    """The last step: asks for the shares that open the sum over the sites in `counted`."""

    counted: list[str]


@dataclass(frozen=True)
class RevealedShares(DealtShares):
    """Shares of random keys that open one secure sum, and sealed keys for the next."""

    shares: np.ndarray


@dataclass(frozen=True)
class CloseRun(InRun):
    """Has the site write its run folder.

    `missed` has the rounds that went on without the site, counted from 1. The site cannot know them
    all by itself: it may have answered too late to be counted.
    """

    missed: list[int]
    bounds: dict[str, Any] = field(default_factory=dict)  # as in the coordinator's report


@dataclass(frozen=True)
class SharedResults(Message):
    """The results that `share` in the site's consent.toml names, and no others."""

    results: dict[str, Any]


@cache
def own_version() -> str:
    return version("evenhand")


def packed(message: Message) -> np.ndarray:
    """A message as an array, to travel inside another."""
    return np.frombuffer(encode(message), np.uint8)


def received(payload: bytes) -> Message:
    """Raises ValueError unless the bytes are a message whose fields have their declared types."""
    if len(payload) > _MAX_MESSAGE_BYTES:
        raise ValueError("the message is too large")
    message = decode(payload)
    for name, validator in _field_validators(type(message).__name__).items():
        validator.validate_python(getattr(message, name), strict=True)
    return message


@cache
def _field_validators(type_name: str) -> dict[str, TypeAdapter[Any]]:
    config = ConfigDict(
        arbitrary_types_allowed=True, allow_inf_nan=False, hide_input_in_errors=True
    )
    return {
        each.name: TypeAdapter(cast(Any, each.type), config=config)
        for each in fields(Message.types[type_name])
    }


def layout_of(message: Message) -> Layout:
    return [[name, str(array.dtype), list(array.shape)] for name, array in message.arrays().items()]


def round_of(request: Message) -> int | None:
    """The round that a method's request belongs to, or None outside the rounds."""
    return getattr(request, "round", None)


def distinct_name(request: Message) -> str:
    """For a file. Outside the rounds, each distinct request is a kind of sum of its own."""
    return f"{type(request).__name__}-{hashlib.sha256(encode(request)).hexdigest()[:16]}"


def is_finite(message: Message) -> bool:
    return all(np.isfinite(array).all() for array in message.arrays().values())
