"""The columns that give each decision's main reasons."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import counted
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.design import Design
from evenhand.models.terms.base import MISSING_LABEL
from evenhand.serving.input_counts import SiteRows
from evenhand.serving.reasons import (
    DECIMALS,
    GROUP,
    RIVAL,
    ClassReasons,
    Reason,
    SiteReasons,
    column_title,
)
from evenhand.serving.site_model import SiteModel

_SCALED_DIGITS = 10
# Why a decision may have no reason, for a binary label and with classes.
_BELOW_THE_CUT = "no column is worse than the site's mean, but the cut-off is higher still"
_AHEAD_ON_AVERAGE = f"the class given is ahead of `{RIVAL}` on average, and no column adds to that"


class _Weighed(NamedTuple):
    """What pushed some rows of one site, for their decisions and against."""

    reasons: Sequence[Reason]
    effects: np.ndarray  # (rows, reasons), rounded
    toward: np.ndarray  # the same, but above 0 where it favours the row's decision
    is_unfavourable: np.ndarray
    rivals: np.ndarray | int = -1  # as from `ClassReasons.rivals`


class Explainer:
    """Gives up to `count` reasons a row, batch by batch, and notes where they fall short."""

    def __init__(self, count: int, labels: LabelValues) -> None:
        self._count, self._has_classes = count, bool(labels.classes)
        self._reasons_at, self._class_reasons_at = cache(SiteReasons), cache(ClassReasons)
        # Of the unfavourable decisions: those with no reason, and with a sensitive one left out.
        self._unexplained = self._sensitive_left_out = 0

    def columns(
        self,
        model: SiteModel,
        cells: Mapping[str, pl.Series],
        design: Design,
        parts: Sequence[SiteRows],
        logits: np.ndarray,
    ) -> list[pl.Series]:
        """The `parts` share the encoding of `model`. `cells` has its columns, as they are shown."""
        number_of = {GROUP: 0}
        ranks = min(self._count, len(cells) + 1)  # No row can have more reasons.
        given = np.full((len(logits), ranks), -1)  # each reason's number
        effects = np.full(given.shape, np.nan)
        group_names, rivals = np.full(len(logits), "", object), np.full(len(logits), -1)
        for part in parts:
            weighed = self._weighed(part, design.take(part.rows), logits[part.rows])
            numbers = [number_of.setdefault(reason, len(number_of)) for reason in weighed.reasons]
            places, strongest = self._strongest(weighed)
            rivals[part.rows] = weighed.rivals
            filled = part.rows, slice(places.shape[1])
            given[filled], effects[filled] = np.array([*numbers, -1])[places], strongest
            if part.groups is not None:
                # An unknown group is -1, which picks the last entry.
                known = np.array([*part.model.fitted.groups, ""], object)
                group_names[part.rows] = known[part.groups]

        values, origin = [], np.full(given.shape, -1)
        taken = 0
        for reason, number in number_of.items():
            rows, rank = np.nonzero(given == number)
            origin[rows, rank] = taken + np.arange(len(rows))
            taken += len(rows)
            if reason is GROUP:
                values.append(pl.Series(group_names[rows].tolist(), dtype=pl.String))
            else:
                values.append(_values(model, reason, cells, rows))
        words, all_values = pl.Series([reason.words for reason in number_of]), pl.concat(values)
        columns = [
            (
                _gathered(words, given[:, rank]),
                _gathered(all_values, origin[:, rank]),
                pl.Series(effects[:, rank], nan_to_null=True),
            )
            for rank in range(ranks)
        ]
        blank = tuple(column.clear(len(logits)) for column in columns[0])
        rival = [_gathered(model.outcomes, rivals).alias(RIVAL)] if self._has_classes else []
        return rival + [
            column.alias(f"{name}_{rank}")
            for rank, three in enumerate(columns + [blank] * (self._count - ranks), 1)
            for name, column in zip(("reason", "value", "effect"), three, strict=True)
        ]

    def warnings(self) -> Iterator[str]:
        decision, why = "unfavourable decision", _BELOW_THE_CUT
        if self._has_classes:
            decision, why = "decision", _AHEAD_ON_AVERAGE
        if self._sensitive_left_out:
            yield (
                "The group or a sensitive column counted toward "
                f"{counted(self._sensitive_left_out, decision)} without being among "
                "the reasons given. Raise --reasons to show it."
            )
        if self._unexplained:
            yield f"No reason can be given for {counted(self._unexplained, decision)}, where {why}."

    def _weighed(self, part: SiteRows, design: Design, logits: np.ndarray) -> _Weighed:
        model = part.model
        decided = model.fitted.decide(logits)
        if self._has_classes:
            between = self._class_reasons_at(model)
            rivals = between.rivals(logits, decided)
            effects = between.effects(design, decided, rivals).round(DECIMALS)
            # Where no class is favourable, any decision may be unwelcome.
            favourable = -1 if model.favourable_class is None else model.favourable_class
            return _Weighed(between.reasons, effects, effects, decided != favourable, rivals)
        site = self._reasons_at(model)
        effects = site.effects(design, part.groups).round(DECIMALS)
        toward = np.where(decided[:, None], effects, -effects)
        return _Weighed(site.reasons, effects, toward, decided != model.favours_positive)

    def _strongest(self, weighed: _Weighed) -> tuple[np.ndarray, np.ndarray]:
        """(rows, ranks): places among the site's reasons, and their effects. Or else -1 and NaN."""
        reasons, effects, toward, is_unfavourable, _ = weighed
        ranked = np.argsort(-toward, axis=1, kind="stable")
        places, left_out = ranked[:, : self._count], ranked[:, self._count :]
        pushes = np.take_along_axis(toward, places, axis=1) > 0

        self._unexplained += int((is_unfavourable & ~pushes[:, 0]).sum())
        if (sensitive := toward * [reason.is_sensitive for reason in reasons]).any():
            is_hidden = (np.take_along_axis(sensitive, left_out, axis=1) > 0).any(axis=1)
            self._sensitive_left_out += int((is_unfavourable & is_hidden).sum())
        strongest = np.take_along_axis(effects, places, axis=1)
        return np.where(pushes, places, -1), np.where(pushes, strongest, np.nan)


def shown_values(written: pl.Series, mapped: pl.Series, is_mapped: np.ndarray | None) -> pl.Series:
    """A reason has the agreed name, so a cell that was mapped shows the agreed units and codes."""
    if is_mapped is None:
        return written
    if mapped.dtype.is_float():
        mapped = mapped.round_sig_figs(_SCALED_DIGITS)
    as_text = mapped.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "${1}")
    return as_text.zip_with(pl.Series(is_mapped), written.cast(pl.String))


def _values(
    site: SiteModel, reason: Reason, cells: Mapping[str, pl.Series], rows: np.ndarray
) -> pl.Series:
    """These rows' cells behind a reason. Where it has several columns, each is named."""
    columns = [cells[name].gather(rows).cast(pl.String) for name in reason.columns]
    if len(columns) == 1:
        return columns[0]
    titles = [column_title(site, name) for name in reason.columns]
    named = (
        f"{title if titles.count(title) == 1 else name}: "
        + column.fill_null("").replace("", MISSING_LABEL)
        for name, title, column in zip(reason.columns, titles, columns, strict=True)
    )
    return pl.select(pl.concat_str(named, separator="; ")).to_series()


def _gathered(column: pl.Series, positions: np.ndarray) -> pl.Series:
    """Blank where the position is -1."""
    return column.gather(pl.Series(positions).set(pl.Series(positions < 0), None))
