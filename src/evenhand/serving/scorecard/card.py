"""The scorecard's rows: how to use it, the decision, and then a part for each term."""

import math
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import product

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.errors import EvenhandError
from evenhand.models.parameters import DIRECT_UNIT
from evenhand.models.terms.pair import Pair
from evenhand.serving.reasons import GROUP, column_reasons
from evenhand.serving.scorecard.columns import OTHER, Case, OwnColumn
from evenhand.serving.scorecard.lookups import Effect, effects, group_levels, pair_levels
from evenhand.serving.site_model import SiteModel
from evenhand.tables import cells

_HEADER = (
    "part", "column", "when", "value", "from", "below", "points", "per_unit", "level", "title",
    "reason", "note",
)  # fmt: skip
_PREFIXES = ("", "risk_")  # of each model's `points` and `per_unit`
_POINTS_PER_LOGIT = 100
# As fine as the single precision in which a model holds its weights.
_DECIMALS = 6

Row = dict[str, str | None]


def scorecard(site: SiteModel, *, with_risk: bool = False) -> pl.DataFrame:
    """Every cell is text, so that no number is written with an exponent."""
    site.check_additive("A scorecard")
    if site.labels.classes:
        raise EvenhandError(
            "A scorecard compares one total with a cut-off, and a run with `classes` has a total "
            "for each class. Export ONNX, or get each decision's reasons from `predict --explain`."
        )
    header = [*_HEADER, *("risk_points", "risk_per_unit") * with_risk]
    rows = [*_notes(site, with_risk), *_decision(site), *_Parts(site, with_risk).rows()]
    return pl.DataFrame(rows, schema=dict.fromkeys(header, pl.String))


def _notes(site: SiteModel, with_risk: bool) -> list[Row]:
    marks = " ".join(filter(None, cells.MISSING))
    notes = [
        f"The model of site {site.name}, from Evenhand {version('evenhand')}. Columns, codes and "
        "units are those of the site's own tables.",
        "Each numbered part gives a person points once. Add them up, and look the total up under "
        "'decision'.",
        "In a part, take the first row whose 'when' fits the person's cell in 'column'. "
        "is: it equals 'value'. blank: it is empty. number: it is at least 'from' and under "
        "'below', where an empty end is open. other: anything else.",
        "The row gives 'points'. If it has a 'per_unit', add per_unit x (cell - from).",
        "In a part with several columns, each column's row gives a 'level'. Then take the row "
        "whose 'value' lists those levels, or else the part's last row.",
        "Text matches in any letter case and spacing, and numbers by their value. An apostrophe "
        f"before = + - or @ is no part of a value. These cells are blank too: {marks}",
        f"More points lead toward the decision {site.labels.positive}. A part's points are 0 on "
        "average over the training rows, but for the starting points and any group's. The model's "
        f"score is 1 / (1 + exp(-total / {_POINTS_PER_LOGIT})).",
    ]
    if with_risk:
        notes.append(
            "Add up 'risk_points' and 'risk_per_unit' from the same rows. The same formula turns "
            f"that total into the calibrated chance of {site.labels.positive}. It decides nothing."
        )
    return [{"part": "how to use", "note": note} for note in notes]


def _decision(site: SiteModel) -> Iterator[Row]:
    cut = round(site.fitted.threshold * _POINTS_PER_LOGIT, _DECIMALS)
    negative, positive = site.outcomes.cast(pl.String)
    for case, totals, is_positive in (
        (Case("total over", positive, low=cut), f"A total over {_written(cut)}", True),
        (Case("other", negative), "Any other total", False),
    ):
        kind = "favourable" if is_positive == site.favours_positive else "unfavourable"
        note = f"{totals} is decided {case.value}, the {kind} outcome."
        yield {"part": "decision", **_case_cells(case), "title": site.label, "note": note}


