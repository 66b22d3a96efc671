"""Decides a table batch by batch, each row with its own site's model."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from evenhand.api.run import Run
from evenhand.config import Reading
from evenhand.config.names import counted, name_key, quoted, suggestion
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.profile import Profile
from evenhand.errors import EvenhandError
from evenhand.serving.input_check import Decided, InputCheck
from evenhand.serving.reasons import reasons
from evenhand.serving.site_model import scores
from evenhand.tables import cells
from evenhand.tables.columns import find_column, find_columns
from evenhand.tables.reader import Batch


class Predictor:
    def __init__(self, run: Run, site: str | None, keep: Sequence[str], explain: bool) -> None:
        self._keep, self._explain = list({name_key(name): name for name in keep}.values()), explain
        self._model = cache(run._site_model)
        self._encoding = run._models.encoding
        several = site is None and len(run.sites) > 1
        self._site_column = run._federation.site_column if several else None
        self._sites = run.sites if self._site_column else (run._site_name(site),)
        self._first = self._model(self._sites[0])
        if explain and self._first.fitted.output.size:
            raise EvenhandError(
                "--explain needs a model that is a sum over its features, and this run's is `mlp`. "
                'Train with model = "additive" or "logistic".'
            )
        self.reading: Reading = run._federation if self._site_column else self._first.settings
        by_group = [name for name in self._sites if run._models.site_models[name].groups]
        needed = [
            *self._encoding.names,
            *sorted({column for name in by_group for column in self._model(name).group_columns}),
            *filter(None, [self._site_column]),
            *self._keep,
        ]
        self.columns = list({name_key(name): name for name in needed}.values())
        # Read if the table has them, to point out the rows that training would have left out.
        self.optional_columns = sorted(
            {column for name in self._sites for column in run._settings(name).exclude}
        )
        self._rows = self._without_site = 0
        seen = Profile.of_sites([run._models.profiles[name] for name in self._sites])
        self._check = InputCheck(self._encoding, self._sites, seen)

    def decide(self, batch: Batch, where: str) -> pl.DataFrame:
        design = self._encoding.transform(batch.cells, where)
        finder = GroupFinder(batch.cells, where)
        height = batch.cells.height
        logits, positive = np.full(height, np.nan), np.zeros(height, bool)
        effects = np.zeros((height if self._explain else 0, len(self._encoding.features) + 1))
        group_names = np.full(len(effects), "", object)
        parts = []
        for site, rows in self._route(batch.cells, where):
            model = self._model(self._sites[site])
            own, groups = design.take(rows), model.groups(finder, rows)
            logits[rows] = model.fitted.logits(own, groups)
            positive[rows] = logits[rows] > model.fitted.threshold
            if self._explain:
                effects[rows] = model.effects(own, groups)
            if self._explain and groups is not None:
                group_names[rows] = np.array([*model.fitted.groups, ""], object)[groups]
            parts.append(Decided(site, model, rows, groups))
        self._check.add(batch.cells, design, parts)
        self._rows += height

        undecided = pl.Series(np.isnan(logits))
        decided = [
            self._first.outcomes.gather(positive.astype(np.int32)).set(undecided, None),
            pl.Series("score", scores(np.nan_to_num(logits))).set(undecided, None),
        ]
        if self._explain:
            causes = self._written(batch, self._encoding.names, where)
            causes.append(pl.Series("(group)", group_names.tolist(), pl.String))
            names = [*self._encoding.names, "(group)"]
            decided += reasons(names, causes, effects, positive)
        return pl.DataFrame([*_renamed(self._written(batch, self._keep, where), decided), *decided])

    def warnings(self) -> Iterator[str]:
        """What the rows so far held that the user may not expect."""
        if self._without_site:
            yield (
                f"{counted(self._without_site, 'row')} with no value for "
                f"{quoted(self._site_column)} got no decision."
            )
        yield from self._check.warnings()

    def _route(self, frame: pl.DataFrame, where: str) -> Iterator[tuple[int, np.ndarray]]:
        """Each site's position, and its rows."""
        if self._site_column is None:
            yield 0, np.arange(frame.height)
            return
        column = frame[find_column(frame.columns, self._site_column, where, "`site_column`")]
        positions = cells.match(column, self._sites)
        unrouted = np.flatnonzero(positions < 0)
        if len(strangers := unrouted[cells.categories(column.gather(unrouted)).codes >= 0]):
            name = str(column[int(strangers[0])])
            raise EvenhandError(
                f"{where}, data row {self._rows + strangers[0] + 1:,}: the run has no site "
                f"{quoted(name)}. {suggestion(name, self._sites)} `evenhand join` adds a site, and "
                "--site decides every row with one site's model."
            )
        self._without_site += len(unrouted)
        order = np.argsort(positions, kind="stable")
        found, starts = np.unique(positions[order], return_index=True)
        for position, rows in zip(found, np.split(order, starts)[1:], strict=True):
            if position >= 0:
                yield position, rows

    @staticmethod
    def _written(batch: Batch, names: Sequence[str], where: str) -> list[pl.Series]:
        found = find_columns(batch.written.columns, names, where, "`predict`")
        return [batch.written[name] for name in found]


def _renamed(kept: list[pl.Series], decided: list[pl.Series]) -> Iterator[pl.Series]:
    """A kept column gives way to an output column of the same name."""
    outputs = {column.name for column in decided}
    taken = outputs | {name_key(column.name) for column in kept}
    for column in kept:
        name = column.name
        if name_key(name) in outputs:
            while name_key(name) in taken:
                name = f"input_{name}"
        yield column.alias(name)
