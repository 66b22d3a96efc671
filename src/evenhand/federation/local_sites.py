"""The link from a coordinator to sites that are all in its own process."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from evenhand.dataset.holdings import Holdings
from evenhand.federation.host import SiteHost
from evenhand.federation.private_host import PrivateHost
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Reply


class LocalSites:
    """`Sites`, where one host holds them all and no site is ever missing."""

    def __init__(self, host: SiteHost | PrivateHost, holdings: Holdings) -> None:
        self._host = host
        self.names = tuple(site.name for site in holdings.sites)

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        return cast(Reply, self._host.handle(request))

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        return [cast(Reply, self._host.handle(request))]

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        assert isinstance(self._host, SiteHost), "a private run asks no site by itself"
        return to, cast(Reply, self._host.handle(request, to))