class _Parts:
    def __init__(self, site: SiteModel, with_risk: bool) -> None:
        self._site = site
        self._models = [site.fitted, site.risk_model()] if with_risk else [site.fitted]
        self._words = {name: each.words for each in column_reasons(site) for name in each.columns}

    def rows(self) -> Iterator[Row]:
        for number, part in enumerate(self._parts(), 1):
            yield from ({"part": str(number), **row} for row in part)

    def _parts(self) -> Iterator[list[Row]]:
        site, model = self._site, self._site.fitted.model
        weights = np.column_stack([each.parameters.direct for each in self._models]).astype(float)
        # The deciding model's terms are measured from their means, as reasons are.
        means = np.outer(site.typical, self._first_model_only)
        bias = np.array([each.parameters.bias[DIRECT_UNIT] for each in self._models], float)
        start = Effect(Case("always"), bias + means.sum(axis=0))
        yield [_effect_cells(start) | {"title": "Starting points"}]

        for term, slots, mean in zip(model.terms, model.term_slots, means, strict=True):
            if isinstance(term, Pair):
                yield self._pair(term, weights[slots], mean)
                continue
            (feature,) = term.features
            found = effects(OwnColumn(site.settings, feature.name), feature, weights[slots])
            centred = (effect._replace(start=effect.start - mean) for effect in found)
            yield [self._about(feature.name) | _effect_cells(effect) for effect in centred]
        if site.fitted.groups:
            note = {"reason": GROUP.words, "note": "These points depend on the person's group."}
            yield [row | note for row in self._group()]

    def _pair(self, pair: Pair, weights: np.ndarray, mean: np.ndarray) -> list[Row]:
        levels = {
            feature.name: pair_levels(OwnColumn(self._site.settings, feature.name), feature, own)
            for feature, own in zip(pair.features, pair.levels, strict=True)
        }
        table = weights.reshape(*pair.table_shape, -1)
        reached = product(*(sorted(set(own.values())) for own in levels.values()))
        by_levels = {cell: table[cell] - mean for cell in reached if table[cell].any()}
        return self._table(levels, by_levels, otherwise=-mean)

    def _group(self) -> list[Row]:
        site, levels, places = self._site, {}, []
        for name, values in site.group_values.items():
            distinct = sorted(set(values))
            levels[name] = group_levels(site.settings, name, distinct)
            places.append([distinct.index(value) for value in values])
        offsets = np.outer(site.fitted.group_offsets[:, DIRECT_UNIT], self._first_model_only)
        by_levels = dict(zip(zip(*places, strict=True), offsets, strict=True))
        return self._table(levels, by_levels, otherwise=np.zeros(len(self._models)))

    def _table(
        self,
        levels: Mapping[str, Mapping[Case, int]],
        by_levels: Mapping[tuple[int, ...], np.ndarray],
        otherwise: np.ndarray,
    ) -> list[Row]:
        """A part whose points depend on a level in each of its columns."""
        if len(levels) == 1:
            ((name, own),) = levels.items()
            found = (Effect(case, by_levels.get((at,), otherwise)) for case, at in own.items())
            return [self._about(name) | _effect_cells(effect) for effect in found]
        rows = [
            self._about(name) | _case_cells(case) | {"level": _level_name(side, level)}
            for side, (name, own) in enumerate(levels.items())
            for case, level in own.items()
        ]
        for cell, effect in by_levels.items():
            value = " ".join(_level_name(*each) for each in enumerate(cell))
            rows.append(_effect_cells(Effect(Case("levels", value), effect)))
        return [*rows, _effect_cells(Effect(OTHER, otherwise))]

    def _about(self, name: str) -> Row:
        column, entry = OwnColumn(self._site.settings, name), self._site.entry(name)
        title = entry.title or (name if name_key(name) != name_key(column.own_name) else None)
        if entry.measured_in and not column.is_scaled:  # Or else the site has other units.
            title = f"{title or name} ({entry.measured_in})"
        return {"column": column.own_name, "title": title, "reason": self._words.get(name)}

    @property
    def _first_model_only(self) -> Sequence[float]:
        return [1.0, 0.0][: len(self._models)]


def _level_name(side: int, level: int) -> str:
    return f"{chr(ord('A') + side)}{level + 1}"


def _case_cells(case: Case) -> Row:
    low, high = (None if end is None else _written(end) for end in (case.low, case.high))
    return {"when": case.when, "value": case.value, "from": low, "below": high}


def _effect_cells(effect: Effect) -> Row:
    row = _case_cells(effect.case)
    for prefix, start in zip(_PREFIXES, effect.start, strict=False):
        row[f"{prefix}points"] = _written(round(start * _POINTS_PER_LOGIT, _DECIMALS))
    if effect.slope is not None:
        low, high = effect.case.low, effect.case.high
        assert low is not None and high is not None
        # A wider band needs more decimals to be as exact at its far end.
        decimals = _DECIMALS + math.ceil(math.log10(high - low))
        for prefix, slope in zip(_PREFIXES, effect.slope.tolist(), strict=False):
            row[f"{prefix}per_unit"] = _written(round(slope * _POINTS_PER_LOGIT, decimals))
    return row


def _written(number: float) -> str:
    return np.format_float_positional(number + 0.0, trim="-")  # Adding 0 turns -0 into 0.
