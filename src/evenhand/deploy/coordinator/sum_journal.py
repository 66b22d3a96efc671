"""What the coordinator keeps on disk of one kind of secure sum.

It lets a restarted coordinator reuse a sum that it has opened, and repeat one that it was opening
over exactly the same sites.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from evenhand.deploy import wire
from evenhand.deploy.state_files import read_state, write_state
from evenhand.protocol.former_names import current_name


@dataclass
class SumJournal:
    path: Path | None  # None keeps the journal in memory alone
    total: np.ndarray | None = None  # the latest, in fixed point
    round: int | None = None  # of that total
    layout: wire.Layout | None = None
    counted: dict[str, int | None] = field(default_factory=dict)  # each site's latest round
    opening: int | None = None  # a round whose shares were asked for, and which has no total yet
    opening_over: list[str] = field(default_factory=list)  # the sites in that round's sum

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls(path)
        facts, arrays = read_state(path)
        journal = cls(path, arrays.get("total"), **facts)
        if journal.layout:
            journal.layout = [
                [current_name(name), dtype, shape] for name, dtype, shape in journal.layout
            ]
        return journal

    def record_opening(self, round_: int | None, sites: Iterable[str]) -> None:
        """Call it before asking for any share."""
        self.opening = round_
        self.opening_over = list(sites)
        self._save()

    def record_total(self, total: np.ndarray, layout: wire.Layout) -> None:
        """Completes the sum that was being opened."""
        self.total = total
        self.round = self.opening
        self.layout = layout
        self.counted |= dict.fromkeys(self.opening_over, self.opening)
        self.opening = None
        self.opening_over = []
        self._save()

    def _save(self) -> None:
        if self.path is None:
            return
        facts = {
            "round": self.round,
            "layout": self.layout,
            "counted": self.counted,
            "opening": self.opening,
            "opening_over": self.opening_over,
        }
        write_state(self.path, facts, {} if self.total is None else {"total": self.total})
