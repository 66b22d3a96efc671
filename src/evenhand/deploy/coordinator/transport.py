"""All that the coordinator needs of a network."""

from collections.abc import Collection
from typing import Protocol


class Transport(Protocol):
    def send(self, site: str, payload: bytes, timeout: float) -> bytes | None:
        """The site's answer, or None if it gives none in time."""
        ...


class Network(Transport, Protocol):
    """It also decides who may connect. Sites go by their addresses here."""

    def connected(self) -> Collection[str]: ...

    def barred(self) -> Collection[str]: ...

    def bar(self, address: str) -> None:
        """Takes effect at once, and outlasts a restart."""
        ...

    def unbar(self, address: str, valid_from: float | None) -> None:
        """Certificates that were issued before `valid_from` stay refused."""
        ...
