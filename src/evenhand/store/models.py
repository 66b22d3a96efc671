"""Every site's finished model, in one file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evenhand.data.design import Design
from evenhand.data.encoding import Encoding
from evenhand.data.profile import site_profiles
from evenhand.federation.outcome import Outcome
from evenhand.learning.scorer import Scorer
from evenhand.store.folder import MODELS, RunFolder
from evenhand.store.tensors import pack, unpack


@dataclass(frozen=True)
class Models:
    encoding: Encoding
    scorers: dict[str, Scorer]
    # By site: each feature's mean part of the logit over the training rows. Reasons start there.
    typical: dict[str, np.ndarray]
    # By site: a `Profile` of the training rows, as [field, feature]. Format 1 has none.
    profiles: dict[str, np.ndarray]

    @classmethod
    def of(cls, outcome: Outcome, features: pl.DataFrame) -> Self:
        scorers, typical = {}, {}
        for site in outcome.sites:
            rows = outcome.design.take(site.data.train.source)
            scorers[site.data.name] = site.model
            typical[site.data.name] = _mean_parts(outcome.encoding, site.model, rows)
        trained_on = [site.data.train.source for site in outcome.sites]
        profiles = site_profiles(outcome.encoding, features, outcome.design, trained_on)
        return cls(outcome.encoding, scorers, typical, dict(zip(scorers, profiles, strict=True)))

    def merged(self, other: Self) -> "Models":
        scorers = dict(sorted((self.scorers | other.scorers).items()))
        typical, profiles = self.typical | other.typical, self.profiles | other.profiles
        return Models(self.encoding, scorers, typical, profiles)

    def to_bytes(self) -> bytes:
        scorers = self.scorers.values()
        header = {
            "encoding": self.encoding.to_json(),
            "sites": list(self.scorers),
            "groups": [scorer.groups for scorer in scorers],
        }
        arrays = {
            "table": np.stack([scorer.table for scorer in scorers]),
            "bias": np.stack([scorer.bias for scorer in scorers]),
            "output": np.stack([scorer.output for scorer in scorers]),
            "threshold": np.array([scorer.threshold for scorer in scorers], np.float64),
            "group_offsets": np.concatenate([scorer.group_offsets for scorer in scorers]),
            "typical": np.stack([self.typical[name] for name in self.scorers]),
            "profiles": np.stack([self.profiles[name] for name in self.scorers]),
        }
        return pack(header, arrays)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        header, arrays = unpack(folder, MODELS)
        scorers, first_group = {}, 0
        with folder.parsing(MODELS):
            for at, (name, groups) in enumerate(
                zip(header["sites"], header["groups"], strict=True)
            ):
                scorers[name] = Scorer(
                    table=arrays["table"][at],
                    bias=arrays["bias"][at],
                    output=arrays["output"][at],
                    threshold=float(arrays["threshold"][at]),
                    groups=tuple(groups),
                    group_offsets=arrays["group_offsets"][first_group : first_group + len(groups)],
                )
                first_group += len(groups)
            typical = dict(zip(scorers, arrays["typical"], strict=True))
            profiles = dict(zip(scorers, arrays.get("profiles", ()), strict=False))
            return cls(Encoding.from_json(header["encoding"]), scorers, typical, profiles)


def _mean_parts(encoding: Encoding, scorer: Scorer, rows: Design) -> np.ndarray:
    filled = np.bincount(rows.index.ravel(), rows.value.ravel(), encoding.width)
    by_slot = filled * scorer.table[:, 0] / max(len(rows.index), 1)
    return np.add.reduceat(by_slot, [feature.start for feature in encoding.features])
