"""Reading a run back from its folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from evenhand.config.names import listed
from evenhand.encoding.fingerprints import SeenRows
from evenhand.errors import EvenhandError
from evenhand.evidence.codec import Json, from_json
from evenhand.evidence.details import Details
from evenhand.federation.trained import Checkpoint
from evenhand.runs.finished import FinishedRun
from evenhand.store import format1
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.digests import DIGESTS, check_digest
from evenhand.store.folder import (
    CHECKPOINT,
    DETAILS,
    MANIFEST,
    MODELS,
    RESULTS,
    ROWS,
    RunFolder,
    Snapshot,
)
from evenhand.store.manifest import Manifest
from evenhand.store.models import Models
from evenhand.store.seen_rows import read_seen_rows

if TYPE_CHECKING:
    from evenhand.evidence.results import Results
    from evenhand.runs.record import Record

_MANIFEST_KEYS = {"plan", "settings", "labels", "versions", "hashes", "joined"}


class StoredRun(FinishedRun):
    """Its files are read at once. Each is parsed and checked when it is first needed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(RunFolder(path))
        self._files = Snapshot(path)
        self._manifest = self._files.read_json(MANIFEST)
        with self._files.parsing(MANIFEST):
            if absent := _MANIFEST_KEYS - self._manifest.keys():
                raise ValueError(f"it has no {listed(sorted(absent))}")

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @cached_property
    def results(self) -> Results:
        self._check_results()
        return self._unchecked_results

    @cached_property
    def results_json(self) -> Json:
        stored = self._files.read_json(RESULTS)
        self._check_results()
        return stored

    @cached_property
    def details(self) -> Details:
        def has_the_same_data() -> bool:
            hashes = {name: site.hashes for name, site in self._unchecked_details.sites.items()}
            return bool(hashes == self.manifest["hashes"])

        self._check_belongs(DETAILS, has_the_same_data)
        return self._unchecked_details

    @cached_property
    def models(self) -> Models:
        models = Models.read(self._files)
        self._check_belongs(MODELS, lambda: format1.models_agree(models, self.details))
        if models.profiles:
            return models
        # Format 1 stores no profiles of the training rows, but its details allow an estimate.
        with self._files.parsing(DETAILS):
            profiles = {
                name: format1.estimated_profile(models.encoding, detail)
                for name, detail in self.details.sites.items()
            }
        return replace(models, profiles=profiles)

    @cached_property
    def seen_rows(self) -> dict[str, SeenRows]:
        """Its owner may have deleted the file."""
        if not self._files.holds(ROWS):
            return {}
        self._check_belongs(ROWS, lambda: False)
        return read_seen_rows(self._files)

    @property
    def record(self) -> Record:
        # Imported only now, so that `predict` does not wait for the charts' libraries.
        from evenhand.runs.record import Record

        return Record(self.manifest, self.results, self.details, self.models, self.seen_rows)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        if not self._files.holds(CHECKPOINT):
            return None
        checkpoint, _ = read_checkpoint(self._files, CHECKPOINT)
        self._check_belongs(CHECKPOINT, lambda: checkpoint.encoding == self.models.encoding)
        return checkpoint

    def report(self, site: str | None) -> str:
        from jinja2 import TemplateError

        try:
            return super().report(site)
        except EvenhandError:
            raise
        except (TemplateError, LookupError, TypeError, ValueError) as error:
            if DIGESTS in self.manifest:
                raise
            # Format 1 has no digests, so some edits show only here.
            raise self._files.foreign(f"{RESULTS} or {DETAILS}") from error

    @cached_property
    def _unchecked_results(self) -> Results:
        # Imported only now, so that `predict` does not wait for SciPy.
        from evenhand.evidence.results import Results

        with self._files.parsing(RESULTS):
            return from_json(Results, self._files.read(RESULTS))

    @cached_property
    def _unchecked_details(self) -> Details:
        with self._files.parsing(DETAILS):
            return from_json(Details, self._files.read(DETAILS))

    def _check_results(self) -> None:
        self._check_belongs(
            RESULTS, lambda: format1.results_agree(self._unchecked_results, self.manifest)
        )

    def _check_belongs(self, name: str, agrees_with_the_rest: Callable[[], bool]) -> None:
        """Refuses a file that is not this run's: by its digest, or in format 1 by its contents."""
        if name in self.manifest.get(DIGESTS, ()):
            check_digest(self._files, name, self.manifest[DIGESTS][name])
            return
        with self._files.parsing(name):
            if not agrees_with_the_rest():
                raise self._files.foreign(name)
