"""Every site's finished model, in one file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.profile import site_profiles
from evenhand.federation.trained import TrainedFederation
from evenhand.models.fitted import FittedModel
from evenhand.store.folder import MODELS, RunFolder
from evenhand.store.tensors import pack, unpack


@dataclass(frozen=True)
class Models:
    encoding: Encoding
    site_models: dict[str, FittedModel]
    # By site: each feature's mean part of the logit over the training rows. Reasons start there.
    typical: dict[str, np.ndarray]
    # By site: a `Profile` of the training rows, as [field, feature]. Format 1 has none.
    profiles: dict[str, np.ndarray]

    @classmethod
    def of(cls, outcome: TrainedFederation, features: pl.DataFrame) -> Self:
        site_models, typical = {}, {}
        for site in outcome.sites:
            rows = outcome.design.take(site.data.train.source)
            site_models[site.data.name] = site.model
            typical[site.data.name] = _mean_parts(outcome.encoding, site.model, rows)
        trained_on = [site.data.train.source for site in outcome.sites]
        profiles = site_profiles(outcome.encoding, features, outcome.design, trained_on)
        return cls(
            outcome.encoding, site_models, typical, dict(zip(site_models, profiles, strict=True))
        )

    def merged(self, other: Self) -> "Models":
        site_models = dict(sorted((self.site_models | other.site_models).items()))
        typical, profiles = self.typical | other.typical, self.profiles | other.profiles
        return Models(self.encoding, site_models, typical, profiles)

    def to_bytes(self) -> bytes:
        site_models = self.site_models.values()
        header = {
            "encoding": self.encoding.to_json(),
            "sites": list(self.site_models),
            "groups": [fitted.groups for fitted in site_models],
        }
        arrays = {
            "table": np.stack([fitted.table for fitted in site_models]),
            "bias": np.stack([fitted.bias for fitted in site_models]),
            "output": np.stack([fitted.output for fitted in site_models]),
            "threshold": np.array([fitted.threshold for fitted in site_models], np.float64),
            "group_offsets": np.concatenate([fitted.group_offsets for fitted in site_models]),
            "typical": np.stack([self.typical[name] for name in self.site_models]),
            "profiles": np.stack([self.profiles[name] for name in self.site_models]),
        }
        return pack(header, arrays)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        header, arrays = unpack(folder, MODELS)
        site_models, first_group = {}, 0
        with folder.parsing(MODELS):
            for at, (name, groups) in enumerate(
                zip(header["sites"], header["groups"], strict=True)
            ):
                site_models[name] = FittedModel(
                    table=arrays["table"][at],
                    bias=arrays["bias"][at],
                    output=arrays["output"][at],
                    threshold=float(arrays["threshold"][at]),
                    groups=tuple(groups),
                    group_offsets=arrays["group_offsets"][first_group : first_group + len(groups)],
                )
                first_group += len(groups)
            typical = dict(zip(site_models, arrays["typical"], strict=True))
            profiles = dict(zip(site_models, arrays.get("profiles", ()), strict=False))
            return cls(Encoding.from_json(header["encoding"]), site_models, typical, profiles)


def _mean_parts(encoding: Encoding, fitted: FittedModel, rows: Design) -> np.ndarray:
    filled = np.bincount(rows.index.ravel(), rows.value.ravel(), encoding.width)
    by_slot = filled * fitted.table[:, 0] / max(len(rows.index), 1)
    return np.add.reduceat(by_slot, [feature.start for feature in encoding.features])
