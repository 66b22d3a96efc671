"""Shamir's secret sharing: any `threshold` shares give the secret, and fewer say nothing of it."""

import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import prod

SECRET_BYTES = 32
SHARE_BYTES = 33
_PRIME = 2**256 + 297  # the first prime above every secret


def split(secret: bytes, holders: Iterable[int], threshold: int) -> dict[int, bytes]:
    """One share for each holder. Holders are distinct positive numbers."""
    coefficients = [secrets.randbelow(_PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret))
    shares = {}
    for holder in holders:
        share = 0
        for coefficient in coefficients:
            share = (share * holder + coefficient) % _PRIME
        shares[holder] = share.to_bytes(SHARE_BYTES)
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    terms = zip(_weights(tuple(shares)), shares.values(), strict=True)
    secret = sum(weight * int.from_bytes(share) for weight, share in terms) % _PRIME
    return secret.to_bytes(SHARE_BYTES)[-SECRET_BYTES:]


@lru_cache(maxsize=8)
def _weights(holders: tuple[int, ...]) -> list[int]:
    """Lagrange's weights for the polynomial's value at 0."""
    weights = []
    for holder in holders:
        others = [other for other in holders if other != holder]
        inverse = pow(prod(other - holder for other in others), -1, _PRIME)
        weights.append(prod(others) * inverse % _PRIME)
    return weights
