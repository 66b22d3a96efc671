"""What a site's reply must satisfy before the coordinator uses it."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from pydantic import ValidationError

from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Rejected
from evenhand.evidence.shared import Disclosure
from evenhand.privacy.fixed_point import LIMBS
from evenhand.protocol.messages import Message

# No weight may move further in a round than this many times the largest that was sent, or than
# this many units. Local training moves a weight by about its rate at each step.
_FURTHEST_MOVE = 100.0


def check_finite(request: Message, reply: Message) -> None:
    if not wire.is_finite(reply):
        raise Rejected("sent a value that is not finite")


def check_update(request: Message, reply: Message) -> None:
    """An update has the arrays of its request, each moved by the site's training."""
    sent = request.arrays()
    for name, array in reply.arrays().items():
        if array.shape != sent[name].shape or array.dtype.kind != "f":
            raise Rejected("sent a malformed update")
        if not np.isfinite(array).all():
            raise Rejected("sent an update that is not finite")
        moved = np.abs(array.astype(np.float64) - sent[name]).max(initial=0)
        if moved > _FURTHEST_MOVE * np.abs(sent[name]).max(initial=1):
            raise Rejected("sent an update that is out of all proportion")


def check_contribution(contribution: wire.MaskedTerm, reply_type: type[Message]) -> None:
    """Only its form can be checked, since the masks hide its values."""
    layout = contribution.layout
    field_names = [name for name, _, _ in layout]
    reply_type(**dict.fromkeys(field_names))  # Raises TypeError unless these are its fields.
    is_sound = (
        contribution.of == reply_type.__name__
        and all(dtype in ("int64", "float64") for _, dtype, _ in layout)
        and contribution.masked.dtype == np.uint32
        and contribution.masked.shape == (sum(prod(shape) for _, _, shape in layout), LIMBS)
    )
    if not is_sound:
        raise Rejected("sent a malformed contribution")


def checked_results(
    site: str, reply: wire.SharedResults, *, is_private: bool, classes: int = 0
) -> dict[str, Any]:
    """The coordinator stores none that a site could not have made, nor any in a private run."""
    if is_private and reply.results:
        raise Rejected("sent results, which a private run does not cover")
    try:
        is_sound = Disclosure.model_validate(reply.results).suits(classes)
    except ValidationError:
        is_sound = False
    if not is_sound:
        raise Rejected("sent malformed results")
    return reply.results


def commonest_layout(by_site: Mapping[str, wire.Layout]) -> wire.Layout:
    """The layout that most sites sent, or on a tie the first. Empty if none sent any."""
    layouts = list(by_site.values())
    return max(layouts, key=layouts.count, default=[])
