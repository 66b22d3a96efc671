"""Decides a table batch by batch, each row with its own site's model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import distinct_names, name_key
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.design import Design
from evenhand.models.parameters import class_axis
from evenhand.serving.explainer import Explainer, shown_values
from evenhand.serving.input_counts import InputCounts, SiteRows, sites_by_encoding
from evenhand.serving.input_warnings import input_warnings
from evenhand.serving.reasons import reason_count
from evenhand.serving.routing import Router
from evenhand.serving.site_model import SiteModel, score_columns
from evenhand.tables.columns import find_columns
from evenhand.tables.mappings import SiteReadings
from evenhand.tables.reader import Batch, describe, read_batches


class Predictor:
    """Decides one table. With several `models`, its `site_column` says whose each row is."""

    def __init__(
        self,
        models: Sequence[SiteModel],
        reading: Reading,
        site_column: str | None,
        keep: Sequence[str],
        *,
        explain: bool,
        reasons: int | None,
        risk: bool,
    ) -> None:
        if count := reason_count(explain, reasons):
            models[0].check_additive("--explain" if explain else "--reasons")
        self._explainer = Explainer(count, models[0].labels) if count else None
        # A plain `--explain` was released without these warnings, and stays so.
        self._warns_of_reasons = reasons is not None
        if risk and not any(model.risk for model in models):
            models[0].risk_model()  # Refuses now, even if the table has no rows.
        self._models, self._reading, self._site_column = models, reading, site_column
        self._keep, self._risk = distinct_names(keep), risk
        self._alike = sites_by_encoding(models)
        self._kind_of_site = {
            site: kind for kind, sites in enumerate(self._alike) for site in sites
        }
        self._rows_read = 0
        self._reading_at: Mapping[str, Reading] = {}  # for the sites that map their own rows
        self._router = Router([model.name for model in models], site_column)
        self._counts = InputCounts(models)
        self._reading_warnings: list[str] = []

    def decide(self, table: Any, reading_keys: Mapping[str, object]) -> Iterator[pl.DataFrame]:
        """The output, in batches. `reading_keys` replace the site's, except where they are None."""
        reading = self._reading.with_options(reading_keys)
        by_site = self._site_readings(reading, reading_keys)
        self._reading_at = by_site.readings if by_site else {}
        needed, optional = self._columns()
        batches = read_batches(
            table,
            reading,
            expect=needed,
            optional=optional,
            keep=self._keep,
            by_site=by_site,
            only_for="`predict`",
            on_warning=self._reading_warnings.append,
            any_sheet=reading_keys.get("sheet") is None,
        )
        return (self._decide_batch(batch, reading, describe(table)) for batch in batches)

    def warnings(self) -> list[str]:
        """What the rows so far held that the user may not expect."""
        found = [*self._reading_warnings, *self._router.warnings(), *input_warnings(self._counts)]
        if self._explainer and self._warns_of_reasons:
            found += self._explainer.warnings()
        return found

    def _site_readings(self, reading: Reading, keys: Mapping[str, object]) -> SiteReadings | None:
        """Of the sites that map their rows otherwise than `reading` says."""
        if self._site_column is None:
            return None
        own_keys = [key for key in ("scale", "recode") if keys.get(key) is None]
        readings = {}
        for model in self._models:
            own = {key: getattr(model.settings, key) for key in own_keys}
            if any(own[key] != getattr(reading, key) for key in own):
                readings[model.name] = reading.model_copy(update=own)
        return SiteReadings(self._site_column, readings) if readings else None

    def _columns(self) -> tuple[list[str], list[str]]:
        """Those that the table must have, and those that are read if it has them."""
        names = [self._models[sites[0]].encoding.names for sites in self._alike]
        in_all = [name for name in names[0] if all(name in others for others in names)]
        group_columns = sorted({name for model in self._models for name in model.group_columns})
        site_column = [self._site_column] if self._site_column else []
        # These point out the rows that training would have left out.
        excluding = {name for model in self._models for name in model.settings.exclude}
        needed = distinct_names([*in_all, *group_columns, *site_column])
        return needed, sorted(excluding.union(*names))

    def _decide_batch(self, batch: Batch, reading: Reading, where: str) -> pl.DataFrame:
        height = batch.cells.height
        parts_by_kind = defaultdict(list)
        for part in self._split_by_site(batch.cells, where):
            parts_by_kind[self._kind_of_site[part.site]].append(part)
        if len(self._alike) == 1:
            decided = self._decide_rows(batch, parts_by_kind[0], None, reading, where)
        else:
            decided = self._decide_apart(batch, parts_by_kind.values(), reading, where)
        self._rows_read += height
        self._counts.rows_read = self._rows_read  # With any rows that name no site.
        kept = _as_written(batch, self._keep, where)
        return pl.DataFrame([*_renamed_apart(kept, decided.get_columns()), *decided])

    def _decide_apart(
        self, batch: Batch, kinds: Iterable[list[SiteRows]], reading: Reading, where: str
    ) -> pl.DataFrame:
        """Where sites read different columns, each such kind's rows are a table of their own."""
        # A row that names no site takes the blank row, which comes first.
        pieces, origin = [], np.zeros(batch.cells.height, np.int64)
        taken = 1
        for parts in kinds:
            rows = np.sort(np.concatenate([part.rows for part in parts]))
            own = [part._replace(rows=np.searchsorted(rows, part.rows)) for part in parts]
            some = Batch(batch.written[rows], batch.cells[rows])
            pieces.append(self._decide_rows(some, own, self._rows_read + rows, reading, where))
            origin[rows] = taken + np.arange(len(rows))
            taken += len(rows)
        if not pieces:
            names = self._models[0].encoding.names
            empty = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
            pieces.append(self._decide_rows(Batch(empty, empty), [], None, Reading(), where))
        return pl.concat([pieces[0].clear(1), *pieces])[origin]

    def _decide_rows(
        self,
        batch: Batch,
        parts: Sequence[SiteRows],
        table_rows: np.ndarray | None,
        reading: Reading,
        where: str,
    ) -> pl.DataFrame:
        """The `parts` share an encoding. `InputCounts.add` explains `table_rows`."""
        model = parts[0].model if parts else self._models[0]
        names = model.encoding.names
        written = _as_written(batch, list(map(reading.own_name, names)), where)
        design = model.encoding.transform(batch.cells, where)
        shape = batch.cells.height, *class_axis(model.fitted.model.classes)
        logits = np.full(shape, np.nan)  # NaN stays where a row names no site.
        decided = np.zeros(batch.cells.height, np.int32)
        for part in parts:
            fitted = part.model.fitted
            logits[part.rows] = fitted.logits(design.take(part.rows), part.groups)
            decided[part.rows] = fitted.decide(logits[part.rows])
        self._counts.add(batch.cells, design, parts, table_rows)

        undecided = pl.Series(np.isnan(logits[:, 0] if model.labels.classes else logits))
        scores = score_columns("score", model.labels, np.nan_to_num(logits))
        outputs = [each.set(undecided, None) for each in (model.outcomes.gather(decided), *scores)]
        if self._explainer:
            is_mapped = self._mapped_cells(parts, reading, batch.cells.height)
            columns = zip(names, written, model.encoding.columns(batch.cells), strict=True)
            values = {
                name: shown_values(as_written, mapped, is_mapped.get(name_key(name)))
                for name, as_written, mapped in columns
            }
            outputs += self._explainer.columns(model, values, design, parts, logits)
        if self._risk:
            risks = score_columns("risk", model.labels, _risk_logits(design, parts, shape))
            outputs += [risk.set(undecided, None) for risk in risks]
        return pl.DataFrame(outputs)

    def _mapped_cells(
        self, parts: Sequence[SiteRows], reading: Reading, height: int
    ) -> dict[str, np.ndarray]:
        """By a column's key, the rows whose site has a `scale` or a `recode` for it."""
        is_mapped: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(height, bool))
        for part in parts:
            own = self._reading_at.get(part.model.name, reading)
            for name in (*own.scale, *own.recode):
                is_mapped[name_key(name)][part.rows] = True
        return is_mapped

    def _split_by_site(self, frame: pl.DataFrame, where: str) -> list[SiteRows]:
        finder = GroupFinder(frame, where)
        parts = []
        for site, rows in self._router.rows_by_site(frame, where).items():
            model = self._models[site]
            parts.append(SiteRows(site, model, rows, model.groups(finder, rows)))
        return parts


def _risk_logits(design: Design, parts: Sequence[SiteRows], shape: tuple[int, ...]) -> np.ndarray:
    logits = np.zeros(shape)
    for part in parts:
        logits[part.rows] = part.model.risk_model().logits(design.take(part.rows))
    return logits


def _as_written(batch: Batch, names: Sequence[str], where: str) -> list[pl.Series]:
    spellings = find_columns(batch.written.columns, names, where, "`predict`")
    return [batch.written[name] for name in spellings]


def _renamed_apart(kept: list[pl.Series], outputs: list[pl.Series]) -> Iterator[pl.Series]:
    """A kept column that has an output's name, such as `score`, becomes `input_score`."""
    output_names = {name_key(column.name) for column in outputs}
    taken = output_names | {name_key(column.name) for column in kept}
    for column in kept:
        name = column.name
        if name_key(name) in output_names:
            while name_key(name) in taken:
                name = f"input_{name}"
        yield column.alias(name)
