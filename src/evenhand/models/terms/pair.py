"""A table over two columns. Each column is cut into a few levels, and a row falls in one cell."""

from collections.abc import Sequence

import numpy as np

from evenhand.encoding.design import Design
from evenhand.encoding.features import (
    MONOTONE_STEP,
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    Levels,
)
from evenhand.models.isotonic import rising_lines, rising_tables
from evenhand.models.terms.base import GraphBuilder, PairShape, Term, centred

# A number goes to the knot on its right when it is further along than this. Many whole numbers lie
# exactly halfway, so it is a little more. It is an even multiple of each step to which `along` is
# rounded, so that a tie rounds down to it and `_exported_level` can tell where rounding crosses it.
_PAST_HALFWAY = round(0.5001 * 2**22) / 2**22
_FLOAT32_STEP = 2**-24  # between 0.5 and 1

_DEFAULT_RUNS_OF_KNOTS = 8
_DEFAULT_CATEGORIES = 32
_SHOWN_LEVELS = 10  # as many as a small chart can label
_CHUNK_ROWS = 2048  # keeps the lookups in the processor's cache


def nearest_slot(feature: Feature, part: Design) -> np.ndarray:
    """Each row's one slot: its category, or its nearest knot. `part` is from `Encoding.part`."""
    if not isinstance(feature, CurveFeature):
        return part.index[:, 0]
    slot: np.ndarray = part.index[:, 0] + (part.value[:, 1] > _PAST_HALFWAY)
    return slot


