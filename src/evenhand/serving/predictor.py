"""Decides a table batch by batch, each row with its own site's model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Reading, validated
from evenhand.config.names import name_key
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.design import Design
from evenhand.errors import EvenhandError
from evenhand.serving.input_counts import InputCounts, SiteRows
from evenhand.serving.input_warnings import input_warnings
from evenhand.serving.reasons import reasons, term_values
from evenhand.serving.routing import Router
from evenhand.serving.site_model import SiteModel, scores
from evenhand.tables.columns import find_columns
from evenhand.tables.reader import Batch, describe, read_batches

# What the reasons call a model's adjustment by group.
_GROUP = "(group)"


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
        risk: bool,
    ) -> None:
        if explain and not models[0].fitted.model.is_additive:
            raise EvenhandError(
                "--explain needs a model that is a sum over its features, and this run's is `mlp`. "
                'Train with model = "additive" or "logistic".'
            )
        if risk and not any(model.risk for model in models):
            models[0].risk_model()  # Refuses now, even if the table has no rows.
        self._models, self._reading, self._site_column = models, reading, site_column
        self._keep, self._explain, self._risk = _distinct(keep), explain, risk
        self._encoding = models[0].encoding  # All sites share it.
        self._router = Router([model.name for model in models], site_column)
        self._counts = InputCounts(models)
        self._reading_warnings: list[str] = []

    def decide(self, table: Any, reading_keys: Mapping[str, object]) -> Iterator[pl.DataFrame]:
        """The output, in batches. `reading_keys` replace the site's, except where they are None."""
        given = {key: value for key, value in reading_keys.items() if value is not None}
        trained_with = self._reading.model_dump(include=set(Reading.model_fields))
        batches = read_batches(
            table,
            validated(Reading, trained_with | given, "options"),
            expect=self._needed_columns(),
            # Read if the table has them, to point out the rows that training would have left out.
            optional=sorted({name for model in self._models for name in model.settings.exclude}),
            only_for="`predict`",
            on_warning=self._reading_warnings.append,
            any_sheet="sheet" not in given,
        )
        return (self._decide_batch(batch, describe(table)) for batch in batches)

    def warnings(self) -> list[str]:
        """What the rows so far held that the user may not expect."""
        return [*self._reading_warnings, *self._router.warnings(), *input_warnings(self._counts)]

    def _needed_columns(self) -> list[str]:
        group_columns = sorted({name for model in self._models for name in model.group_columns})
        site_column = [self._site_column] if self._site_column else []
        return _distinct([*self._encoding.names, *group_columns, *site_column, *self._keep])

    def _decide_batch(self, batch: Batch, where: str) -> pl.DataFrame:
        design = self._encoding.transform(batch.cells, where)
        parts = self._split_by_site(batch.cells, where)
        logits = np.full(batch.cells.height, np.nan)  # NaN stays where a row names no site.
        positive = np.zeros(batch.cells.height, bool)
        for part in parts:
            fitted = part.model.fitted
            logits[part.rows] = fitted.logits(design.take(part.rows), part.groups)
            positive[part.rows] = logits[part.rows] > fitted.threshold
        self._counts.add(batch.cells, design, parts)

        undecided = pl.Series(np.isnan(logits))
        outputs = [
            self._models[0].outcomes.gather(positive.astype(np.int32)).set(undecided, None),
            pl.Series("score", scores(np.nan_to_num(logits))).set(undecided, None),
        ]
        if self._explain:
            outputs += self._reasons(batch, design, parts, positive, where)
        if self._risk:
            outputs.append(_risks(design, parts).set(undecided, None))
        kept = _as_written(batch, self._keep, where)
        return pl.DataFrame([*_renamed_apart(kept, outputs), *outputs])

    def _split_by_site(self, frame: pl.DataFrame, where: str) -> list[SiteRows]:
        finder = GroupFinder(frame, where)
        parts = []
        for site, rows in self._router.rows_by_site(frame, where).items():
            model = self._models[site]
            parts.append(SiteRows(site, model, rows, model.groups(finder, rows)))
        return parts

    def _reasons(
        self,
        batch: Batch,
        design: Design,
        parts: Sequence[SiteRows],
        positive: np.ndarray,
        where: str,
    ) -> list[pl.Series]:
        terms = self._models[0].fitted.model.terms  # All sites have the same ones.
        names = [*(term.name for term in terms), _GROUP]
        effects = np.zeros((len(positive), len(names)))
        group_names = np.full(len(positive), "", object)
        for part in parts:
            effects[part.rows] = part.model.effects(design.take(part.rows), part.groups)
            if part.groups is not None:
                # An unknown group is -1, which picks the last entry.
                known = np.array([*part.model.fitted.groups, ""], object)
                group_names[part.rows] = known[part.groups]
        columns = self._encoding.names
        cells = dict(zip(columns, _as_written(batch, columns, where), strict=True))
        values = [term_values(term, cells) for term in terms]
        values.append(pl.Series(_GROUP, group_names.tolist(), pl.String))
        return reasons(names, values, effects, positive)


def _risks(design: Design, parts: Sequence[SiteRows]) -> pl.Series:
    logits = np.zeros(len(design.index))
    for part in parts:
        logits[part.rows] = part.model.risk_model().logits(design.take(part.rows))
    return pl.Series("risk", scores(logits))


def _distinct(names: Iterable[str]) -> list[str]:
    return list({name_key(name): name for name in names}.values())


def _as_written(batch: Batch, names: Sequence[str], where: str) -> list[pl.Series]:
    spellings = find_columns(batch.written.columns, names, where, "`predict`")
    return [batch.written[name] for name in spellings]


def _renamed_apart(kept: list[pl.Series], outputs: list[pl.Series]) -> Iterator[pl.Series]:
    """A kept column that has an output's name, such as `score`, becomes `input_score`."""
    output_names = {column.name for column in outputs}
    taken = output_names | {name_key(column.name) for column in kept}
    for column in kept:
        name = column.name
        if name_key(name) in output_names:
            while name_key(name) in taken:
                name = f"input_{name}"
        yield column.alias(name)
