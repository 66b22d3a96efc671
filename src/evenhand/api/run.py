"""A finished run. Its files are read at once, and parsed when they are first needed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.config import Federation, SiteSettings, load_federation, validated
from evenhand.config.names import listed, name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.errors import EvenhandError
from evenhand.store import folder as files
from evenhand.store.digests import DIGESTS, check_digest
from evenhand.store.folder import RunFolder, Snapshot

if TYPE_CHECKING:
    from evenhand.api.classifier import SiteClassifier
    from evenhand.federation.trained import Checkpoint
    from evenhand.runs.record import Record
    from evenhand.serving.site_model import SiteModel
    from evenhand.store.models import Models

_MANIFEST_KEYS = {"plan", "settings", "labels", "versions", "hashes", "joined"}


class Run:
    """Get one from `evenhand.train`, `evenhand.join` or `evenhand.load`."""

    def __init__(self, folder: RunFolder | None, snapshot: Snapshot | None = None) -> None:
        self._folder, self._snapshot = folder, snapshot

    def __repr__(self) -> str:
        where = "in memory" if self.path is None else f"in {self.path}"
        return f"<Run of {self.manifest['plan']['method']} {where}: {listed(self.sites)}>"

    @property
    def path(self) -> Path | None:
        """The run folder, unless the run is only in memory."""
        return None if self._folder is None else self._folder.path

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(self._models.site_models)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The settings, seed, versions and data hashes."""
        manifest = self._stored.read_json(files.MANIFEST)
        with self._stored.parsing(files.MANIFEST):
            if absent := _MANIFEST_KEYS - manifest.keys():
                raise ValueError(f"it has no {listed(sorted(absent))}")
        return manifest

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of results.json."""
        from evenhand.store import format1

        results = self._stored.read_json(files.RESULTS)
        self._check(files.RESULTS, lambda: format1.results_agree(results, self.manifest))
        return results

    def model(self, site: str | None = None) -> SiteClassifier:
        """A site's model as a scikit-learn classifier. A run of one site needs no name."""
        from evenhand.api.classifier import SiteClassifier

        return SiteClassifier(self._site_model(self._site_name(site)))

    def report(self, site: str | None = None) -> str:
        """The HTML report, of every site or of one alone."""
        from jinja2 import TemplateError

        from evenhand.report.html import render
        from evenhand.store.manifest import only

        name = None if site is None else self._site_name(site)
        manifest = self.manifest if name is None else only(self.manifest, name)
        results, details = self.results, self._details
        try:
            return render(results, details, manifest, name)
        except (TemplateError, LookupError, TypeError, ValueError) as error:
            if self._snapshot is None or DIGESTS in manifest:
                raise
            # With no digests, some edits show only here.
            raise self._snapshot.foreign(f"{files.RESULTS} or {files.DETAILS}") from error

    def save(self, out: str | os.PathLike[str], *, force: bool = False) -> Run:
        """Writes the run to a run folder, and returns the run that is there."""
        folder = RunFolder(out)
        with folder.starting(force=force):
            written = self._record.supplant(folder, self._checkpoint)
        return finished(written, self._checkpoint, folder)

    # The rest serves the other jobs of the API.

    @property
    def _stored(self) -> RunFolder:
        assert self._snapshot is not None, "a run that was not loaded has all its parts already"
        return self._snapshot

    @cached_property
    def _details(self) -> dict[str, Any]:
        details = self._stored.read_json(files.DETAILS)
        hashes = self.manifest["hashes"]
        self._check(
            files.DETAILS,
            lambda: {name: site["hashes"] for name, site in details["sites"].items()} == hashes,
        )
        return details

    @cached_property
    def _models(self) -> Models:
        from evenhand.store import format1
        from evenhand.store.models import Models

        models = Models.read(self._stored)
        self._check(files.MODELS, lambda: format1.models_agree(models, self._details))
        if models.profiles:
            return models
        with self._stored.parsing(files.DETAILS):
            profiles = {
                name: format1.estimated_profile(models.encoding, detail)
                for name, detail in self._details["sites"].items()
            }
        return replace(models, profiles=profiles)

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        from evenhand.store.checkpoints import read_checkpoint

        if not self._stored.holds(files.CHECKPOINT):
            return None
        checkpoint, _ = read_checkpoint(self._stored, files.CHECKPOINT)
        self._check(files.CHECKPOINT, lambda: checkpoint.encoding == self._models.encoding)
        return checkpoint

    def _check(self, name: str, agrees: Callable[[], bool]) -> None:
        """Refuses a file that is not this run's. With no digest, it must agree with the others."""
        if name in self.manifest.get(DIGESTS, ()):
            check_digest(self._stored, name, self.manifest[DIGESTS][name])
            return
        with self._stored.parsing(name):
            if not agrees():
                raise self._stored.foreign(name)

    @property
    def _record(self) -> Record:
        from evenhand.runs.record import Record

        return Record(self.manifest, self.results, self._details, self._models)

    @cached_property
    def _plan(self) -> Plan:
        return validated(Plan, self.manifest["plan"], files.MANIFEST)

    @cached_property
    def _federation(self) -> Federation:
        return load_federation(self.manifest["settings"], needs_data=False)

    def _check_spared(self, out: Path) -> None:
        if self._folder is not None:
            self._folder.check_spared(out)

    def _settings(self, site: str) -> SiteSettings:
        if site in self.manifest["joined"]:
            return validated(SiteSettings, self.manifest["joined"][site], files.MANIFEST)
        return self._federation.site(site)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name_key(name): name for name in self.sites}

    def _site_name(self, site: str | None) -> str:
        if site is None:
            if len(self.sites) == 1:
                return self.sites[0]
            raise EvenhandError(f"Say whose model to use with --site: {listed(self.sites)}.")
        if (key := name_key(str(site))) in self._spellings:
            return self._spellings[key]
        raise EvenhandError(
            f"{self.path or 'The run'} has no site {quoted(site)}. "
            f"{suggestion(str(site), self.sites)}"
        )

    def _site_model(self, site: str) -> SiteModel:
        from evenhand.dataset.holdings import LabelValues
        from evenhand.serving.site_model import SiteModel

        models, labels = self._models, LabelValues.from_json(self.manifest["labels"])
        own = models.site_models[site], models.typical[site], models.profiles[site]
        return SiteModel(site, self._settings(site), labels, models.encoding, *own)


def load(run: str | os.PathLike[str] | Run) -> Run:
    """Opens a run folder. Nothing in it is executed, and the training data is not needed."""
    if isinstance(run, Run):
        return run
    opened = Run(RunFolder(run), Snapshot(run))
    _ = opened.manifest
    return opened


def finished(record: Record, checkpoint: Checkpoint | None, folder: RunFolder | None = None) -> Run:
    """A run whose parts are at hand, so that none is read back."""
    run = Run(folder)
    run.manifest, run.results, run._details = record.manifest, record.results, record.details
    run._models, run._checkpoint = record.models, checkpoint
    return run
