"""`evenhand.predict`."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Unpack, overload

import polars as pl

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FilePath, Frame, ReadingKeys, TableSource
from evenhand.errors import EvenhandError
from evenhand.runtime.float_errors import default_float_errors
from evenhand.store.outputs import check_named_as_csv, check_replaceable
from evenhand.store.spreadsheet import write_csv
from evenhand.tables.reader import describe


@overload
def predict(
    run: FilePath | Run,
    data: TableSource,
    out: FilePath,
    *,
    site: str | None = ...,
    keep: Sequence[str] = ...,
    explain: bool = ...,
    reasons: int | None = ...,
    risk: bool = ...,
    on_warning: Callable[[str], object] = ...,
    force: bool = ...,
    **reading: Unpack[ReadingKeys],
) -> int: ...


@overload
def predict(
    run: FilePath | Run,
    data: FilePath | pl.DataFrame | pl.LazyFrame,
    out: None = None,
    *,
    site: str | None = ...,
    keep: Sequence[str] = ...,
    explain: bool = ...,
    reasons: int | None = ...,
    risk: bool = ...,
    on_warning: Callable[[str], object] = ...,
    force: bool = ...,
    **reading: Unpack[ReadingKeys],
) -> pl.DataFrame: ...


# A pandas frame, which is no dependency and so has no type here, or an `out` that may be None.
@overload
def predict(
    run: FilePath | Run,
    data: TableSource,
    out: FilePath | None = None,
    *,
    site: str | None = ...,
    keep: Sequence[str] = ...,
    explain: bool = ...,
    reasons: int | None = ...,
    risk: bool = ...,
    on_warning: Callable[[str], object] = ...,
    force: bool = ...,
    **reading: Unpack[ReadingKeys],
) -> Any: ...


def predict(
    run: FilePath | Run,
    data: TableSource,
    out: FilePath | None = None,
    *,
    site: str | None = None,
    keep: Sequence[str] = (),
    explain: bool = False,
    reasons: int | None = None,
    risk: bool = False,
    on_warning: Callable[[str], object] = warnings.warn,
    force: bool = False,
    **reading: Unpack[ReadingKeys],
) -> Any:
    """Gives each row of a table a `prediction` and a `score`, in order.

    With `classes`, a column `score_CLASS` for each class takes the place of `score`.

    Args:
        run: A run, or its folder.
        data: The rows to decide.
        out: A CSV file to stream the decisions to.
        site: Whose model. Without it, a run with a `site_column` gives each row its own site's.
        keep: Columns to copy to the output, by the table's own names.
        explain: Add each decision's three main reasons, in the dictionary's words.
        reasons: Add up to this many reasons. It needs no `explain`.
        risk: Add `risk`, the calibrated chance of the positive label, as the last column. With
            `classes`, `risk_CLASS` for each.
        on_warning: Called with each warning about the rows.
        force: Replace `out` even if it is no earlier output.
        **reading: Replace the site's `columns`, `missing`, `encoding`, `sheet`, `decimal`,
            `rename`, `scale` or `recode`.

    Returns:
        A pandas frame for a pandas frame, and else a Polars frame. With `out`, the number of rows.
    """
    with default_float_errors():
        finished = finished_run(run)
        if out is not None:
            finished.check_spared(Path(out))
            _check_name(Path(out), data)
        kept = [keep] if isinstance(keep, str) else keep
        predictor = finished.predictor(site, kept, explain=explain, reasons=reasons, risk=risk)
        batches = predictor.decide(data, reading)
        result: Frame | int
        if out is None:
            result = _like(data, pl.concat(batches))
        else:
            result = _write(batches, Path(out), force)
        for warning in predictor.warnings():
            on_warning(f"{describe(data)}: {warning}")
    return result


def _check_name(out: Path, data: TableSource) -> None:
    if isinstance(data, str | os.PathLike) and out.resolve() == Path(data).resolve():
        raise EvenhandError(f"--out is the input file {out}. Choose another name.")
    check_named_as_csv(out, "--out", "`predict` writes")


def _write(batches: Iterator[pl.DataFrame], out: Path, force: bool) -> int:
    """Returns the number of rows written."""
    # Decided first, so that a mistake in the table is named before --force is asked for.
    first = next(batches)
    check_replaceable(out, force)
    return write_csv(out, chain([first], batches))


def _like(data: Any, decided: pl.DataFrame) -> Frame:
    """The decisions as a pandas frame with the same index, if `data` is one."""
    if not hasattr(data, "iloc"):
        return decided
    columns = {column.name: column.to_numpy() for column in decided}
    frame: Frame = type(data)(columns, index=data.index)
    return frame
