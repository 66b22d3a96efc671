"""The coordinator's side of secure sums over a run. `privacy/secure_sum.py` has the scheme.

Two totals of one quantity over different sets of sites would give a site's contribution as their
difference, and some quantities, such as a count of rows, are the same in every round. So every
total covers the whole cohort. The first of each kind waits for all sites. After that, sites sum how
their contributions have changed since they were last counted, and an absent site's last one stands.

A private run's rounds differ, since an old gradient is of no use. Each sum stands by itself, over
the sites that are present, and their shares of the noise are sized for just that many.
"""

from collections.abc import Collection
from math import prod
from pathlib import Path

import numpy as np

from evenhand.across_sites.messages import AcrossSites
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Presence
from evenhand.deploy.coordinator.reply_checks import check_contribution, commonest_layout
from evenhand.deploy.coordinator.sum_journal import SumJournal
from evenhand.deploy.key_arrays import as_rows, read_key, read_rows
from evenhand.errors import EvenhandError
from evenhand.privacy.accountant import NoisyRequest
from evenhand.privacy.fixed_point import LARGEST, OutOfRange, add, from_fixed
from evenhand.privacy.secret_sharing import SHARE_BYTES
from evenhand.privacy.secure_sum import (
    SEALED_BYTES,
    Dealing,
    fewest_contributors,
    threshold,
    unmask,
)
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Reply


