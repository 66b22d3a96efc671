"""A site's side of secure sums over a run; `sums.py` has the scheme.

The site keeps its own record, so that it does not rest on the coordinator's.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evenhand.deploy import wire
from evenhand.deploy.state_files import read_record, write_record
from evenhand.privacy.fixed_point import add, to_fixed
from evenhand.privacy.secure_sum import KEY_BYTES, SEALED_BYTES, Masker, UnsafeSum
from evenhand.protocol.messages import Message, encode


class Terms:
    def __init__(self, site: str, cohort: Sequence[str], folder: Path) -> None:
        self._masker = Masker(site, cohort)
        self._cohort = sorted(cohort)
        self._folder = folder
        self._keys: dict[str, bytes] = {}
        self._pending: tuple[Path, bool] | None = None

    def public_key(self) -> np.ndarray:
        return np.frombuffer(self._masker.public_key, np.uint8)

    def deal(self, request: wire.DealShares) -> wire.DealtShares:
        self._keys = wire.by_site(request.members, request.keys, KEY_BYTES)
        return wire.DealtShares(*self._new_hand())

    def mask(self, asked: wire.MaskTerm, request: Message, answer: Message) -> wire.MaskedTerm:
        round_ = wire.round_of(request)
        path = self._path(request)
        facts, terms = read_record(path) if path.exists() else ({"round": round_}, {})
        if round_ is not None and round_ < facts["round"]:
            raise UnsafeSum("a later round of this sum has been answered")
        if asked.since is not None and (asked.since == round_ or str(asked.since) not in terms):
            raise UnsafeSum("the term that this one is to replace is not on record")
        # Asked again, a site gives the same term, so that privacy noise is drawn only once.
        if str(round_) not in terms:
            term = np.concatenate([to_fixed(array) for array in answer.arrays().values()])
            terms = {str(asked.since): terms[str(asked.since)]} if asked.since is not None else {}
            terms[str(round_)] = term
            write_record(path, {"round": round_}, terms)
        earlier = [] if asked.since is None else [terms[str(asked.since)]]
        masked = self._masker.mask(
            add(terms[str(round_)], [], earlier),
            wire.by_site(asked.dealers, asked.mask_keys, KEY_BYTES),
            wire.by_site(asked.dealers, asked.sealed, SEALED_BYTES),
        )
        self._pending = path, asked.since is None
        return wire.MaskedTerm(type(answer).__name__, wire.layout_of(answer), masked)

    def reveal(self, request: wire.RevealShares) -> wire.RevealedShares:
        if self._pending is None:
            raise UnsafeSum("no sum is waiting to be opened")
        (path, is_first), self._pending = self._pending, None
        facts, terms = read_record(path)
        counted = sorted(request.counted)
        if is_first and counted != self._cohort:
            raise UnsafeSum("the first sum of a kind must cover every site")
        if facts.get("counted", counted) != counted:
            raise UnsafeSum("this sum was opened over other sites before")
        shares = self._masker.reveal(counted)
        write_record(path, facts | {"counted": counted}, terms)
        return wire.RevealedShares(*self._new_hand(), wire.as_rows(shares.values()))

    def _new_hand(self) -> tuple[np.ndarray, np.ndarray]:
        hand = self._masker.deal(self._keys)
        return np.frombuffer(hand.mask_key, np.uint8), wire.as_rows(hand.sealed.values())

    def _path(self, request: Message) -> Path:
        name = type(request).__name__
        if wire.round_of(request) is None:
            name += "-" + hashlib.sha256(encode(request)).hexdigest()[:16]
        return self._folder / f"{name}.safetensors"
