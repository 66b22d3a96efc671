"""The coordinator's only view of the sites."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class AmendingSites(ABC):
    """`Sites` that add something to each request for a sum, and pass on the rest as it is."""

    sites: Sites

    @abstractmethod
    def amended(self, request: SumRequest) -> SumRequest: ...

    @property
    def names(self) -> tuple[str, ...]:
        return self.sites.names

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        return self.sites.total(self.amended(request), reply)

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        return self.sites.broadcast(request, reply)

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        return self.sites.exchange(request, reply, to)
