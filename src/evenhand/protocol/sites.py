"""The coordinator's only view of the sites."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from evenhand.protocol.messages import Message, SumRequest

Reply = TypeVar("Reply", bound=Message)


class Sites(Protocol):
    """Three ways to ask. With `total` alone, the coordinator never sees one site's reply."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every site of the run, sorted. A position is an index into this."""
        ...

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        """Sends every site the same request, and returns the sum of their replies, field by field.

        Every field of the reply is an int64 or float64 array.
        """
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
