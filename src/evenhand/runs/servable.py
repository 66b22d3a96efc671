"""The part of a run that serving reads: its settings and its models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from evenhand.config import Federation, SiteSettings, load_federation, validated
from evenhand.config.dictionary import ColumnEntry
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import LabelValues
from evenhand.errors import EvenhandError
from evenhand.models.carrying import Carrier
from evenhand.models.fitted import FittedModel
from evenhand.serving.predictor import Predictor
from evenhand.serving.site_model import SiteModel
from evenhand.store.folder import MANIFEST, RunFolder
from evenhand.store.manifest import Manifest
from evenhand.store.models import Models


class ServableRun(ABC):
    def __init__(self, folder: RunFolder | None) -> None:
        self.folder = folder  # None for a run that is only in memory
        # Kept, since serving remembers for each of them how it has read cells.
        self._site_models: dict[str, SiteModel] = {}
        self._carriers: dict[tuple[str, ...], Carrier] = {}  # by the features that sites lack

    @property
    @abstractmethod
    def manifest(self) -> Manifest: ...

    @property
    @abstractmethod
    def models(self) -> Models: ...

    @property
    def path(self) -> Path | None:
        return None if self.folder is None else self.folder.path

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(self.models.site_models)

    @cached_property
    def plan(self) -> Plan:
        return validated(Plan, self.manifest["plan"], MANIFEST)

    @cached_property
    def federation(self) -> Federation:
        return load_federation(self.manifest["settings"], needs_data=False)

    @cached_property
    def labels(self) -> LabelValues:
        return LabelValues.from_json(self.manifest["labels"])

    def site_name(self, typed: str | None) -> str:
        """The run's spelling of a name that a user typed. A run of one site needs no name."""
        if typed is None:
            if len(self.sites) == 1:
                return self.sites[0]
            raise EvenhandError(f"Say whose model to use with --site: {listed(self.sites)}.")
        name = self._sites_by_key.get(name_key(str(typed)))
        if name is None:
            raise EvenhandError(
                f"{self.path or 'The run'} has no site {quoted(typed)}. "
                f"{suggestion(str(typed), self.sites)}"
            )
        return name

    def site_model(self, typed: str | None) -> SiteModel:
        """The model of the site that `site_name` finds."""
        name, models = self.site_name(typed), self.models
        if name not in self._site_models:
            model = SiteModel(
                name=name,
                settings=self.site_settings(name),
                labels=self.labels,
                encoding=models.encoding_of(name),
                fitted=models.site_models[name],
                typical=models.typical[name],
                profile=models.profiles[name],
                risk=models.risks.get(name),
                label=self.federation.label,
                reference=models.references.get(name),
                dictionary=self._dictionary,
            )
            lacked = models.lacked.get(name)
            self._site_models[name] = self._without(model, lacked) if lacked else model
        return self._site_models[name]

    def predictor(
        self,
        site: str | None,
        keep: Sequence[str],
        *,
        explain: bool = False,
        reasons: int | None = None,
        risk: bool = False,
    ) -> Predictor:
        """With no `site`, a run that has a `site_column` gives each row its own site's model."""
        predictor = partial(Predictor, keep=keep, explain=explain, reasons=reasons, risk=risk)
        if site is None and len(self.sites) > 1 and (column := self.federation.site_column):
            models = [self.site_model(name) for name in self.sites]
            return predictor(models, self.federation, column)
        model = self.site_model(site)
        return predictor([model], model.settings, None)

    def _without(self, model: SiteModel, lacked: tuple[str, ...]) -> SiteModel:
        """The same decisions, from a model that does not know of these features."""
        whole = model.fitted.model
        if lacked not in self._carriers:
            fewer = replace(whole, encoding=whole.encoding.without(lacked))
            self._carriers[lacked] = Carrier(whole, fewer)
        carrier = self._carriers[lacked]
        fitted = _carried(carrier, model.fitted)
        return replace(
            model,
            encoding=fitted.model.encoding,
            fitted=fitted,
            typical=model.typical[..., carrier.terms],
            profile=model.profile[:, [name not in lacked for name in whole.encoding.names]],
            risk=model.risk and _carried(carrier, model.risk),
        )

    @cached_property
    def _dictionary(self) -> dict[str, ColumnEntry]:
        return {name_key(name): entry for name, entry in self.federation.dictionary.items()}

    @cached_property
    def _sites_by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.sites}

    def site_settings(self, name: str) -> SiteSettings:
        if name in self.manifest["joined"]:
            return validated(SiteSettings, self.manifest["joined"][name], MANIFEST)
        return self.federation.site(name)


def _carried(carrier: Carrier, fitted: FittedModel) -> FittedModel:
    if not fitted.model.classes:
        return carrier.carried(fitted)
    each = [carrier.carried(fitted.of_class(place)) for place in range(fitted.model.classes)]
    table = np.stack([one.parameters.table for one in each])
    return replace(fitted, model=each[0].model, parameters=fitted.parameters._replace(table=table))