def default_levels(feature: Feature) -> Levels:
    """Runs of knots, or the commonest categories and then the rest. A blank is last, and alone."""
    if isinstance(feature, CategoryFeature):
        ranked = feature.commonest_first or range(len(feature.categories))
        own = {slot: level for level, slot in enumerate(sorted(ranked[:_DEFAULT_CATEGORIES]))}
        return (*(own.get(slot, len(own)) for slot in range(feature.slots - 1)), len(own) + 1)
    knots = feature.slots - 1
    runs = min(knots, _DEFAULT_RUNS_OF_KNOTS)
    return (*(knot * runs // knots for knot in range(knots)), runs)


class Pair(Term):
    """Its slot for a row is the first column's level × the second's levels + the second's level."""

    def __init__(self, first: Feature, second: Feature, levels: Sequence[Levels] = ()) -> None:
        super().__init__(first, second)
        # For each of the two features, the level of each of its slots.
        self.levels = tuple(map(np.array, levels or map(default_levels, self.features)))
        self.table_shape = (int(self.levels[0].max()) + 1, int(self.levels[1].max()) + 1)

    @property
    def slots(self) -> int:
        return self.table_shape[0] * self.table_shape[1]

    @property
    def entries(self) -> int:
        return 1

    @property
    def ordered_slots(self) -> slice:
        return slice(None)

    def project(self, weights: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """A blank's level, the last, has no place in its own column's order."""
        table = weights.reshape(*weights.shape[:-1], *self.table_shape).copy()
        mass = importance.reshape(*importance.shape[:-1], *self.table_shape)
        down, across = (feature.monotone for feature in self.features)
        # Each slice reads a column's levels in the order in which the weights must rise.
        rows, columns = (slice(-2, None, -1) if way < 0 else slice(-1) for way in (down, across))
        if down and across:
            both = np.s_[..., rows, columns]
            table[both] = rising_tables(table[both], mass[both])
        if down:
            upright = np.s_[..., rows, -1 if across else 0 :]
            table[upright] = rising_lines(table[upright].mT, mass[upright].mT).mT
        if across:
            lying = np.s_[..., -1 if down else 0 :, columns]
            table[lying] = rising_lines(table[lying], mass[lying])
        return table.reshape(weights.shape)

    def shape(self, weights: np.ndarray, mean: float, rows_by_slot: np.ndarray) -> PairShape:
        counts = rows_by_slot.reshape(self.table_shape)
        rows, columns = _commonest(counts.sum(axis=1)), _commonest(counts.sum(axis=0))
        shown = weights.reshape(self.table_shape).take(rows, axis=0).take(columns, axis=1)
        return PairShape(rows, columns, centred(shown, mean))

    def export(self, graph: GraphBuilder, weights: np.ndarray) -> str:
        first, second = (
            _exported_level(graph, feature, levels)
            for feature, levels in zip(self.features, self.levels, strict=True)
        )
        slot = graph.apply("Add", graph.apply("Mul", first, self.table_shape[1]), second)
        return graph.rows_of(weights, slot)


def _commonest(rows_by_level: np.ndarray) -> list[int]:
    shown = min(np.count_nonzero(rows_by_level), _SHOWN_LEVELS)
    return sorted(np.argsort(-rows_by_level, kind="stable")[:shown].tolist())


def _exported_level(graph: GraphBuilder, feature: Feature, levels: np.ndarray) -> str:
    if isinstance(feature, CategoryFeature):
        return graph.rows_of(levels, graph.category_slot(feature))
    assert isinstance(feature, CurveFeature)
    knots, number = np.array(feature.knots), graph.number(feature)
    along = graph.apply("Div", graph.apply("Sub", number, knots[:-1]), np.diff(knots))
    # The encoding rounds `along` before it is compared, which moves the cut by half a step.
    cut = _PAST_HALFWAY + (MONOTONE_STEP if feature.monotone else _FLOAT32_STEP) / 2
    passed = graph.apply("Where", graph.apply("Greater", along, cut), 1, 0)
    knot = graph.apply("ReduceSum", passed, [1])
    slot = graph.apply("Where", graph.apply("IsNaN", number), len(knots), knot)
    return graph.rows_of(levels, slot)


class PairLookup:
    """Finds the cells of all of a model's pairs at once, so that one row is as cheap as can be."""

    def __init__(self, encoding: Encoding, pairs: Sequence[Pair], starts: Sequence[int]) -> None:
        """`starts` has each pair's first slot in the model."""
        # A side is one column of one pair. All the first sides come before all the second.
        features = [pair.features[side] for side in (0, 1) for pair in pairs]
        parts_of_slot = [
            *(
                start + pair.levels[0] * pair.table_shape[1]
                for pair, start in zip(pairs, starts, strict=True)
            ),
            *(pair.levels[1] for pair in pairs),
        ]
        spans = dict(zip(encoding.names, encoding.spans, strict=True))
        lengths = np.array([feature.slots for feature in features])
        self._pairs = len(pairs)
        self._part_of_slot = np.concatenate(parts_of_slot).astype(np.int32)
        self._offsets = np.cumsum(lengths) - lengths - [feature.start for feature in features]
        self._first_entry = np.array([spans[feature.name].start for feature in features])
        self._last_entry = np.array([spans[feature.name].stop - 1 for feature in features])
        is_curve = [isinstance(feature, CurveFeature) for feature in features]
        self._cut = np.where(is_curve, _PAST_HALFWAY, np.inf).astype(np.float32)

    def extended(self, encoded: Design) -> Design:
        """The features' entries, and then one for each pair."""
        rows, own = encoded.index.shape
        index = np.empty((rows, own + self._pairs), np.int32)
        value = np.empty(index.shape, encoded.value.dtype)
        for start in range(0, rows, _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            own_index, own_value = encoded.index[chunk], encoded.value[chunk]
            place = own_index.take(self._first_entry, axis=1) + self._offsets
            last = own_value.take(self._last_entry, axis=1)
            place += last > self._cut
            parts = self._part_of_slot.take(place)
            index[chunk, :own], value[chunk, :own] = own_index, own_value
            index[chunk, own:] = parts[:, : self._pairs] + parts[:, self._pairs :]
            # A feature that the site lacks has entries of 0, and so have its pairs.
            is_there = (own_value.take(self._first_entry, axis=1) + last) > 0
            value[chunk, own:] = is_there[:, : self._pairs] & is_there[:, self._pairs :]
        return Design(index, value)
