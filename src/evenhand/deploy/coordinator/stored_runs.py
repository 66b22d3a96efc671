"""The runs in the coordinator's kit, each a folder with a report."""

from itertools import count
from pathlib import Path
from typing import cast

from evenhand.config.names import quoted, suggestion
from evenhand.deploy.kits.kit import checked_run_name
from evenhand.deploy.run_report import RunReport
from evenhand.deploy.state_files import read_json
from evenhand.errors import EvenhandError
from evenhand.store.folder import CHECKPOINT

REPORT_FILE = "report.json"


class StoredRuns:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def reports(self) -> dict[str, RunReport]:
        """By run, with the one that was saved most recently last."""
        files = sorted(self._folder.glob(f"*/{REPORT_FILE}"), key=lambda file: file.stat().st_mtime)
        return {file.parent.name: cast(RunReport, read_json(file)) for file in files}

    def find(self, name: str | None) -> RunReport:
        """The report of the named run, or else of the latest."""
        reports = self.reports()
        if not reports:
            raise EvenhandError("There is no run yet. Start one with `evenhand deploy train`.")
        if name is None:
            return list(reports.values())[-1]
        if name not in reports:
            raise EvenhandError(f"There is no run {quoted(name)}. {suggestion(name, reports)}")
        return reports[name]

    def latest_finished(self) -> str | None:
        for name, report in reversed(self.reports().items()):
            if report["state"] == "finished":
                return name
        return None

    def name_for_new_run(self, wanted: str | None) -> str:
        """`wanted` if it is free. With none, the first free one of run-1, run-2, ..."""
        # A run that failed before its first round left nothing, so its name is free again.
        taken = {
            name
            for name, report in self.reports().items()
            if report.get("alone") or (self._folder / name / CHECKPOINT).exists()
        }
        if not wanted:
            numbered = (f"run-{number}" for number in count(1))
            return next(name for name in numbered if name not in taken)
        if checked_run_name(wanted) in taken:
            raise EvenhandError(
                f"A run named {quoted(wanted)} exists. Continue it with --resume, or choose "
                "another name with --run."
            )
        return wanted
