"""A finished run, as the rest of the package sees it. Users get `api.run.Run`, which wraps one."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.encoding.fingerprints import SeenRows
from evenhand.evidence.codec import Json, to_json
from evenhand.evidence.details import Details
from evenhand.federation.trained import Checkpoint
from evenhand.runs.servable import ServableRun
from evenhand.store.folder import RunFolder
from evenhand.store.manifest import Manifest, only
from evenhand.store.models import Models

if TYPE_CHECKING:
    from evenhand.evidence.results import Results
    from evenhand.runs.record import Record


class FinishedRun(ServableRun):
    """The parts of a run, and what follows from them.

    A `FreshRun` has its parts at hand, and a `StoredRun` reads them from a run folder.
    """

    @property
    @abstractmethod
    def results(self) -> Results: ...

    @property
    @abstractmethod
    def details(self) -> Details: ...

    @property
    @abstractmethod
    def seen_rows(self) -> dict[str, SeenRows]: ...

    @property
    @abstractmethod
    def record(self) -> Record:
        """All its parts, in the form that can be merged and written."""

    @property
    @abstractmethod
    def results_json(self) -> Json:
        """`results` as users get it, in the shape of results.json."""

    @property
    @abstractmethod
    def checkpoint(self) -> Checkpoint | None:
        """The coordinator's last state, which a joining site needs. A deployed site has none."""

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
