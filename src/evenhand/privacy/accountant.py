"""The one door through which a private run's sums leave a site.

The budget is cut into named releases before any row is read. Each is answered once, with noise,
and any later request for it gets that same answer. So no sequence of requests can spend more.
"""

import hashlib
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.config.privacy import Privacy
from evenhand.errors import EvenhandError
from evenhand.privacy import noise
from evenhand.protocol.messages import Message, SumRequest, encode


class Unaccounted(EvenhandError):
    """A request that the run's budget does not cover."""


@dataclass(frozen=True)
class NoisyRequest(SumRequest):
    """Base of the requests that a private run answers from rows."""

    @property
    def release(self) -> str:
        """The name of the part of the budget that it spends."""
        raise NotImplementedError


@dataclass(frozen=True)
class NoisySum(Message):
    """Sums to which each person adds a bounded amount, under noise for differential privacy."""

    steps: np.ndarray

    @property
    def in_people(self) -> np.ndarray:
        """In units of the most that one person can add."""
        return np.asarray(self.steps / noise.PERSON)


@dataclass(frozen=True)
class Budget:
    privacy: Privacy
    shares: Mapping[str, float]  # by release; they add up to 1

    def deviation(self, release: str) -> float:
        """Of the noise that the honest sites add together, in steps."""
        assert self.privacy.epsilon is not None
        whole = noise.deviation_for(self.privacy.epsilon, self.privacy.delta)
        return float(whole / np.sqrt(self.shares[release]))

    def share_of_noise(self, sites_in_sum: int) -> float:
        """The part of the variance that each site adds. Colluders can take their own out again."""
        honest = sites_in_sum - self.privacy.colluding
        # A majority can unmask each other site's term, so there each must hide by itself.
        return 1 / honest if honest >= self.privacy.colluding else 1.0

    def noise_in_sum(self, release: str, sites: int) -> float:
        """The deviation that the coordinator sees, in people."""
        in_all = np.sqrt(sites * self.share_of_noise(sites))
        return float(self.deviation(release) * in_all / noise.PERSON)


class Released(NamedTuple):
    request: str  # its digest
    share_of_noise: float
    steps: np.ndarray


class Accountant:
    def __init__(self, budget: Budget, released: MutableMapping[str, Released]) -> None:
        """`released` is what has left so far. A deployed site keeps it on disk."""
        self._budget, self._released = budget, released

    def answer(
        self, request: NoisyRequest, exact: Callable[[], np.ndarray], share_of_noise: float
    ) -> NoisySum:
        """`exact` gives int64 steps, which one person moves by at most `noise.PERSON` in length.

        If the sum has lost sites since an earlier try, the noise is topped up, and not replaced.
        """
        name, digest = request.release, hashlib.sha256(encode(request)).hexdigest()
        if name not in self._budget.shares:
            raise Unaccounted(f"The run's privacy budget has no part for {name}.")
        released = self._released.get(name) or Released(digest, 0.0, exact())
        if released.request != digest:
            raise Unaccounted(f"The budget for {name} has been spent on another request.")
        if (missing := share_of_noise - released.share_of_noise) > 0:
            deviation = self._budget.deviation(name) * np.sqrt(missing)
            released = Released(
                digest, share_of_noise, noise.with_gaussian(released.steps, deviation)
            )
            self._released[name] = released
        return NoisySum(released.steps)

    @property
    def spent(self) -> float:
        """The ε of all that has left."""
        deviations = sorted(map(self._budget.deviation, self._released))
        return noise.epsilon_of(tuple(deviations), self._budget.privacy.delta)
