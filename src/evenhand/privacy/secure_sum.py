"""A sum that the coordinator can read without reading any site's contribution.

Pairwise masking with double masking, after Bonawitz et al., "Practical Secure Aggregation for
Privacy-Preserving Machine Learning" (2017), for a coordinator that is curious but follows the
protocol. One sum has three steps, each relayed by the coordinator:

1. Deal. A site draws a mask key and a seed, and seals a share of both for every other site.
2. Mask. Site i hides its contribution x_i under a stream from its seed b_i, and under a stream from
   the secret s_ij that its mask key agrees with each other site's. The latter cancel in the sum:

       y_i = x_i + stream(b_i) + Σ_{j>i} stream(s_ij) - Σ_{j<i} stream(s_ij)

3. Reveal. Told whose contributions arrived, a site gives its share of their seeds, and of the
   others' mask keys. It never gives both for one site, so a late contribution stays hidden.

Every secret comes from the operating system, and every mask is used for one sum.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
from evenhand.privacy.unsafe import UnsafeSum as UnsafeSum

# With two, either site could tell the other's contribution from the sum.
FEWEST_SITES = 3

# The sizes that X25519 and ChaCha20-Poly1305 prescribe.
KEY_BYTES = 32
_NONCE_BYTES = 12
_TAG_BYTES = 16
SEALED_BYTES = _NONCE_BYTES + 2 * SHARE_BYTES + _TAG_BYTES


def threshold(cohort: Collection[str]) -> int:
    """Shares that open a sum. A majority, so two attempts at one sum always have a common site."""
    return len(cohort) // 2 + 1


def fewest_contributors(cohort: Collection[str]) -> int:
    return max(FEWEST_SITES, threshold(cohort))


@dataclass(frozen=True)
class Dealing:
    """What one site deals for one sum: its public mask key, and sealed shares by holder."""

    mask_key: bytes
    sealed: dict[str, bytes]


class _Secrets(NamedTuple):
    mask_key: X25519PrivateKey
    seed: bytes


class _Shares(NamedTuple):
    """One holder's shares of one dealer's secrets."""

    of_seed: bytes
    of_mask_key: bytes


class Masker:
    """A site's side. `cohort` lists every site of the run, in an order that all agree on."""

    def __init__(self, site: str, cohort: Sequence[str]) -> None:
        self._site = site
        self._holder_numbers = _holder_numbers(cohort)
        self._sealing_key = X25519PrivateKey.generate()
        self.public_key = self._sealing_key.public_key().public_bytes_raw()
        self._ciphers: dict[str, ChaCha20Poly1305] = {}  # by other site
        self._secrets: _Secrets | None = None  # from `deal` until `mask`
        self._shares: dict[str, _Shares] = {}  # by dealer, from `mask` until `reveal`

    def deal(self, public_keys: Mapping[str, bytes]) -> Dealing:
        """`public_keys` holds the `public_key` of each site that is to take part."""
        self._require_enough(public_keys, among=self._holder_numbers)
        self._ciphers = {
            site: ChaCha20Poly1305(_agree(self._sealing_key, public_key, b"seal"))
            for site, public_key in public_keys.items()
        }
        mask_key = X25519PrivateKey.generate()
        seed = os.urandom(SECRET_BYTES)
        self._secrets = _Secrets(mask_key, seed)

        holders = {site: self._holder_numbers[site] for site in public_keys}
        needed = threshold(self._holder_numbers)
        seed_shares = split(seed, holders.values(), needed)
        key_shares = split(mask_key.private_bytes_raw(), holders.values(), needed)
        public_mask_key = mask_key.public_key().public_bytes_raw()
        sealed = {}
        for site, holder in holders.items():
            shares = _Shares(seed_shares[holder], key_shares[holder])
            sealed[site] = _seal(self._ciphers[site], shares, public_mask_key)
        return Dealing(public_mask_key, sealed)

    def mask(
        self, contribution: np.ndarray, mask_keys: Mapping[str, bytes], sealed: Mapping[str, bytes]
    ) -> np.ndarray:
        """Hides a fixed-point contribution. `mask_keys` and `sealed` are by dealer."""
        if self._secrets is None:
            raise UnsafeSum("a mask is used only once")
        mask_key, seed = self._secrets
        self._secrets = None
        self._require_enough(mask_keys, among=self._ciphers)
        self._shares = {
            dealer: _unseal(self._ciphers[dealer], sealed[dealer], public_mask_key)
            for dealer, public_mask_key in mask_keys.items()
        }
        masked = add(contribution, plus=[_stream(seed, len(contribution))])
        return _add_pairwise(masked, self._site, mask_key, mask_keys)

    def reveal(self, counted: Collection[str]) -> dict[str, bytes]:
        """One share for each site that dealt: of its seed if `counted`, else of its mask key."""
        held = self._shares
        self._shares = {}
        if not held:
            raise UnsafeSum("shares are revealed only once")
        self._require_enough(counted, among=held)
        return {
            dealer: shares.of_seed if dealer in counted else shares.of_mask_key
            for dealer, shares in held.items()
        }

    def _require_enough(self, sites: Collection[str], among: Collection[str]) -> None:
        if self._site not in sites or not set(sites) <= set(among):
            raise UnsafeSum("the sum is not over the sites that agreed to it")
        fewest = fewest_contributors(self._holder_numbers)
        if len(set(sites)) < fewest:
            raise UnsafeSum(f"a sum needs at least {fewest} sites")


