"""All that the coordinator needs of a network."""

from typing import Protocol


class Transport(Protocol):
    def send(self, site: str, payload: bytes, timeout: float) -> bytes | None:
        """The site's answer, or None if it gives none in time."""
        ...
