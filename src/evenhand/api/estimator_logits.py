"""Each row's logit from its own site's model. The table is read once, however many sites it has."""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.config.names import distinct_names, quoted, suggestion
from evenhand.dataset.groups import GroupFinder
from evenhand.errors import EvenhandError
from evenhand.models.parameters import class_axis
from evenhand.serving.input_counts import InputCounts, SiteRows, sites_by_encoding
from evenhand.serving.input_warnings import input_warnings
from evenhand.serving.row_encoder import encode_lone_row
from evenhand.serving.site_model import SiteModel
from evenhand.tables import cells
from evenhand.tables.reader import read_table


def site_of_rows(table: pl.DataFrame, site_column: str | None, sites: Sequence[str]) -> np.ndarray:
    """Positions among `sites`. A classifier must decide every row, so a blank is refused too."""
    if site_column is None:
        return np.zeros(table.height, np.intp)
    (column,) = read_table(table, expect=[site_column], only_for="`site_column`", where="X")
    site = cells.match(column, sites)
    if (site >= 0).all():
        return site
    row = int(site.argmin())
    if cells.categories(column.slice(row, 1)).codes[0] < 0:
        raise EvenhandError(f"X has no site under {quoted(site_column)} at position {row:,}.")
    raise EvenhandError(
        f"The site {quoted(column[row])} has no model, since `fit` saw none of its rows. "
        f"{suggestion(str(column[row]), sites)} To judge the others' model at a new site, use "
        "`evenhand.validate`."
    )


def logits_by_site(models: Sequence[SiteModel], site: np.ndarray, X: pl.DataFrame) -> np.ndarray:
    """Warns, as `predict` does, of rows that are unlike the training rows."""
    if X.height == 1:
        model = models[int(site[0])]
        if row := encode_lone_row(model, X):
            return model.fitted.logits(row.design, row.groups)
    needed = distinct_names(name for each in models for name in each.columns)
    table = read_table(X, expect=needed, only_for="the model", where="X")
    logits = np.zeros((table.height, *class_axis(models[0].fitted.model.classes)))
    counts = InputCounts(models)
    for alike in sites_by_encoding(models):
        rows = np.flatnonzero(np.isin(site, alike))
        frame, site_there = table[rows], site[rows]
        design, finder, parts = models[alike[0]].encoding.transform(frame), GroupFinder(frame), []
        for at in np.unique(site_there).tolist():
            own = np.flatnonzero(site_there == at)
            groups = models[at].groups(finder, own)
            logits[rows[own]] = models[at].fitted.logits(design.take(own), groups)
            parts.append(SiteRows(at, models[at], own, groups))
        counts.add(frame, design, parts, rows)
    for warning in input_warnings(counts):
        warnings.warn(f"X: {warning}", stacklevel=4)
    return logits
