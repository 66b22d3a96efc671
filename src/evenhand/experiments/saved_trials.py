"""The file of an experiment's finished trials, from which it resumes."""

import json
import math
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from evenhand.errors import EvenhandError
from evenhand.experiments.trials import Row
from evenhand.store.files import write_file

_FORMAT = 1


class SavedTrials:
    """Without `resume` it starts empty, and the first trial replaces the file."""

    def __init__(self, path: Path, quick: bool, resume: bool) -> None:
        self._path = path
        self._header = {"format": _FORMAT, "evenhand": version("evenhand"), "quick": quick}
        self._rows_by_trial = self._read() if resume and path.exists() else {}

    def __contains__(self, trial: Row) -> bool:
        return str(trial) in self._rows_by_trial

    def rows(self, trial: Row) -> list[Row]:
        """What the trial gave, with the trial's own keys first."""
        return [trial | row for row in self._rows_by_trial[str(trial)]]

    def add(self, trial: Row, rows: Sequence[Row]) -> None:
        self._rows_by_trial[str(trial)] = [_without_nan(row) for row in rows]
        write_file(self._path, json.dumps({"header": self._header, "trials": self._rows_by_trial}))

    def _read(self) -> dict[str, list[Row]]:
        try:
            stored = json.loads(self._path.read_bytes())
            header, trials = stored["header"], dict(stored["trials"])
        except (ValueError, LookupError, TypeError):
            raise EvenhandError(f"{self._path} is damaged. Start again with --force.") from None
        if header != self._header:
            raise EvenhandError(
                f"{self._path} is from another version of Evenhand, or differs in --quick. Resume "
                "it as it was started, or start again with --force."
            )
        return trials


def _without_nan(row: Row) -> Row:
    """JSON has no NaN."""
    return {
        name: None if isinstance(value, float) and math.isnan(value) else value
        for name, value in row.items()
    }
