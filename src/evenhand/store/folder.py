"""The run folder, whose files change together or not at all.

New files are written to a hidden folder inside it. Renaming that folder commits them, and they
then move into place one by one. A reader prefers a committed file that has yet to move, so a kill
at any moment leaves either the old run or the new. Files that Evenhand did not write stay as
they are.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evenhand.errors import EvenhandError
from evenhand.store.files import (
    as_bytes,
    explaining_failure,
    locked,
    refuse_standard_output,
    sync_folder,
    synced,
)

# 2 adds digests to the manifest, and profiles of the training rows to the models.
# 3 adds the risk models.
# 4 adds the features that a site lacks, and what monitoring and retraining need of its rows.
# 5 adds private runs, in which each site has an encoding of its own, and `fhn` from sums.
# 6 adds weights, unlabelled rows, and each group's figures of prediction.
# 7 adds classes, and the federation's own constraints.
FORMAT = 7

MANIFEST = "manifest.json"
RESULTS = "results.json"
DETAILS = "details.json"
REPORT = "report.html"
MODELS = "models.safetensors"
CHECKPOINT = "checkpoint.safetensors"
ROWS = "rows.safetensors"
UNFINISHED = "unfinished.safetensors"
LEDGERS = "ledgers"

_RUN_FILES = (MANIFEST, RESULTS, DETAILS, REPORT, MODELS, CHECKPOINT, ROWS, UNFINISHED)
_STAGED = ".evenhand-staged"
_COMMITTED = ".evenhand-committed"


class RunFolder:
    """Reads and writes a run's files by name. The folder need not exist yet."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def holds(self, name: str) -> bool:
        return (self.path / _COMMITTED / name).is_file() or (self.path / name).is_file()

    @property
    def finished(self) -> bool:
        return self.holds(MANIFEST) and self.holds(MODELS)

    @property
    def started(self) -> bool:
        return self.finished or self.holds(UNFINISHED)

    def check_spared(self, out: Path) -> None:
        """Refuses an output that would overwrite a part of this run."""
        if out.resolve() in [(self.path / name).resolve() for name in _RUN_FILES]:
            raise EvenhandError(f"{out} is a part of the run. Choose another --out.")

    def read(self, name: str) -> bytes:
        for place in (self.path / _COMMITTED, self.path):
            with suppress(FileNotFoundError, NotADirectoryError):
                return (place / name).read_bytes()
        raise self._missing_file_error(name)

    def _missing_file_error(self, name: str) -> EvenhandError:
        if self.holds(MANIFEST):
            return EvenhandError(f"{self.path} has no {name}. Copy the whole run folder.")
        if self.holds(UNFINISHED):
            return EvenhandError(
                f"{self.path} holds an unfinished run. Finish it with `evenhand train --resume`."
            )
        return EvenhandError(
            f"{self.path} {'is not a run' if self.path.exists() else 'does not exist'}. "
            "Give the folder that `evenhand train --out` wrote."
        )

    def read_json(self, name: str) -> dict[str, Any]:
        content = self.read(name)
        with self.parsing(name):
            return self.versioned(json.loads(content))

    def versioned(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Returns `stored`, unless a newer Evenhand wrote it."""
        if stored["format"] > FORMAT:
            raise EvenhandError(
                f"{self.path} has format {stored['format']}, which is newer than the {FORMAT} that "
                "this Evenhand reads. Upgrade Evenhand."
            )
        return stored

    @contextmanager
    def parsing(self, name: str) -> Iterator[None]:
        """Reports an error in the block as damage to the named file."""
        try:
            yield
        except EvenhandError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EvenhandError(
                f"{self.path / name} is damaged ({error}). Restore it from a copy, or train again "
                "with --force."
            ) from error

    def foreign(self, name: str) -> EvenhandError:
        """The error for a file that does not belong with the rest of the run."""
        return EvenhandError(
            f"{self.path / name} has been edited, or is from another run. Restore it from a copy, "
            "or train again with --force."
        )

    def check_free(self, *, force: bool) -> None:
        """Refuses a place where a new run may not go."""
        if self.started:
            if force:
                return
            if self.holds(UNFINISHED):
                raise EvenhandError(
                    f"{self.path} holds an unfinished run. Continue it with `train --resume`, "
                    "start again with --force, or choose another --out."
                )
            raise EvenhandError(
                f"{self.path} already holds a run. Replace it with --force, or change --out."
            )
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise EvenhandError(
                f"{self.path} is a file, and a run is a folder. Choose another --out."
            )
        if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise EvenhandError(
                f"{self.path} is not empty and is not a run, so not even --force writes to it. "
                "Choose a new or empty folder for --out."
            )

    @contextmanager
    def starting(self, *, force: bool) -> Iterator[None]:
        """`writing`, for a new run."""
        refuse_standard_output(self.path)
        self.check_free(force=force)
        with self.writing():
            # Another process may have finished a run here before the lock was ours.
            self.check_free(force=force)
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this process the folder's one writer, and tidies up after a killed one."""
        is_new = not self.path.exists()
        with explaining_failure(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            with locked(self.path):
                self._complete_commit()
                yield
        finally:
            if is_new:
                _remove_if_empty(self.path)

    def commit(self, files: Mapping[str, bytes | str]) -> None:
        """Adds or replaces files, by their paths inside the folder. Call it inside `writing`."""
        staged = self.path / _STAGED
        try:
            with explaining_failure(self.path):
                for name, content in files.items():
                    (staged / name).parent.mkdir(parents=True, exist_ok=True)
                    with synced(staged / name) as file:
                        file.write(as_bytes(content))
                sync_folder(staged)
                staged.rename(self.path / _COMMITTED)
                sync_folder(self.path)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        self._complete_commit()

    def discard(self, names: Iterable[str]) -> None:
        """Removes files, and the folders that they leave empty. Call it inside `writing`."""
        with explaining_failure(self.path):
            for name in names:
                (self.path / name).unlink(missing_ok=True)
                for folder in Path(name).parents[:-1]:
                    _remove_if_empty(self.path / folder)

    def ledgers(self) -> list[str]:
        """The paths, inside the folder, of the ledgers that a deployed demo gathered."""
        files = self.path.glob(f"{LEDGERS}/*/ledger.jsonl")
        return sorted(file.relative_to(self.path).as_posix() for file in files)

    def _complete_commit(self) -> None:
        """Moves committed files into place, and drops those that were never committed."""
        committed = self.path / _COMMITTED
        with explaining_failure(self.path):
            if committed.exists():
                for file in [path for path in committed.rglob("*") if path.is_file()]:
                    target = self.path / file.relative_to(committed)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
                sync_folder(self.path)
                shutil.rmtree(committed)
            shutil.rmtree(self.path / _STAGED, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


class Snapshot(RunFolder):
    """A finished run's files as they were at one moment, whatever happens to the folder later."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        live = RunFolder(path)
        self._files: dict[str, bytes] = {}
        # A commit that changes any of these files changes the manifest too. So they belong together
        # if the manifest is the same before and after they are read.
        while (manifest := live.read(MANIFEST)) != self._files.get(MANIFEST):
            self._files = {MANIFEST: manifest}
            for name in (RESULTS, DETAILS, MODELS, CHECKPOINT, ROWS):
                if live.holds(name):
                    self._files[name] = live.read(name)

    def holds(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str) -> bytes:
        if name not in self._files:
            raise self._missing_file_error(name)
        return self._files[name]
