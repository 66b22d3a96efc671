"""A finished run, as the rest of the package sees it. Users get `api.run.Run`, which wraps one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.config import Federation, SiteSettings, load_federation, validated
from evenhand.config.dictionary import ColumnEntry
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.fingerprints import SeenRows
from evenhand.errors import EvenhandError
from evenhand.evidence.codec import Json, to_json
from evenhand.evidence.details import Details
from evenhand.federation.trained import Checkpoint
from evenhand.models.carrying import Carrier
from evenhand.models.model import Model
from evenhand.serving.predictor import Predictor
from evenhand.serving.site_model import SiteModel
from evenhand.store.folder import MANIFEST, RunFolder
from evenhand.store.manifest import Manifest, only
from evenhand.store.models import Models

if TYPE_CHECKING:
    from evenhand.evidence.results import Results
    from evenhand.runs.record import Record


class FinishedRun(ABC):
    """The parts of a run, and what follows from them.

    A `FreshRun` has its parts at hand, and a `StoredRun` reads them from a run folder.
    """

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
    def results(self) -> Results: ...

    @property
    @abstractmethod
    def details(self) -> Details: ...

    @property
    @abstractmethod
    def models(self) -> Models: ...

    @property
    @abstractmethod
    def seen_rows(self) -> dict[str, SeenRows]: ...

    @property
    @abstractmethod
    def record(self) -> Record:
        """The five parts above, in the form that can be merged and written."""

    @property
    @abstractmethod
    def results_json(self) -> Json:
        """`results` as users get it, in the shape of results.json."""

    @property
    @abstractmethod
    def checkpoint(self) -> Checkpoint | None:
        """The coordinator's last state, which a joining site needs. A deployed site has none."""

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

    def report(self, site: str | None) -> str:
        """The HTML report, of every site or of one alone."""
        # Imported only now, so that `predict` does not wait for the charts' libraries.
        from evenhand.report.html import render

        name = None if site is None else self.site_name(site)
        manifest = self.manifest if name is None else only(self.manifest, name)
        return render(self.results, self.details, manifest, name)

    def copy_to(self, folder: RunFolder, *, force: bool) -> FreshRun:
        with folder.starting(force=force):
            written = self.record.supplant(folder, self.checkpoint)
        return FreshRun(written, self.checkpoint, folder)

    def check_spared(self, out: Path) -> None:
        """Refuses an output that would overwrite a part of this run."""
        if self.folder is not None:
            self.folder.check_spared(out)

    def _without(self, model: SiteModel, lacked: tuple[str, ...]) -> SiteModel:
        """The same decisions, from a model that does not know of these features."""
        whole = model.fitted.model
        if lacked not in self._carriers:
            self._carriers[lacked] = Carrier(
                whole, Model(whole.encoding.without(lacked), whole.hidden)
            )
        carrier = self._carriers[lacked]
        fitted = carrier.carried(model.fitted)
        return replace(
            model,
            encoding=fitted.model.encoding,
            fitted=fitted,
            typical=model.typical[carrier.terms],
            profile=model.profile[:, [name not in lacked for name in whole.encoding.names]],
            risk=model.risk and carrier.carried(model.risk),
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


class FreshRun(FinishedRun):
    """A run that this process has just made or written, so that nothing is read back."""

    def __init__(
        self, record: Record, checkpoint: Checkpoint | None, folder: RunFolder | None = None
    ) -> None:
        super().__init__(folder)
        self._record, self._checkpoint = record, checkpoint

    @property
    def manifest(self) -> Manifest:
        return self._record.manifest

    @property
    def results(self) -> Results:
        return self._record.results

    @cached_property
    def results_json(self) -> Json:
        return to_json(self.results)

    @property
    def details(self) -> Details:
        return self._record.details

    @property
    def models(self) -> Models:
        return self._record.models

    @property
    def seen_rows(self) -> dict[str, SeenRows]:
        return self._record.seen_rows

    @property
    def record(self) -> Record:
        return self._record

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self._checkpoint
