"""The one kind of cell that cannot be read alone: `1,234` and `1.234`."""

import numpy as np
import polars as pl

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError


def _number(digits: str) -> str:
    return rf"^[\p{{Sc}}\s(+−-]*(?:{digits})[\p{{Sc}}\s%)−-]*$"


_ORDINARY = r"^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$"
_AMBIGUOUS = _number(r"[1-9]\d{0,2}[.,]\d{3}")
_HUNDREDS = _number(r"[1-9]\d\d")
_TELLING = 20
_SHOWS = {
    ".": _number(r"(\d[\d,\s'’]*)?\.\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(,\d{3}){2,}"),
    ",": _number(r"(\d[\d.\s'’]*)?,\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(\.\d{3}){2,}"),
}


class DecimalMarks:
    """Rewrites one table's ambiguous numbers, by what its other numbers show."""

    def __init__(self, where: str, declared: str | None) -> None:
        self._where, self._declared = where, declared
        self._shown: dict[str, set[str]] = {".": set(), ",": set()}
        self._chosen: dict[str, str] = {}

    def settle(self, columns: list[pl.Series], separator: str | None) -> list[pl.Series]:
        """The columns that had to change. `separator` is None unless the table is a text file."""
        columns = [column for column in columns if column.dtype == pl.String]
        if not columns:
            return []
        names, height = [column.name for column in columns], len(columns[0])
        stacked = pl.concat(columns)
        marked = stacked.str.contains(r"[.,]\d")
        if not marked.any():
            return []
        cells, owner = stacked.filter(marked), marked.arg_true().to_numpy() // height
        # Ordinary decimals all show the same thing, so the first of a stretch is enough.
        ordinary = cells.str.contains(_ORDINARY).to_numpy()
        news = ~ordinary | np.append(True, (owner[1:] != owner[:-1]) | ~ordinary[:-1])
        cells, owner = cells.filter(news), owner[news]
        ambiguous = cells.str.contains(_AMBIGUOUS).to_numpy()
        for mark, pattern in _SHOWS.items():
            telling = cells.str.contains(pattern).to_numpy() & ~ambiguous
            self._shown[mark].update(names[i] for i in np.unique(owner[telling]))
        with_comma = ambiguous & cells.str.contains(",", literal=True).to_numpy()
        examples = _first_of_each(cells, owner, ambiguous) | _first_of_each(
            cells, owner, with_comma
        )
        changed = []
        for i, example in examples.items():
            mark = self._chosen.setdefault(names[i], self._mark(names[i], example, separator))
            guessed = not (self._declared or self._own(names[i]) or separator == ",")
            if guessed and mark in example and _looks_grouped(columns[i]):
                raise self._unclear(names[i], f"{quoted(example)} stands among whole numbers")
            if mark == "," or "," in example:
                changed.append(_rewritten(columns[i], mark))
        for name, mark in self._chosen.items():
            own = self._own(name)
            if own not in ([], [mark]) and (len(own) == 1 or not self._declared):
                raise self._unclear(name, "later rows use another decimal mark than the first")
        return changed

    def _own(self, name: str) -> list[str]:
        return [mark for mark, columns in self._shown.items() if name in columns]

    def _mark(self, name: str, example: str, separator: str | None) -> str:
        # The column's own numbers outrank `decimal`, which may have been set for another file.
        if len(own := self._own(name)) == 1:
            return own[0]
        if self._declared:
            return self._declared
        if own:
            raise self._unclear(name, "some numbers have a decimal point and others a comma")
        anywhere = [mark for mark, columns in self._shown.items() if columns]
        # Semicolons are the separator where the comma is the decimal mark.
        customary = separator == "," or (separator != ";" and "," not in example)
        if anywhere == [","]:
            # In a workbook or a frame, 1.234 may be a true number in a column of text.
            if separator != "," and (separator or "," in example):
                return ","
        elif customary or anywhere == ["."]:
            return "."
        raise self._unclear(name, f"the mark in {quoted(example)} could mean either")

    def _unclear(self, name: str, why: str) -> EvenhandError:
        return EvenhandError(
            f"{self._where}, column {quoted(name)}: thousands cannot be told from decimals, since "
            f'{why}. Set the key `decimal` to "," or ".", or write numbers as 1234.5.'
        )


def _looks_grouped(column: pl.Series) -> bool:
    """Many values such as 1,234 beside one such as 731: as decimals, it would be 731,000."""
    many = column.str.contains(_AMBIGUOUS).sum() >= _TELLING
    return many and column.str.contains(_HUNDREDS).any()


def _first_of_each(cells: pl.Series, owner: np.ndarray, marked: np.ndarray) -> dict[int, str]:
    """The first marked cell of each column that has one."""
    columns, first = np.unique(owner[marked], return_index=True)
    return dict(zip(columns.tolist(), cells.gather(np.flatnonzero(marked)[first]), strict=True))


def _rewritten(column: pl.Series, mark: str) -> pl.Series:
    plain = column.str.replace("." if mark == "," else ",", "", literal=True).str.replace(",", ".")
    return plain.zip_with(column.str.contains(_AMBIGUOUS).fill_null(False), column)
