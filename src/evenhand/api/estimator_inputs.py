"""From scikit-learn's `X`, `y` and `sample_weight` to the columns of one table."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import check_size
from evenhand.tables.columns import find_column
from evenhand.tables.formats.frames import frame_part

# A column of `X`, by its name or its position.
Column = str | int


def has_names(X: Any) -> bool:
    """As in scikit-learn, the numbers that head a pandas frame's columns are no names."""
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def checked(X: Any) -> Any:
    """A frame as it is, and anything else as a dense array of rows."""
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if isinstance(X, pl.DataFrame) or (hasattr(X, "iloc") and hasattr(X, "columns")):
        return X
    if sparse.issparse(X) and X.ndim == 2:
        check_size("X", *X.shape)
        X = X.toarray()
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def as_table(X: Any, names: Sequence[str]) -> pl.DataFrame:
    """What `checked` gave, with these names for its columns."""
    if isinstance(X, np.ndarray):
        return pl.DataFrame([_column(name, cells) for name, cells in zip(names, X.T, strict=True)])
    part = frame_part(X, "X", (), "utf-8")
    columns = (
        column.cast(pl.String).cast(pl.Categorical) if name in part.categorical else column
        for name, column in zip(part.names, part.columns, strict=True)
    )
    return pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])


def _column(name: str, cells: np.ndarray) -> pl.Series:
    if cells.dtype.kind in "iufb":
        return pl.Series(name, cells, nan_to_null=True)
    return pl.Series(name, [None if _is_blank(cell) else str(cell) for cell in cells], pl.String)


def _is_blank(cell: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA cannot say whether it does.
    return cell is None or (cell != cell) is cell or bool(np.any(cell != cell))


def read_labels(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes, sorted, and each row's position among them."""
    if y is None:
        raise EvenhandError("FairClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise EvenhandError(f"X has {counted(rows, 'row')}, but y has {len(labels):,}.")
    if not rows:
        raise EvenhandError("X has no rows.")
    if labels.dtype.kind in "Of" and (blanks := sum(map(_is_blank, labels.tolist()))):
        raise EvenhandError(f"y is blank or NaN in {counted(blanks, 'row')}. Leave those out.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise EvenhandError("y mixes text with numbers. Write all its labels one way.") from None
    if len(classes) < 2:
        raise EvenhandError(f"y holds only one class, {listed(classes)}. A model needs two.")
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise EvenhandError("y holds infinity, which is no label.")
    # Numbers in an array of objects would be no labels to scikit-learn's metrics.
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if len(classes) > 2 and classes.dtype.kind == "f":
        check_classification_targets(classes[codes])  # It says so if they are measurements.
    return classes, codes


def read_weights(sample_weight: Any, codes: np.ndarray) -> np.ndarray:
    """`codes` are the rows' classes."""
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError):
        raise EvenhandError("sample_weight must hold a number for every row.") from None
    if weights.ndim == 0:
        weights = np.full(len(codes), weights)
    if weights.shape != codes.shape:
        raise EvenhandError(
            f"sample_weight has the shape {weights.shape}, but X has {counted(len(codes), 'row')}."
        )
    if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(is_bad.argmax())
        raise EvenhandError(
            f"sample_weight is {weights[row]:g} at position {row:,}. Give each row a finite "
            "weight of 0 or more."
        )
    if len(np.unique(codes[weights > 0])) < 2:
        raise EvenhandError(
            "sample_weight is zero in every row of a class, and a model needs rows of two or more."
        )
    return weights


def unused_name(wanted: str, names: Iterable[str]) -> str:
    taken = set(map(name_key, names))
    while wanted in taken:
        wanted += "_"
    return wanted


class ColumnNames:
    """Writes an argument's columns by name. Other mistakes are left to the settings' checks."""

    def __init__(self, names: Sequence[str], *, are_given: bool) -> None:
        self._names, self._are_given = names, are_given

    def one(self, column: Any, argument: str) -> Any:
        names = self._names
        if isinstance(column, Integral) and not isinstance(column, bool):
            if not -len(names) <= int(column) < len(names):
                raise EvenhandError(
                    f"`{argument}` names position {column}, but X has "
                    f"{counted(len(names), 'column')}, counted from 0."
                )
            return names[int(column)]
        if not isinstance(column, str):
            return column
        if not self._are_given and column not in names:
            raise EvenhandError(
                f"`{argument}` names the column {quoted(column)}, but X has no column names. Give "
                'its position, or keep the names in a pipeline with set_output(transform="pandas").'
            )
        return find_column(names, column, "X", f"`{argument}`")

    def several(self, columns: Any, argument: str) -> list[Any]:
        is_one = isinstance(columns, str) or not isinstance(columns, Iterable)
        return [self.one(column, argument) for column in ([columns] if is_one else columns)]

    def keys(self, by_column: Any, argument: str) -> Any:
        if not isinstance(by_column, Mapping):
            return by_column
        return {self.one(column, argument): value for column, value in by_column.items()}

    def pairs(self, given: Any, argument: str) -> Any:
        if isinstance(given, list | tuple):
            return [self.several(pair, argument) for pair in given]
        return given.item() if isinstance(given, np.generic) else given
