"""Decisions for new rows."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.api.run import Run, load
from evenhand.config import Reading, validated
from evenhand.errors import EvenhandError
from evenhand.runtime.float_errors import default_float_errors
from evenhand.serving.predictor import Predictor
from evenhand.store.spreadsheet import write_csv
from evenhand.tables.reader import describe, read_batches


@default_float_errors()
def predict(
    run: str | os.PathLike[str] | Run,
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    site: str | None = None,
    keep: Sequence[str] = (),
    explain: bool = False,
    on_warning: Callable[[str], None] = warnings.warn,
    force: bool = False,
    **reading: Any,
) -> Any:
    """One row of `prediction` and `score` for each row of a file or frame, in order.

    Without `site`, a run with a `site_column` gives each row its own site's model. `keep` copies
    columns, and `explain` adds each decision's main reasons. `reading` replaces the site's keys
    for reading a table, such as `encoding` or `sheet`.

    Returns a pandas frame for a pandas frame, and otherwise a Polars frame. With `out`, it streams
    the rows to that CSV file instead, and returns their number. `out` replaces a file other than
    an earlier output only with `force`. `on_warning` hears of rows that are unlike training's.
    """
    run = load(run)
    if out is not None:
        _check_out(run, data, Path(out))
    predictor = Predictor(run, site, [keep] if isinstance(keep, str) else keep, explain)
    own = predictor.reading.model_dump(include=set(Reading.model_fields))
    given = {key: value for key, value in reading.items() if value is not None}
    notes: list[str] = []
    batches = read_batches(
        data,
        validated(Reading, own | given, "options"),
        expect=predictor.columns,
        optional=predictor.optional_columns,
        only_for="`predict`",
        on_warning=notes.append,
        any_sheet="sheet" not in given,
    )
    decided = (predictor.decide(batch, describe(data)) for batch in batches)
    if out is None:
        result = _like(data, pl.concat(decided))
    else:
        result = write_csv(Path(out), decided, force=force)
    for warning in (*notes, *predictor.warnings()):
        on_warning(f"{describe(data)}: {warning}")
    return result


def _check_out(run: Run, data: Any, out: Path) -> None:
    run._check_spared(out)
    if isinstance(data, str | os.PathLike) and out.resolve() == Path(data).resolve():
        raise EvenhandError(f"--out is the input file {out}. Choose another name.")
    if out.suffix.lower() in (".parquet", ".xlsx", ".xls", ".tsv"):
        raise EvenhandError(f"`predict` writes CSV, so name --out {out.with_suffix('.csv')}.")


def _like(data: Any, decided: pl.DataFrame) -> Any:
    if not hasattr(data, "iloc"):
        return decided
    return type(data)({column.name: column.to_numpy() for column in decided}, index=data.index)
