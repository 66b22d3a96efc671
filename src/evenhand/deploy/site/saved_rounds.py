"""A site's training state on disk, so that it can go on after either end restarts.

The file for n finished rounds has the state after the site's latest answer in the next round.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from evenhand.deploy.state_files import read_state, write_state

# The round under way, and the one before it, from which the round under way can be played again.
_ROUNDS_KEPT = 2


class SavedRounds:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def state_before(self, rounds_done: int) -> dict[str, np.ndarray] | None:
        """The state with which to start the round that follows `rounds_done`, if any is saved."""
        earlier = [saved for saved in self._saved() if saved < rounds_done]
        return read_state(self._file(max(earlier))).arrays if earlier else None

    def save(self, rounds_done: int, state: Mapping[str, np.ndarray]) -> None:
        write_state(self._file(rounds_done), {}, state)
        so_far = sorted(saved for saved in self._saved() if saved <= rounds_done)
        for outdated in so_far[:-_ROUNDS_KEPT]:
            self._file(outdated).unlink()

    def _saved(self) -> list[int]:
        return [int(path.stem.removeprefix("round")) for path in self._folder.glob("round*")]

    def _file(self, rounds_done: int) -> Path:
        return self._folder / f"round{int(rounds_done)}.safetensors"