def unmask(
    cohort: Sequence[str],
    mask_keys: Mapping[str, bytes],
    masked: Mapping[str, np.ndarray],
    revealed: Mapping[str, Mapping[str, bytes]],
) -> np.ndarray:
    """The coordinator's side: the sum of the contributions in `masked`.

    `mask_keys` is by dealer, and `revealed` by holder and then by dealer.
    """
    if len(revealed) < threshold(cohort):
        raise UnsafeSum(f"opening a sum takes the shares of {threshold(cohort)} sites")
    numbers = _holder_numbers(cohort)
    first, *others = masked.values()
    total = add(first, plus=others)
    counted_keys = {site: mask_keys[site] for site in masked}
    for dealer in mask_keys:
        secret = combine({numbers[holder]: shares[dealer] for holder, shares in revealed.items()})
        if dealer in masked:
            # The secret is its seed.
            total = add(total, minus=[_stream(secret, len(total))])
        else:
            # The secret is its mask key. What it would have added cancels what others added for it.
            mask_key = X25519PrivateKey.from_private_bytes(secret)
            total = _add_pairwise(total, dealer, mask_key, counted_keys)
    return total


def _holder_numbers(cohort: Sequence[str]) -> dict[str, int]:
    """From 1, since the share of holder 0 would be the secret itself."""
    return {site: number for number, site in enumerate(cohort, start=1)}


def _seal(cipher: ChaCha20Poly1305, shares: _Shares, public_mask_key: bytes) -> bytes:
    """The dealer's mask key is authenticated too, so that it cannot be swapped on the way."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, shares.of_seed + shares.of_mask_key, public_mask_key)


def _unseal(cipher: ChaCha20Poly1305, sealed: bytes, public_mask_key: bytes) -> _Shares:
    nonce, ciphertext = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
    try:
        both = cipher.decrypt(nonce, ciphertext, public_mask_key)
    except InvalidTag as error:
        raise UnsafeSum("another site's shares were altered on the way") from error
    return _Shares(both[:SHARE_BYTES], both[SHARE_BYTES:])


def _add_pairwise(
    numbers: np.ndarray, site: str, mask_key: X25519PrivateKey, mask_keys: Mapping[str, bytes]
) -> np.ndarray:
    """Adds the stream that `site` shares with each later site, and subtracts each earlier one's."""

    def stream(other: str) -> np.ndarray:
        return _stream(_agree(mask_key, mask_keys[other], b"mask"), len(numbers))

    return add(
        numbers,
        plus=(stream(other) for other in mask_keys if other > site),
        minus=(stream(other) for other in mask_keys if other < site),
    )


def _agree(private_key: X25519PrivateKey, public_key: bytes, purpose: bytes) -> bytes:
    """A key that both sites can derive, by Diffie-Hellman and HKDF."""
    shared = private_key.exchange(X25519PublicKey.from_public_bytes(public_key))
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"evenhand " + purpose).derive(shared)


def _stream(key: bytes, size: int) -> np.ndarray:
    """`size` uniform fixed-point numbers, from ChaCha20's keystream."""
    nonce = bytes(16)  # It can be fixed because a key makes only one stream.
    zeros = bytes(size * LIMBS * np.dtype("<u4").itemsize)
    keystream = Cipher(ChaCha20(key, nonce), mode=None).encryptor().update(zeros)
    return np.frombuffer(keystream, "<u4").reshape(size, LIMBS)
