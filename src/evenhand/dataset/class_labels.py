"""From a label column to each row's place under `classes`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.names import listed, quoted, suggestion
from evenhand.dataset.holdings import LabelValues
from evenhand.dataset.labels import Labels
from evenhand.errors import EvenhandError
from evenhand.tables import cells


@dataclass(frozen=True)
class ClassLabels(Labels):
    is_whole: bool  # these are the rows of the whole federation

    def of_rows(self, positions: np.ndarray) -> np.ndarray:
        labels: np.ndarray = self.codes[positions]
        return labels

    def favours_positive(self, favourable: Value | None) -> bool:
        return True

    def favourable_class(self, favourable: Value | None) -> int | None:
        if favourable is None:
            return None
        key, *keys = cells.value_keys([favourable, *self.values.classes])
        if key not in keys:
            raise EvenhandError(
                f"{self.where}: `favourable` is {quoted(favourable)}, which is not under "
                f"`classes`. {suggestion(str(favourable), self.values.class_names)}"
            )
        return keys.index(key)

    def warnings(self) -> list[str]:
        unseen = [name for at, name in enumerate(self.values.classes) if at not in self.codes]
        if not (unseen and self.is_whole):
            return []
        return [f"No row has the class {listed(unseen)}, so no model can learn it."]


def read_classes(
    column: pl.Series, classes: Sequence[Value], where: str, *, is_whole: bool = False
) -> ClassLabels:
    """Some sites' rows may lack any class, but a whole federation needs two."""
    where = f"{where}, column {quoted(column.name)}"
    keys = cells.value_keys(classes)
    for value, key in zip(classes, keys, strict=True):
        if not key or keys.count(key) > 1:
            problem = "is the same value as another" if key else "means a missing value"
            raise EvenhandError(f"Under `classes`, {quoted(value)} {problem}. Remove it.")
    found = cells.categories(column).without_keys(set(cells.MISSING_NUMBER) - set(keys))
    if unlisted := [key for key in found.keys if key not in keys]:
        raise EvenhandError(
            f"{where} holds {listed(found.spellings_of(unlisted))}, which `classes` does not list "
            f"({listed(classes)}). Add a class, merge it into one with `recode`, or list it under "
            "`missing` if it means unknown."
        )
    if is_whole and len(found.keys) == 1:
        raise EvenhandError(
            f"{where} holds only {listed(found.spellings)}. A model needs rows of several classes."
        )
    codes = found.for_rows(np.array([keys.index(key) for key in found.keys], np.int8), missing=-1)
    values = LabelValues.of_classes(classes)
    return ClassLabels(codes, values, frozenset(), found, where, column.name, is_whole)
