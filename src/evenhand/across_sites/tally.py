"""What a run keeps of `federation_fairness` in its checkpoint, for the sites that join it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.across_sites.rates import SharedRates

_ARRAY = "across_sites.tally"


@dataclass(frozen=True)
class Counts:
    """Of some sites together, by rate."""

    groups: list[str]
    hits: list[float]
    sizes: list[float]

    def laid_out(self, rates: SharedRates) -> np.ndarray:
        """The hits and the sizes, among the rates of these groups and maybe more."""
        own = SharedRates(rates.tolerances, self.groups)
        return np.array([rates.taken_from(own, np.array(each)) for each in (self.hits, self.sizes)])


@dataclass(frozen=True)
class Tally:
    trained: Counts  # of the sites that trained the run
    prices: list[float]  # of a hit, by rate of those counts
    bounds: tuple[SharedBound, ...]  # as training left them
    joined: dict[str, Counts] = field(default_factory=dict)  # by site

    def without(self, sites: tuple[str, ...]) -> Self:
        """For sites that join anew, in place of themselves."""
        return replace(self, joined={k: v for k, v in self.joined.items() if k not in sites})

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = json.loads(json.dumps(asdict(self)))
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            Counts(**stored["trained"]),
            stored["prices"],
            tuple(SharedBound(**bound) for bound in stored["bounds"]),
            {site: Counts(**counts) for site, counts in stored["joined"].items()},
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {_ARRAY: np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8)}

    @classmethod
    def among(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """None unless they are those of a finished run with the key."""
        return cls.from_json(json.loads(arrays[_ARRAY].tobytes())) if _ARRAY in arrays else None
