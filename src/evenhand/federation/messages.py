"""The requests that open and close every run, whatever its method."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.protocol.messages import Message


@dataclass(frozen=True)
class Begin(Message):
    """Training starts, or goes on after `round` finished rounds."""

    plan: dict[str, Any]
    encoding: dict[str, Any]
    round: int
    sites: int
    pretrained: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # packed
    is_earlier_form: bool = False  # see `Method.earlier_form`


@dataclass(frozen=True)
class ClosingStep(Message):
    """Base of the requests that follow the last round. A site that was away takes them later."""


@dataclass(frozen=True)
class Finish(ClosingStep):
    """The federation's last weights for the site, from which it trains its own."""

    weights: np.ndarray


@dataclass(frozen=True)
class Repair(ClosingStep):
    """Asks each site for its mitigation's last change, which makes its model final."""
