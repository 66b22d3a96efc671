"""A site's side of secure sums over a run. `coordinator/secure_sums.py` has the other side.

The site keeps its own record of each sum, so that its privacy does not rest on the coordinator's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from evenhand.deploy import wire
from evenhand.deploy.key_arrays import as_array, as_rows, read_rows
from evenhand.deploy.state_files import read_state, write_state
from evenhand.privacy.accountant import NoisyRequest
from evenhand.privacy.fixed_point import add, to_fixed
from evenhand.privacy.secure_sum import KEY_BYTES, SEALED_BYTES, Masker, UnsafeSum
from evenhand.protocol.messages import Message


@dataclass
class _SumRecord:
    """What the site has given to one kind of sum."""

    path: Path
    round: int | None = None  # the latest that it answered
    counted: list[str] | None = None  # the sites over which that round's sum was opened
    # In fixed point, by round as text: the latest contribution, and the one that it replaces.
    contributions: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        facts, contributions = read_state(path)
        return cls(path, facts["round"], facts.get("counted"), contributions)

    def holds(self, round_: int | None) -> bool:
        return str(round_) in self.contributions

    def change(self, round_: int | None, since: int | None) -> np.ndarray:
        """The contribution of `round_`, less that of round `since` if one is given."""
        replaced = [] if since is None else [self.contributions[str(since)]]
        return add(self.contributions[str(round_)], minus=replaced)

    def record_contribution(self, round_: int | None, since: int | None, answer: Message) -> None:
        kept = {} if since is None else {str(since): self.contributions[str(since)]}
        contribution = np.concatenate([to_fixed(array) for array in answer.arrays().values()])
        self.round = round_
        self.counted = None
        self.contributions = kept | {str(round_): contribution}
        write_state(self.path, {"round": self.round}, self.contributions)

    def record_opening(self, counted: list[str]) -> None:
        self.counted = counted
        write_state(self.path, {"round": self.round, "counted": counted}, self.contributions)


class _MaskedSum(NamedTuple):
    """A sum that has the site's masked contribution, and waits for its shares."""

    record_file: Path
    over: list[str] | None  # the sites that it must cover, where it may not go on without any


class Contributions:
    """Answers the three steps of a secure sum. It raises `UnsafeSum` on one that is not safe."""

    def __init__(self, site: str, cohort: Sequence[str], folder: Path) -> None:
        self._masker = Masker(site, cohort)
        self._cohort = sorted(cohort)
        self._folder = folder
        self._public_keys: dict[str, bytes] = {}
        self._masked_sum: _MaskedSum | None = None

    def public_key(self) -> np.ndarray:
        return as_array(self._masker.public_key)

    def deal(self, asked: wire.DealShares) -> wire.DealtShares:
        self._public_keys = read_rows(asked.members, asked.keys, KEY_BYTES)
        return self._new_dealing()

    def mask(self, asked: wire.MaskTerm, request: Message, answer: Message) -> wire.MaskedTerm:
        """`request` is the method's own, inside `asked`, and `answer` is the site's reply to it."""
        round_ = wire.round_of(request)
        path = self._record_file(request)
        record = _SumRecord.read(path) if path.exists() else _SumRecord(path)
        if round_ is not None and record.round is not None and round_ < record.round:
            raise UnsafeSum("a later round of this sum has been answered")
        if asked.since is not None and (asked.since == round_ or not record.holds(asked.since)):
            raise UnsafeSum("the contribution that this one is to replace is not on record")
        over = self._cohort if asked.since is None else None
        is_noisy = isinstance(request, NoisyRequest)
        if is_noisy and asked.since is not None:
            raise UnsafeSum("a noisy sum stands by itself")
        if is_noisy and round_ is not None:
            over = sorted(asked.dealers)  # The site's share of the noise is sized for just these.
        # Asked again, a site gives the same contribution, so that privacy noise is drawn only once.
        # The accountant keeps a noisy one, and tops it up if sites are lost before it is opened.
        if not record.holds(round_) or (is_noisy and record.counted is None):
            record.record_contribution(round_, asked.since, answer)
        masked = self._masker.mask(
            record.change(round_, asked.since),
            read_rows(asked.dealers, asked.mask_keys, KEY_BYTES),
            read_rows(asked.dealers, asked.sealed, SEALED_BYTES),
        )
        self._masked_sum = _MaskedSum(path, over)
        return wire.MaskedTerm(type(answer).__name__, wire.layout_of(answer), masked)

    def reveal(self, asked: wire.RevealShares) -> wire.RevealedShares:
        masked_sum = self._masked_sum
        self._masked_sum = None
        if masked_sum is None:
            raise UnsafeSum("no sum is waiting to be opened")
        record = _SumRecord.read(masked_sum.record_file)
        counted = sorted(asked.counted)
        if masked_sum.over not in (None, counted):
            raise UnsafeSum("a first sum, or a noisy one, must cover every site that it began with")
        if record.counted is not None and record.counted != counted:
            raise UnsafeSum("this sum was opened over other sites before")
        shares = self._masker.reveal(counted)
        record.record_opening(counted)
        dealing = self._new_dealing()
        return wire.RevealedShares(dealing.mask_key, dealing.sealed, as_rows(shares.values()))

    def _new_dealing(self) -> wire.DealtShares:
        dealing = self._masker.deal(self._public_keys)
        return wire.DealtShares(as_array(dealing.mask_key), as_rows(dealing.sealed.values()))

    def _record_file(self, request: Message) -> Path:
        is_in_rounds = wire.round_of(request) is not None
        name = type(request).__name__ if is_in_rounds else wire.distinct_name(request)
        return self._folder / f"{name}.safetensors"
