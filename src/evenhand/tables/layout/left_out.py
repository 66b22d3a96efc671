"""Accounts to the user for every row that is not read as data."""

from collections.abc import Callable, Sequence
from typing import Literal, NoReturn

import numpy as np

from evenhand.config.names import counted
from evenhand.errors import EvenhandError

Warn = Callable[[str], None]

_PLACES_LISTED = 5  # enough to find the rows, and still a short message


class LeftOutRows:
    """Collects one table's warnings. With no `warn` to hear of a note, the note is refused.

    A row's place is its number as the user would count: its line in a text file, or else its row.
    """

    def __init__(self, where: str, place_noun: Literal["line", "row"], warn: Warn | None) -> None:
        self._where = where
        self._place_noun = place_noun
        self._warn = warn
        self._notes: list[int] = []
        self._empty_rows: list[int] = []
        self._trailing_empty_rows: list[int] = []  # the next batch shows whether data follows

    def locate(self, place: int) -> str:
        """The start of a message about one row."""
        return f"{self._where}, {self._place_noun} {place}"

    def refuse(self, place: int, why: str) -> NoReturn:
        raise EvenhandError(f"{self.locate(place)}: {why}. Delete that row.")

    def report_data_above_header(self, places: Sequence[int]) -> None:
        if not places:
            return
        if self._warn is None:
            self.refuse(places[0], "this looks like a row of data, but it is above the header")
        self._warn(
            f"Left out {counted(len(places), 'row')} above the header, though they look like "
            f"data ({self._listed(places)}). If they are, put the header above them."
        )

    def add_notes(self, places: np.ndarray) -> None:
        if len(places) and self._warn is None:
            self.refuse(places[0], "this looks like a note, not a row of the table")
        self._notes += places.tolist()

    def add_empty_rows(self, places: np.ndarray, is_empty: np.ndarray, is_data: np.ndarray) -> None:
        """Counts a batch's empty rows that data follows, since each could have been a person."""
        filled_rows = np.flatnonzero(~is_empty)
        if not len(filled_rows):
            self._trailing_empty_rows += places.tolist()
            return
        if is_data[filled_rows[0]]:
            self._empty_rows += self._trailing_empty_rows
        last_filled = filled_rows[-1]
        empty_rows = np.flatnonzero(is_empty[:last_filled])
        next_filled = filled_rows[np.searchsorted(filled_rows, empty_rows)]
        self._empty_rows += places[empty_rows[is_data[next_filled]]].tolist()
        self._trailing_empty_rows = places[last_filled + 1 :].tolist()

    def report(self) -> None:
        """Warns once of all the notes, and once of all the empty rows."""
        if self._warn is None:
            return
        if self._notes:
            count = counted(len(self._notes), self._place_noun)
            self._warn(f"Left out {count} of notes, not data ({self._listed(self._notes)}).")
        if self._empty_rows:
            count = counted(len(self._empty_rows), "row")
            self._warn(f"Left out {count} with no value at all ({self._listed(self._empty_rows)}).")

    def _listed(self, places: Sequence[int]) -> str:
        noun = self._place_noun + ("s" if len(places) > 1 else "")
        shown = ", ".join(map(str, places[:_PLACES_LISTED]))
        more = " and more" if len(places) > _PLACES_LISTED else ""
        return f"{noun} {shown}{more}"