class SecureSums:
    def __init__(self, presence: Presence, journal_folder: Path) -> None:
        self._presence = presence
        self._cohort = presence.cohort
        self._journal_folder = journal_folder
        # Sites deal for the next sum as they open this one, which saves a round trip.
        self._next_dealings: dict[str, Dealing] = {}
        self._dealt_to: dict[str, bytes] = {}  # the holders of the shares, with their public keys

    def total(self, request: Message, reply_type: type[Reply]) -> Reply:
        presence = self._presence
        presence.begin_step()
        round_ = wire.round_of(request)
        journal = self._journal(request)
        total = None
        asked: list[str] = []
        if journal.total is not None and journal.round == round_:
            # It was opened before a restart.
            total = self._as_reply(journal.total, journal.layout or [], reply_type)
        while total is None:
            among, fewest = self._sites_needed(journal, request)
            asked = presence.require(fewest, among)
            total = self._attempt(request, reply_type, journal, asked, fewest)
        # A request may move a site's state, so the sites that were not asked must see it too.
        presence.relay_silently({site: request for site in self._cohort if site not in asked})
        presence.record_missed([s for s in self._cohort if journal.counted.get(s) != round_])
        return total

    def _journal(self, request: Message) -> SumJournal:
        if isinstance(request, AcrossSites):
            # Kept, so that a resume reaches the same models without asking any site again.
            return SumJournal.read(
                self._journal_folder / f"{wire.distinct_name(request)}.safetensors"
            )
        if wire.round_of(request) is None:
            # A sum outside the rounds is always over all sites, so it is safe to repeat.
            return SumJournal(path=None)
        return SumJournal.read(self._journal_folder / f"{type(request).__name__}.safetensors")

    def _sites_needed(self, journal: SumJournal, request: Message) -> tuple[Collection[str], int]:
        """The sites that may take part, and the fewest of them that must."""
        round_ = wire.round_of(request)
        if round_ is None or (journal.total is None and not isinstance(request, NoisyRequest)):
            return self._cohort, len(self._cohort)
        if journal.opening == round_:
            return journal.opening_over, len(journal.opening_over)
        return self._cohort, max(self._presence.quorum, fewest_contributors(self._cohort))

    def _attempt(
        self,
        request: Message,
        reply_type: type[Reply],
        journal: SumJournal,
        sites: list[str],
        fewest: int,
    ) -> Reply | None:
        """Deals, masks and reveals. None if too many sites fail on the way."""
        dealings = self._deal(sites)
        if len(dealings) < fewest:
            return None
        contributions = self._mask(request, reply_type, dealings, journal)
        layouts = {site: contribution.layout for site, contribution in contributions.items()}
        layout = journal.layout or commonest_layout(layouts)
        masked = self._of_layout(contributions, layout)
        stands_alone = isinstance(request, NoisyRequest)
        if len(masked) < (len(dealings) if stands_alone else fewest):
            return None
        journal.record_opening(wire.round_of(request), masked)
        if (change := self._reveal(dealings, masked)) is None:
            return None
        earlier = None if stands_alone else journal.total
        total = change if earlier is None else add(earlier, plus=[change])
        # Before the journal is written, so that a total that is out of range is never kept.
        reply = self._as_reply(total, layout, reply_type)
        journal.record_total(total, layout)
        return reply

    def _deal(self, sites: list[str]) -> dict[str, Dealing]:
        keys = {site: self._presence.public_keys[site] for site in sites}
        dealings = self._next_dealings
        self._next_dealings = {}
        if keys == self._dealt_to and dealings.keys() == keys.keys():
            return dealings
        self._dealt_to = keys
        signed = [self._presence.signed_keys[site] for site in sites]
        request = wire.DealShares(
            members=sites,
            keys=as_rows(keys.values()),
            signatures=[each.signature for each in signed],
            certificates=[each.certificate for each in signed],
        )
        requests = dict.fromkeys(sites, request)
        return self._presence.call(requests, wire.DealtShares, self._read_dealing)

    def _read_dealing(self, site: str, reply: wire.DealtShares) -> Dealing:
        holders = list(self._dealt_to)
        return Dealing(read_key(reply.mask_key), read_rows(holders, reply.sealed, SEALED_BYTES))

    def _mask(
        self,
        request: Message,
        reply_type: type[Message],
        dealings: dict[str, Dealing],
        journal: SumJournal,
    ) -> dict[str, wire.MaskedTerm]:
        def read(site: str, contribution: wire.MaskedTerm) -> wire.MaskedTerm:
            check_contribution(contribution, reply_type)
            return contribution

        packed = wire.packed(request)
        mask_keys = as_rows(dealing.mask_key for dealing in dealings.values())
        requests = {
            site: wire.MaskTerm(
                request=packed,
                since=None if isinstance(request, NoisyRequest) else journal.counted.get(site),
                dealers=list(dealings),
                mask_keys=mask_keys,
                sealed=as_rows(dealing.sealed[site] for dealing in dealings.values()),
            )
            for site in dealings
        }
        return self._presence.call(requests, wire.MaskedTerm, read)

    def _of_layout(
        self, contributions: dict[str, wire.MaskedTerm], layout: wire.Layout
    ) -> dict[str, np.ndarray]:
        """The masked numbers of the contributions that have this layout. It rejects the others."""
        masked = {}
        for site, contribution in contributions.items():
            if contribution.layout == layout:
                masked[site] = contribution.masked
            else:
                problem = "sent a contribution of another shape than the other sites"
                self._presence.reject(site, problem)
        return masked

    def _reveal(
        self, dealings: dict[str, Dealing], masked: dict[str, np.ndarray]
    ) -> np.ndarray | None:
        """The sum of the masked contributions, or None if too few sites give their shares."""

        def read(site: str, reply: wire.RevealedShares) -> dict[str, bytes]:
            self._next_dealings[site] = self._read_dealing(site, reply)
            return read_rows(list(dealings), reply.shares, SHARE_BYTES)

        requests = dict.fromkeys(masked, wire.RevealShares(list(masked)))
        revealed = self._presence.call(requests, wire.RevealedShares, read)
        if len(revealed) < threshold(self._cohort):
            return None
        mask_keys = {site: dealing.mask_key for site, dealing in dealings.items()}
        return unmask(self._cohort, mask_keys, masked, revealed)

    def _as_reply(self, total: np.ndarray, layout: wire.Layout, reply_type: type[Reply]) -> Reply:
        """Cuts a fixed-point total into the reply's arrays."""
        fields = {}
        start = 0
        try:
            for name, dtype, shape in layout:
                end = start + prod(shape)
                values = from_fixed(total[start:end], np.dtype(dtype))
                if (np.abs(values) > len(self._cohort) * LARGEST).any():
                    raise OutOfRange("its masks did not cancel")
                fields[name] = values.reshape(shape)
                start = end
        except OutOfRange as error:
            raise EvenhandError(
                f"A secure sum is out of range: {error}. One site's contribution or shares are "
                "wrong, and the masks hide which."
            ) from None
        return reply_type(**fields)
