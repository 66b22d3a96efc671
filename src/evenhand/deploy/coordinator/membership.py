"""Who belongs to the federation: bars sites, lets them back, and takes their withdrawals."""

from collections.abc import Collection, Iterable

from evenhand.config import validated
from evenhand.config.names import listed
from evenhand.deploy import orders
from evenhand.deploy.coordinator.sum_history import SumHistory
from evenhand.deploy.coordinator.transport import Network
from evenhand.deploy.kits.credentials import read_certificate
from evenhand.deploy.kits.kit import SITE_PREFIX, Kit, address_of
from evenhand.deploy.withdrawal import Withdrawal, check_genuine
from evenhand.errors import EvenhandError


class Membership:
    def __init__(self, kit: Kit, network: Network) -> None:
        self._kit = kit
        self._network = network

    def bar(self, order: orders.Bar) -> orders.BarChanged:
        releases_totals = None
        if order.withdrawal is not None:
            withdrawal = validated(Withdrawal, order.withdrawal)
            check_genuine(withdrawal, order.site, read_certificate(self._kit.root_file))
            releases_totals = withdrawal.releases_totals
        address = self._address(order.site)
        before = self._standing(address)
        self._network.bar(address)
        if releases_totals is not None:
            SumHistory(self._kit.folder).note_consent(order.site, shares_totals=releases_totals)
        return before

    def unbar(self, order: orders.Unbar) -> orders.BarChanged:
        address = self._address(order.site)
        before = self._standing(address)
        self._network.unbar(address, order.valid_from)
        return before

    def barred(self, sites: Iterable[str]) -> list[str]:
        """All that are, under their names in `sites` if they are there."""
        names = {address_of(site): site for site in sites}
        return sorted(names.get(each, _shown(each)) for each in self._network.barred())

    def unlisted(self, sites: Iterable[str]) -> list[str]:
        """Those that are connected, and not among `sites`."""
        return sorted(map(_shown, {*self._network.connected()} - {*map(address_of, sites)}))

    def require_welcome(self, sites: Collection[str]) -> None:
        if barred := [site for site in sites if address_of(site) in self._network.barred()]:
            raise EvenhandError(
                f"Barred: {listed(barred)}. Take each off the operator's federation file, or "
                "train --without it, or let it back with `evenhand deploy unbar`."
            )

    def _standing(self, address: str) -> orders.BarChanged:
        return orders.BarChanged(
            was_barred=address in self._network.barred(),
            was_connected=address in self._network.connected(),
        )

    def _address(self, site: str) -> str:
        """A site that is not listed can also be named as `status` shows it."""
        known = {*self._network.barred(), *self._network.connected()}
        return SITE_PREFIX + site if SITE_PREFIX + site in known else address_of(site)


def _shown(address: str) -> str:
    return address.removeprefix(SITE_PREFIX)
