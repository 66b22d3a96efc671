"""The coordinator's side of secure sums over a run.

Two totals of one quantity over different sets of sites would give a site's term as their
difference, and some quantities, such as a count of rows, are the same in every round. So every
total covers the whole cohort. The first of each kind waits for all sites. After that, sites sum how
their terms have changed since they were last counted, and an absent site's last term stands.

A journal on disk lets a restarted coordinator reuse a sum that it has opened, and repeat one that
it was opening over exactly the same sites.
"""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Rejected, Roster
from evenhand.deploy.state_files import read_record, write_record
from evenhand.errors import EvenhandError
from evenhand.privacy.fixed_point import LARGEST, LIMBS, OutOfRange, add, from_fixed
from evenhand.privacy.secret_sharing import SHARE_BYTES
from evenhand.privacy.secure_sum import (
    KEY_BYTES,
    SEALED_BYTES,
    Hand,
    fewest_terms,
    threshold,
    unmask,
)
from evenhand.protocol.former_names import current_name
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Reply


@dataclass(frozen=True)
class _Journal:
    """What is known of one kind of sum."""

    round: int | None = None  # of the last total
    layout: list[list[Any]] | None = None
    counted: dict[str, int | None] = field(default_factory=dict)  # each site's last round
    opening: int | None = None  # a round whose shares were asked for, and the sites in it
    opening_over: list[str] = field(default_factory=list)


class SecureSums:
    def __init__(self, roster: Roster, folder: Path) -> None:
        self._roster = roster
        self._folder = folder
        # Sites deal for the next sum as they open this one, which saves a round trip.
        self._hands: dict[str, Hand] = {}
        self._dealt_for: dict[str, bytes] = {}

    def total(self, request: Message, reply: type[Reply]) -> Reply:
        roster, round_ = self._roster, wire.round_of(request)
        # A sum outside the rounds is always over all sites, so it needs no journal.
        path = None if round_ is None else self._folder / f"{type(request).__name__}.safetensors"
        journal, total = _read(path)
        asked: list[str] = []
        while total is None or journal.round != round_:
            if total is None:
                among, needed = roster.names, len(roster.names)
            elif journal.opening == round_:
                among, needed = tuple(journal.opening_over), len(journal.opening_over)
            else:
                among = roster.names
                needed = max(roster.patience.quorum, fewest_terms(roster.names))
            asked = roster.muster(needed, among)
            hands = self._deal(asked)
            if len(hands) < needed:
                continue
            layout, masked = self._mask(request, reply, hands, journal)
            if len(masked) < needed:
                continue
            journal = replace(journal, opening=round_, opening_over=list(masked))
            _write(path, journal, total)
            if (change := self._open(hands, masked)) is None:
                continue
            total = change if total is None else add(total, [change], [])
            fields = _fields(total, layout, len(roster.names))
            journal = _Journal(round_, layout, journal.counted | dict.fromkeys(masked, round_))
            _write(path, journal, total)
            break
        else:
            fields = _fields(total, journal.layout or [], len(roster.names))
        bystanders = [site for site in roster.names if site not in asked]
        roster.tell(dict.fromkeys(bystanders, request))
        roster.went_on_without([site for site, last in journal.counted.items() if last != round_])
        return reply(**fields)

    def _deal(self, members: list[str]) -> dict[str, Hand]:
        keys = {site: self._roster.keys[site] for site in members}
        hands, self._hands = self._hands, {}
        if keys == self._dealt_for and hands.keys() == keys.keys():
            return hands
        self._dealt_for = keys
        request = wire.DealShares(members, wire.as_rows(keys.values()))
        return self._roster.call(dict.fromkeys(members, request), wire.DealtShares, self._read_hand)

    def _read_hand(self, site: str, dealt: wire.DealtShares) -> Hand:
        mask_key = wire.by_site([site], dealt.mask_key[None], KEY_BYTES)[site]
        return Hand(mask_key, wire.by_site(list(self._dealt_for), dealt.sealed, SEALED_BYTES))

    def _mask(
        self, request: Message, reply: type[Message], hands: dict[str, Hand], journal: _Journal
    ) -> tuple[list[list[Any]], dict[str, np.ndarray]]:
        def read(site: str, term: wire.MaskedTerm) -> wire.MaskedTerm:
            reply(**{name: None for name, _, _ in term.layout})  # raises on other fields
            is_sound = (
                term.of == reply.__name__
                and all(dtype in ("int64", "float64") for _, dtype, _ in term.layout)
                and term.masked.dtype == np.uint32
                and term.masked.shape == (sum(prod(shape) for *_, shape in term.layout), LIMBS)
            )
            if not is_sound:
                raise Rejected("sent a malformed term")
            return term

        packed, mask_keys = wire.packed(request), wire.as_rows(h.mask_key for h in hands.values())
        requests = {
            site: wire.MaskTerm(
                packed,
                journal.counted.get(site),
                list(hands),
                mask_keys,
                wire.as_rows(hand.sealed[site] for hand in hands.values()),
            )
            for site in hands
        }
        terms = self._roster.call(requests, wire.MaskedTerm, read)
        votes = Counter(str(term.layout) for term in terms.values())
        layouts = [term.layout for term in terms.values()]
        layout = journal.layout or max(layouts, key=lambda one: votes[str(one)], default=[])
        for site in [site for site, term in terms.items() if term.layout != layout]:
            self._roster.reject(site, "sent a term of another shape than the other sites")
            del terms[site]
        return layout, {site: term.masked for site, term in terms.items()}

    def _open(self, hands: dict[str, Hand], masked: dict[str, np.ndarray]) -> np.ndarray | None:
        def read(site: str, reply: wire.RevealedShares) -> dict[str, bytes]:
            self._hands[site] = self._read_hand(site, reply)
            return wire.by_site(list(hands), reply.shares, SHARE_BYTES)

        roster, request = self._roster, wire.RevealShares(list(masked))
        revealed = roster.call(dict.fromkeys(masked, request), wire.RevealedShares, read)
        if len(revealed) < threshold(roster.names):
            return None
        mask_keys = {site: hand.mask_key for site, hand in hands.items()}
        return unmask(roster.names, mask_keys, masked, revealed)


def _fields(total: np.ndarray, layout: list[list[Any]], sites: int) -> dict[str, np.ndarray]:
    fields, start = {}, 0
    try:
        for name, dtype, shape in layout:
            values = from_fixed(total[start : start + prod(shape)], np.dtype(dtype))
            if (np.abs(values) > sites * LARGEST).any():
                raise OutOfRange("its masks did not cancel")
            fields[name], start = values.reshape(shape), start + prod(shape)
    except OutOfRange as error:
        raise EvenhandError(
            f"A secure sum is out of range: {error}. One site's term or shares are wrong, and the "
            "masks hide which."
        ) from None
    return fields


def _read(path: Path | None) -> tuple[_Journal, np.ndarray | None]:
    if path is None or not path.exists():
        return _Journal(), None
    facts, arrays = read_record(path)
    journal = _Journal(**facts)
    if journal.layout:
        layout = [[current_name(name), *rest] for name, *rest in journal.layout]
        journal = replace(journal, layout=layout)
    return journal, arrays.get("total")


def _write(path: Path | None, journal: _Journal, total: np.ndarray | None) -> None:
    if path is not None:
        write_record(path, asdict(journal), {} if total is None else {"total": total})
