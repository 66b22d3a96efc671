"""A sum that the coordinator can read without reading its terms.

Pairwise masking with double masking, after Bonawitz et al., "Practical Secure Aggregation for
Privacy-Preserving Machine Learning" (2017), for a coordinator that is curious but follows the
protocol. One sum has three steps, each relayed by the coordinator:

1. Deal. A site draws a mask key and a seed, and seals a share of both for every other site.
2. Mask. It hides its term under a stream from the seed, and under a stream agreed with each other
   site that one of the two adds and the other subtracts.
3. Reveal. Told whose terms arrived, it gives its share of their seeds, and of the others' mask
   keys. It never gives both for one site, so a term that arrives late stays hidden.

Every secret comes from the operating system, and is used for one sum.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from evenhand.privacy.fixed_point import LIMBS, add
from evenhand.privacy.secret_sharing import SECRET_BYTES, SHARE_BYTES, combine, split

# With two, either site could tell the other's term from the sum.
FEWEST_SITES = 3
KEY_BYTES = 32
_NONCE_BYTES = 12
SEALED_BYTES = _NONCE_BYTES + 2 * SHARE_BYTES + 16


class UnsafeSum(ValueError):
    """A step that could expose a term. Its message holds nothing private."""


def threshold(cohort: Collection[str]) -> int:
    """Shares that open a sum. A majority, so two attempts at one sum always have a common site."""
    return len(cohort) // 2 + 1


def fewest_terms(cohort: Collection[str]) -> int:
    return max(FEWEST_SITES, threshold(cohort))


@dataclass(frozen=True)
class Hand:
    """What one site deals for one sum: its public mask key, and sealed shares by holder."""

    mask_key: bytes
    sealed: dict[str, bytes]


class Masker:
    """A site's side. `cohort` lists every site of the run, in an order that all agree on."""

    def __init__(self, name: str, cohort: Sequence[str]) -> None:
        self._name = name
        self._holders = _holders(cohort)
        self._key = X25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw()
        self._ciphers: dict[str, ChaCha20Poly1305] = {}
        self._secrets: tuple[X25519PrivateKey, bytes] | None = None
        self._shares: dict[str, bytes] = {}

    def deal(self, keys: Mapping[str, bytes]) -> Hand:
        """`keys` holds the `public_key` of each site that is to take part."""
        self._require_enough(keys, among=self._holders)
        self._ciphers = {
            site: ChaCha20Poly1305(_agree(self._key, key, b"seal")) for site, key in keys.items()
        }
        mask_key, seed = X25519PrivateKey.generate(), os.urandom(SECRET_BYTES)
        self._secrets = mask_key, seed
        public = mask_key.public_key().public_bytes_raw()
        holders, needed = [self._holders[site] for site in keys], threshold(self._holders)
        of_seed = split(seed, holders, needed)
        of_key = split(mask_key.private_bytes_raw(), holders, needed)
        sealed = {}
        for site, holder in zip(keys, holders, strict=True):
            nonce, shares = os.urandom(_NONCE_BYTES), of_seed[holder] + of_key[holder]
            sealed[site] = nonce + self._ciphers[site].encrypt(nonce, shares, public)
        return Hand(public, sealed)

    def mask(
        self, term: np.ndarray, mask_keys: Mapping[str, bytes], sealed: Mapping[str, bytes]
    ) -> np.ndarray:
        """Hides a fixed-point term. `mask_keys` and `sealed` are by the site that dealt them."""
        if self._secrets is None:
            raise UnsafeSum("a mask is used only once")
        (mask_key, seed), self._secrets = self._secrets, None
        self._require_enough(mask_keys, among=self._ciphers)
        try:
            self._shares = {
                site: self._ciphers[site].decrypt(
                    sealed[site][:_NONCE_BYTES], sealed[site][_NONCE_BYTES:], key
                )
                for site, key in mask_keys.items()
            }
        except InvalidTag as error:
            raise UnsafeSum("another site's shares were altered on the way") from error
        masked = add(term, [_stream(seed, len(term))], [])
        return _add_pairwise(masked, self._name, mask_key, mask_keys)

    def reveal(self, counted: Collection[str]) -> dict[str, bytes]:
        """One share for each site that dealt: of its seed if `counted`, else of its mask key."""
        shares, self._shares = self._shares, {}
        if not shares:
            raise UnsafeSum("shares are revealed only once")
        self._require_enough(counted, among=shares)
        return {
            site: both[:SHARE_BYTES] if site in counted else both[SHARE_BYTES:]
            for site, both in shares.items()
        }

    def _require_enough(self, sites: Collection[str], among: Collection[str]) -> None:
        if self._name not in sites or not set(sites) <= set(among):
            raise UnsafeSum("the sum is not over the sites that agreed to it")
        if len(set(sites)) < fewest_terms(self._holders):
            raise UnsafeSum(f"a sum needs at least {fewest_terms(self._holders)} sites")


def unmask(
    cohort: Sequence[str],
    mask_keys: Mapping[str, bytes],
    masked: Mapping[str, np.ndarray],
    revealed: Mapping[str, Mapping[str, bytes]],
) -> np.ndarray:
    """The coordinator's side: the sum of the terms in `masked`. `revealed` is by holder."""
    if len(revealed) < threshold(cohort):
        raise UnsafeSum(f"opening a sum takes the shares of {threshold(cohort)} sites")
    holders = _holders(cohort)
    first, *others = masked.values()
    total = add(first, others, [])
    counted_keys = {site: mask_keys[site] for site in masked}
    for site in mask_keys:
        secret = combine({holders[holder]: shares[site] for holder, shares in revealed.items()})
        if site in masked:
            total = add(total, [], [_stream(secret, len(total))])
        else:
            # What the missing site would have added cancels what the others added for it.
            key = X25519PrivateKey.from_private_bytes(secret)
            total = _add_pairwise(total, site, key, counted_keys)
    return total


def _holders(cohort: Sequence[str]) -> dict[str, int]:
    return {site: position + 1 for position, site in enumerate(cohort)}


def _add_pairwise(
    numbers: np.ndarray, site: str, key: X25519PrivateKey, others: Mapping[str, bytes]
) -> np.ndarray:
    def stream(other: str) -> np.ndarray:
        return _stream(_agree(key, others[other], b"mask"), len(numbers))

    return add(
        numbers,
        (stream(other) for other in others if other > site),
        (stream(other) for other in others if other < site),
    )


def _agree(own: X25519PrivateKey, other: bytes, purpose: bytes) -> bytes:
    shared = own.exchange(X25519PublicKey.from_public_bytes(other))
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"evenhand " + purpose).derive(shared)


def _stream(key: bytes, size: int) -> np.ndarray:
    """Uniform fixed-point numbers. The nonce can be fixed because a key makes one stream."""
    stream = Cipher(ChaCha20(key, bytes(16)), mode=None).encryptor().update(bytes(4 * LIMBS * size))
    return np.frombuffer(stream, "<u4").reshape(size, LIMBS)
