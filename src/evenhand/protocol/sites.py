"""The coordinator's only view of the sites."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from evenhand.protocol.messages import Message

Reply = TypeVar("Reply", bound=Message)


class Summed(Protocol):
    """Sums over sites. A coordinator that holds only this can run on secure sums."""

    def total(self, request: Message, reply: type[Reply]) -> Reply:
        """Sends every site the same request, and returns the sum of their replies, field by field.

        Every field of the reply is an int64 or float64 array.
        """
        ...


class Sites(Summed, Protocol):
    """Sums, and the exchanges in which the coordinator sees each site's own reply."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every site of the run, sorted. A position is an index into this."""
        ...

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        """Sends every site the same request, and returns one reply for each host that answered."""
        ...

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        """Sends row i of each of the request's arrays to the site at position `to[i]`.

        Returns the positions that answered, in order, and their replies stacked likewise.
        """
        ...
