"""Every site's finished model, in one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.encoding.features import Encoding
from evenhand.encoding.lacking import lacked_features
from evenhand.encoding.profile import site_profiles
from evenhand.federation.trained import TrainedFederation
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.parameters import Parameters
from evenhand.monitoring.build_reference import site_references
from evenhand.monitoring.reference import Reference, from_stored_form, stored_form
from evenhand.store.folder import MODELS, RunFolder
from evenhand.store.tensors import pack, unpack

# Begins the names of the risk models' arrays.
_RISK = "risk_"
# Where sites have encodings of their own: a header for each. Its place begins its arrays' names.
_APART = "apart"
_BY_SITE = ("site_models", "typical", "profiles", "risks", "lacked", "references")


@dataclass(frozen=True)
class Models:
    encoding: Encoding  # the federation's. In a private run each site's model has its own.
    site_models: dict[str, FittedModel]
    # By site: each term's mean effect on the logit over the training rows. Reasons start there.
    typical: dict[str, np.ndarray]
    # By site: a `Profile` of the training rows, as [field, feature]. Format 1 has none.
    profiles: dict[str, np.ndarray]
    # By site: the model of the calibrated chance. Sites that trained before format 3 have none.
    risks: dict[str, FittedModel]
    # For the sites that go without some of the encoding's features, the names of those.
    lacked: dict[str, tuple[str, ...]]
    # By site: what `monitor` compares new rows with. Sites that trained before format 4 have none.
    references: dict[str, Reference]

    @classmethod
    def of(cls, trained: TrainedFederation, features: pl.DataFrame) -> Self:
        parts = [cls._of_one_encoding(*part) for part in trained.by_encoding(features)]
        return cls._together(trained.encoding, parts)

    @classmethod
    def _of_one_encoding(cls, trained: TrainedFederation, features: pl.DataFrame) -> Self:
        site_models, typical = {}, {}
        for site in trained.sites:
            rows = trained.design.take(site.data.train.source)
            site_models[site.data.name] = site.model
            typical[site.data.name] = site.model.mean_effects(rows)
        trained_on = [site.data.train.source for site in trained.sites]
        profiles = site_profiles(trained.encoding, features, trained.design, trained_on)
        lacked = lacked_features([site.data for site in trained.sites], trained.encoding)
        return cls(
            trained.encoding,
            site_models,
            typical,
            profiles=dict(zip(site_models, profiles, strict=True)),
            risks={site.data.name: site.risk for site in trained.sites if site.risk is not None},
            lacked={
                name: tuple(compress(trained.encoding.names, own))
                for name, own in zip(site_models, lacked, strict=True)
                if own.any()
            },
            references=site_references(trained, features),
        )

    @classmethod
    def _together(cls, encoding: Encoding, parts: Sequence[Self]) -> Self:
        def united(field: str) -> dict[str, Any]:
            return {site: own for part in parts for site, own in getattr(part, field).items()}

        return cls(encoding, *map(united, _BY_SITE))

    def encoding_of(self, site: str) -> Encoding:
        return self.site_models[site].model.encoding

    @property
    def share_encoding(self) -> bool:
        return self.encoding_of(next(iter(self.site_models))) == self.encoding

    def merged(self, other: Self) -> "Models":
        site_models = dict(sorted((self.site_models | other.site_models).items()))
        typical, profiles = self.typical | other.typical, self.profiles | other.profiles
        # A site that is replaced does not keep its earlier risk model.
        kept = {name: risk for name, risk in self.risks.items() if name not in other.site_models}
        lacked = {name: own for name, own in self.lacked.items() if name not in other.site_models}
        return Models(
            self.encoding,
            site_models,
            typical,
            profiles,
            kept | other.risks,
            lacked | other.lacked,
            self.references | other.references,
        )

    def to_bytes(self) -> bytes:
        if self.share_encoding:
            return pack(*self._stored())
        headers = []
        arrays: dict[str, np.ndarray] = {}
        for position, site in enumerate(self.site_models):
            header, own = self._only(site)._stored()
            headers.append(header)
            arrays |= {f"{position}/{name}": array for name, array in own.items()}
        return pack({"encoding": self.encoding.to_json(), _APART: headers}, arrays)

    def _only(self, site: str) -> "Models":
        by_site = [getattr(self, field) for field in _BY_SITE]
        own = [{site: each[site]} if site in each else {} for each in by_site]
        return Models(self.encoding_of(site), *own)

    def _stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        names, models = list(self.site_models), list(self.site_models.values())
        units = models[0].parameters.bias.shape[-1]
        with_risk = [name for name in names if name in self.risks]
        header = {
            "encoding": self.encoding.to_json(),
            "sites": names,
            "groups": [fitted.groups for fitted in models],
            "sites_with_risk": with_risk,
            "lacked": self.lacked,
        }
        arrays = {
            **_stacked_parameters(models),
            "threshold": np.array([fitted.threshold for fitted in models], np.float64),
            # Sites have different numbers of groups, so theirs lie end to end.
            "group_offsets": np.concatenate(
                [fitted.group_offsets.reshape(-1, units) for fitted in models]
            ),
            "typical": np.stack([self.typical[name] for name in names]),
            "profiles": np.stack([self.profiles[name] for name in names]),
        }
        if with_risk:
            arrays |= _stacked_parameters([self.risks[name] for name in with_risk], _RISK)
        reference_header, reference_arrays = stored_form(self.references, names)
        return header | reference_header, arrays | reference_arrays

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        header, arrays = unpack(folder, MODELS)
        with folder.parsing(MODELS):
            if _APART not in header:
                return cls._from_stored(header, arrays)
            by_site: list[dict[str, np.ndarray]] = [{} for _ in header[_APART]]
            for path, array in arrays.items():
                position, name = path.split("/")
                by_site[int(position)][name] = array
            parts = list(map(cls._from_stored, header[_APART], by_site))
            return cls._together(Encoding.from_json(header["encoding"]), parts)

    @classmethod
    def _from_stored(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        encoding, names = Encoding.from_json(header["encoding"]), header["sites"]
        _, *classes, hidden = arrays["output"].shape
        model = Model(encoding, hidden, classes=classes[0] if classes else 0)
        models = _fitted_models(model, header["groups"], arrays)
        return cls(
            encoding,
            site_models=dict(zip(names, models, strict=True)),
            typical=dict(zip(names, arrays["typical"], strict=True)),
            profiles=dict(zip(names, arrays.get("profiles", ()), strict=False)),
            risks={
                name: FittedModel(model, _parameters_at(position, arrays, _RISK), threshold=0)
                for position, name in enumerate(header.get("sites_with_risk", ()))
            },
            lacked={name: tuple(own) for name, own in header.get("lacked", {}).items()},
            references=from_stored_form(encoding, header, arrays),
        )


def _stacked_parameters(models: list[FittedModel], prefix: str = "") -> dict[str, np.ndarray]:
    return {
        f"{prefix}table": np.stack([fitted.parameters.table for fitted in models]),
        f"{prefix}bias": np.stack([fitted.parameters.bias for fitted in models]),
        f"{prefix}output": np.stack([fitted.parameters.output for fitted in models]),
    }


def _parameters_at(position: int, arrays: dict[str, np.ndarray], prefix: str = "") -> Parameters:
    return Parameters(*(arrays[prefix + name][position] for name in ("table", "bias", "output")))


def _fitted_models(
    model: Model, groups_by_site: list[list[str]], arrays: dict[str, np.ndarray]
) -> Iterator[FittedModel]:
    first_group = 0
    for site, groups in enumerate(groups_by_site):
        parameters = _parameters_at(site, arrays)
        threshold = float(arrays["threshold"][site])
        offsets = arrays["group_offsets"][first_group : first_group + len(groups)]
        yield FittedModel(model, parameters, threshold, tuple(groups), offsets)
        first_group += len(groups)
