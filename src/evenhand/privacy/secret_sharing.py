"""Shamir's secret sharing: any `threshold` shares give the secret, and fewer say nothing of it."""

import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import prod

SECRET_BYTES = 32
SHARE_BYTES = 33  # room for any number below the prime
_PRIME = 2**256 + 297  # the first prime above every secret


def split(secret: bytes, holders: Iterable[int], threshold: int) -> dict[int, bytes]:
    """One share for each holder. Holders are distinct positive numbers.

    Holder x gets f(x), where f is a random polynomial of degree `threshold` - 1 and f(0) = secret.
    """
    coefficients = [secrets.randbelow(_PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret))
    shares = {}
    for holder in holders:
        share = 0
        for coefficient in coefficients:  # Horner's rule
            share = (share * holder + coefficient) % _PRIME
        shares[holder] = share.to_bytes(SHARE_BYTES)
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    """The secret, by Lagrange interpolation: f(0) = Σ_i l_i(0) f(x_i)."""
    secret = 0
    for basis, share in zip(_lagrange_basis_at_zero(tuple(shares)), shares.values(), strict=True):
        secret = (secret + basis * int.from_bytes(share)) % _PRIME
    return secret.to_bytes(SHARE_BYTES)[-SECRET_BYTES:]


# Every secret of a sum has the same holders, and they seldom change from one sum to the next.
@lru_cache(maxsize=8)
def _lagrange_basis_at_zero(holders: tuple[int, ...]) -> list[int]:
    """l_i(0) = Π_{j≠i} x_j / (x_j - x_i), for each holder x_i."""
    basis = []
    for holder in holders:
        others = [other for other in holders if other != holder]
        inverse = pow(prod(other - holder for other in others), -1, _PRIME)
        basis.append(prod(others) * inverse % _PRIME)
    return basis
