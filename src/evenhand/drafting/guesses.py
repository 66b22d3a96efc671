"""The keys without which the tables would not train, guessed from the tables."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Federation
from evenhand.config.names import listed, quoted
from evenhand.dataset.labels import likely_positive
from evenhand.dataset.sources import Sources
from evenhand.drafting.advice import Note
from evenhand.drafting.classes import class_keys
from evenhand.tables import cells

# A column with more distinct numbers is taken for a measurement, such as age, and not for codes.
_MOST_CODES = 20
# Thirds: more bands would show finer differences, with fewer rows to judge each on.
_BAND_QUANTILES = (1 / 3, 2 / 3)


class Guesses(NamedTuple):
    keys: dict[str, Any]
    notes: list[Note]  # tell the user of each guess


def guess_keys(federation: Federation, sources: Sources) -> Guesses:
    keys: dict[str, Any] = {}
    notes: list[Note] = []
    if not federation.positive:
        keys, notes = class_keys(federation, sources)
    is_settled = federation.positive or federation.classes
    if not is_settled and (rarer := likely_positive(sources.column(federation.label))):
        keys["positive"] = rarer if len(rarer) > 1 else rarer[0]
        notes.append(Note(f"`positive` is a guess: {listed(rarer)}, the rarer label. Check it."))
    for name in federation.sensitive:
        if cuts := _cut_points(sources.column(name)):
            keys.setdefault("groups", {})[name] = cuts
            notes.append(Note(f"{quoted(name)} has many values, so `groups` cuts it into bands."))
    return Guesses(keys, notes)


def _cut_points(column: pl.Series) -> list[float]:
    """Where to cut a sensitive column into bands. There are none unless it is a measurement."""
    values = cells.numbers(column)
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= _MOST_CODES or cells.unreadable(column).any():
        return []
    cuts = np.unique(np.quantile(values, _BAND_QUANTILES, method="higher")).tolist()
    return [int(cut) if cut.is_integer() else cut for cut in cuts]
