"""The file of `train --predictions`: each held-out row's decision, and what it is judged by."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.config import Federation
from evenhand.config.names import name_key, quoted
from evenhand.dataset.groups import split_group
from evenhand.dataset.holdings import Holdings, Rows
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.evidence.performance import performance
from evenhand.runs.finished import FinishedRun
from evenhand.runs.held_out import HeldOut, held_out
from evenhand.serving.site_model import score_columns, score_names
from evenhand.store.spreadsheet import write_csv
from evenhand.tables import cells

_FIRST_COLUMNS = ("site", "table", "row")


class Predictions:
    """Make it before training. It reads the tables again, for what `holdings` does not keep."""

    def __init__(self, federation: Federation, holdings: Holdings, out: Path) -> None:
        self._holdings, self._out = holdings, out
        sources = Sources(federation, None)
        self._files = {source.name: source.files for source in sources.sites}
        for site in holdings.sites:
            for file in self._files[site.name].values():
                if file.digest not in site.hashes.values():
                    raise EvenhandError(f"{file.where} changed while it was read. Train again.")
        categories = cache(lambda name: cells.categories(sources.column(name)))
        self._units = {
            site.name: categories(site.settings.unit)
            for site in holdings.sites
            if site.settings.unit is not None
        }
        self._has_weights = any(site.settings.weight for site in holdings.sites)
        sensitive = [name for site in holdings.sites for name in site.settings.sensitive]
        outputs = [
            name for kind in ("score", "risk") for name in score_names(kind, holdings.labels)
        ]
        self._last_columns = "unit", "weight", "prediction", *outputs
        ours = [*_FIRST_COLUMNS, *self._last_columns]
        self._headings = _headings([federation.label, *sensitive], ours)
        self._label = self._headings[name_key(federation.label)]

    def write(self, run: FinishedRun) -> None:
        frames = {own.site.name: self._frame(run, own) for own in held_out(run, self._holdings)}
        table = pl.concat([frames[site.name] for site in self._holdings.sites], how="diagonal")
        order = [*_FIRST_COLUMNS, *self._headings.values(), *self._last_columns]
        write_csv(self._out, pl.DataFrame([table[name] for name in order if name in table]))

    def _frame(self, run: FinishedRun, own: HeldOut) -> pl.DataFrame:
        _check_as_judged(run, own)
        name, rows = own.site.name, own.rows
        outcomes, files = run.site_model(name).outcomes, self._files[name]
        starts = np.array([file.rows.start for file in files.values()])
        in_file = np.searchsorted(starts, rows.source, side="right") - 1
        outputs = score_columns("score", run.labels, own.logits)
        if own.risk_logits is None:
            outputs.append(pl.Series("risk", dtype=pl.Float64).clear(len(rows)))
        else:
            outputs += score_columns("risk", run.labels, own.risk_logits)
        columns = {
            "site": pl.repeat(name, len(rows), eager=True),
            "table": pl.Series([*files]).gather(in_file),
            "row": rows.source - starts[in_file] + 1,
            self._label: _picked(outcomes, np.where(own.is_labelled, rows.label, -1)),
            **{self._headings[name_key(column)]: groups for column, groups in _groups(rows)},
            "prediction": _picked(outcomes, own.decided),
            **{column.name: column for column in outputs},
        }
        if units := self._units.get(name):
            columns["unit"] = _picked(units.spellings, units.codes[rows.source])
        if self._has_weights:
            columns["weight"] = np.ones(len(rows)) if rows.weight is None else rows.weight
        return pl.DataFrame(columns)


def _headings(names: list[str], ours: list[str]) -> dict[str, str]:
    """By key. As in `predict`, a column that has a name of ours, such as `risk`, gets `input_`."""
    own = {name_key(name): name for name in names}
    our_keys = set(map(name_key, ours))
    taken = {*our_keys, *own}
    for key in own.keys() & our_keys:
        while name_key(own[key]) in taken:
            own[key] = f"input_{own[key]}"
    return own


def _groups(rows: Rows) -> Iterator[tuple[str, pl.Series]]:
    """For each sensitive column, the rows' groups as they are judged: in bands, or merged."""
    for grouping in rows.groupings:
        if grouping.name:
            columns = list(grouping.values) or [grouping.name]
            parts = [split_group(group, len(columns)) for group in grouping.shown]
            for at, column in enumerate(columns):
                groups = pl.Series([part[at] for part in parts], dtype=pl.String)
                yield column, _picked(groups, grouping.codes)


def _picked(values: pl.Series, codes: np.ndarray) -> pl.Series:
    """The code -1 gives a blank."""
    return values.extend_constant(None, 1).gather(codes.astype(np.int64))


def _check_as_judged(run: FinishedRun, own: HeldOut) -> None:
    """A finished run that is resumed may be from a release that read or split rows otherwise."""
    judged, test = run.results.sites[own.site.name], own.site.test
    now = performance(
        test.label, own.decided[own.is_labelled], weight=test.weight, classes=own.site.classes
    )
    figures = (now.accuracy, judged.accuracy), (now.share_positive, judged.share_positive)
    if len(test) != judged.rows.test or not all(math.isclose(a or 0, b or 0) for a, b in figures):
        raise EvenhandError(
            f"The rows that judged site {quoted(own.site.name)} cannot be found again, so no "
            "predictions were written. Train again with --force."
        )
