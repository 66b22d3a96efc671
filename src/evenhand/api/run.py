"""`evenhand.Run` and `evenhand.load`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.api.types import FilePath
from evenhand.config.names import listed
from evenhand.store.folder import RunFolder

# `train` imports this module before it checks its settings, which must not wait for NumPy.
if TYPE_CHECKING:
    from evenhand.api.classifier import SiteClassifier
    from evenhand.runs.finished import FinishedRun
    from evenhand.runs.record import Record


class Run:
    """Every site's trained model, and the evidence on it."""

    def __init__(self, finished: FinishedRun) -> None:
        self._finished = finished

    def __repr__(self) -> str:
        where = "in memory" if self.path is None else f"in {self.path}"
        return f"<Run of {self.manifest['plan']['method']} {where}: {listed(self.sites)}>"

    def _repr_html_(self) -> str:
        """The table of verdicts, which a notebook shows in place of `repr`."""
        from evenhand.report.notebook import notebook_table

        return notebook_table(self._finished.results, self.manifest["settings"])

    @property
    def path(self) -> Path | None:
        """The run folder, or None for a run that is only in memory."""
        return self._finished.path

    @property
    def sites(self) -> tuple[str, ...]:
        """The sites' names."""
        return self._finished.sites

    @property
    def manifest(self) -> dict[str, Any]:
        """The settings, seed, versions and data hashes."""
        return self._finished.manifest

    @property
    def results(self) -> dict[str, Any]:
        """The content of results.json: each site's accuracy, gaps and verdicts."""
        return self._finished.results_json

    def model(self, site: str | None = None) -> SiteClassifier:
        """A site's model as a scikit-learn classifier.

        Args:
            site: Whose model. A run of one site needs no name.
        """
        from evenhand.api.classifier import SiteClassifier

        return SiteClassifier(self._finished.site_model(site))

    def report(self, site: str | None = None) -> str:
        """The HTML report.

        Args:
            site: Report on this site, and name no other.
        """
        return self._finished.report(site)

    def save(self, out: FilePath, *, force: bool = False) -> Run:
        """Writes the run to a folder, and returns the run that is there.

        Args:
            out: The run folder to write.
            force: Replace the run that is in `out`.
        """
        return Run(self._finished.copy_to(RunFolder(out), force=force))

    @property
    def _record(self) -> Record:
        return self._finished.record


def load(run: FilePath | Run) -> Run:
    """Opens a run. Nothing in its folder is executed, and the training data is not needed.

    Args:
        run: A run folder. A `Run` is returned as it is.
    """
    return run if isinstance(run, Run) else Run(finished_run(run))


def finished_run(run: FilePath | Run) -> FinishedRun:
    """What lies behind a `run` argument. This is for the package's own use."""
    if isinstance(run, Run):
        return run._finished
    from evenhand.runs.stored import StoredRun

    return StoredRun(run)
