"""Every site's finished model, in one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evenhand.encoding.features import Encoding
from evenhand.encoding.profile import site_profiles
from evenhand.federation.trained import TrainedFederation
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.parameters import Parameters
from evenhand.store.folder import MODELS, RunFolder
from evenhand.store.tensors import pack, unpack


@dataclass(frozen=True)
class Models:
    encoding: Encoding
    site_models: dict[str, FittedModel]
    # By site: each term's mean effect on the logit over the training rows. Reasons start there.
    typical: dict[str, np.ndarray]
    # By site: a `Profile` of the training rows, as [field, feature]. Format 1 has none.
    profiles: dict[str, np.ndarray]

    @classmethod
    def of(cls, trained: TrainedFederation, features: pl.DataFrame) -> Self:
        site_models, typical = {}, {}
        for site in trained.sites:
            rows = trained.design.take(site.data.train.source)
            site_models[site.data.name] = site.model
            typical[site.data.name] = site.model.mean_effects(rows)
        trained_on = [site.data.train.source for site in trained.sites]
        profiles = site_profiles(trained.encoding, features, trained.design, trained_on)
        return cls(
            trained.encoding, site_models, typical, dict(zip(site_models, profiles, strict=True))
        )

    def merged(self, other: Self) -> "Models":
        site_models = dict(sorted((self.site_models | other.site_models).items()))
        typical, profiles = self.typical | other.typical, self.profiles | other.profiles
        return Models(self.encoding, site_models, typical, profiles)

    def to_bytes(self) -> bytes:
        names, models = list(self.site_models), list(self.site_models.values())
        units = len(models[0].parameters.bias)
        header = {
            "encoding": self.encoding.to_json(),
            "sites": names,
            "groups": [fitted.groups for fitted in models],
        }
        arrays = {
            "table": np.stack([fitted.parameters.table for fitted in models]),
            "bias": np.stack([fitted.parameters.bias for fitted in models]),
            "output": np.stack([fitted.parameters.output for fitted in models]),
            "threshold": np.array([fitted.threshold for fitted in models], np.float64),
            # Sites have different numbers of groups, so theirs lie end to end.
            "group_offsets": np.concatenate(
                [fitted.group_offsets.reshape(-1, units) for fitted in models]
            ),
            "typical": np.stack([self.typical[name] for name in names]),
            "profiles": np.stack([self.profiles[name] for name in names]),
        }
        return pack(header, arrays)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        header, arrays = unpack(folder, MODELS)
        with folder.parsing(MODELS):
            encoding, names = Encoding.from_json(header["encoding"]), header["sites"]
            models = _fitted_models(encoding, header["groups"], arrays)
            return cls(
                encoding,
                site_models=dict(zip(names, models, strict=True)),
                typical=dict(zip(names, arrays["typical"], strict=True)),
                profiles=dict(zip(names, arrays.get("profiles", ()), strict=False)),
            )


def _fitted_models(
    encoding: Encoding, groups_by_site: list[list[str]], arrays: dict[str, np.ndarray]
) -> Iterator[FittedModel]:
    model = Model(encoding, hidden=arrays["output"].shape[1])
    first_group = 0
    for site, groups in enumerate(groups_by_site):
        parameters = Parameters(arrays["table"][site], arrays["bias"][site], arrays["output"][site])
        threshold = float(arrays["threshold"][site])
        offsets = arrays["group_offsets"][first_group : first_group + len(groups)]
        yield FittedModel(model, parameters, threshold, tuple(groups), offsets)
        first_group += len(groups)
