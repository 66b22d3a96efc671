"""Gives a file or a frame to its format's reader, which returns parts with only rows of data."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from evenhand.config import Reading
from evenhand.limits import check_size
from evenhand.tables.formats import detection
from evenhand.tables.formats.delimited import DelimitedFile
from evenhand.tables.formats.frames import feather_part, frame_part, parquet_parts
from evenhand.tables.formats.part import Part
from evenhand.tables.layout.header import Header
from evenhand.tables.layout.left_out import LeftOutRows, Warn
from evenhand.tables.layout.screen import Screen, filtered


class PartReader:
    """For one table. `expect` holds some of its own names."""

    def __init__(
        self, reading: Reading, expect: Collection[str], where: str, warn: Warn | None
    ) -> None:
        self._reading, self._expect, self._where, self._warn = reading, expect, where, warn
        self._text_file: DelimitedFile | None = None

    @property
    def separator(self) -> str | None:
        """Of a text file, once it is being read."""
        return self._text_file.separator if self._text_file else None

    def frame_parts(self, frame: object) -> Iterable[Part]:
        return self._screened(
            [frame_part(frame, self._where, self._expect, self._reading.encoding)]
        )

    def file_parts(self, path: Path, *, whole: bool, any_sheet: bool) -> Iterable[Part]:
        """Picks the format by the file's ending. The rarer formats' libraries load on demand."""
        ending = path.suffix.lower()
        if ending in detection.PARQUET:
            return self._screened(parquet_parts(path, self._expect, whole=whole))
        if ending in detection.FEATHER:
            return self._screened([feather_part(path, self._expect)])
        if ending in detection.STATISTICAL:
            from evenhand.tables.formats.statistical import statistical_part

            return self._screened([statistical_part(path, self._reading)])
        if ending in detection.WORKBOOKS:
            from evenhand.tables.formats.workbook import workbook_part

            part = workbook_part(path, self._reading, self._expect, self._warn, any_sheet=any_sheet)
            return [part]
        self._text_file = DelimitedFile(path, self._reading, self._expect, self._warn)
        return self._text_file.parts(whole=whole)

    def _screened(self, parts: Iterable[Part]) -> Iterator[Part]:
        """A typed table that was made from a text file still holds that file's notes and totals."""
        screen, rows_before = None, 0
        for part in parts:
            check_size(self._where, 0, len(part.names))
            if screen is None:
                header = Header(names=part.names, first_row=0, written=part.names)
                left_out = LeftOutRows(self._where, "row", self._warn)
                screen = Screen(header, self._reading, left_out, is_frame=True)
            height = len(part.columns[0]) if part.columns else 0
            is_data = screen.data_rows(part.columns, rows_before + 1 + np.arange(height))
            rows_before += height
            yield part._replace(columns=filtered(part.columns, is_data))
        if screen is not None:
            screen.close()
