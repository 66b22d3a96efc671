"""The form of a model: a generalised additive model, with an optional hidden layer beside it.

    units = bias + Σ term(row)
    logit = units[0] + relu(units[1:]) · output

`additive` and `logistic` have no hidden units, and differ only in their kinds of term. `mlp` has
them. A `Model` holds no parameters: its methods take them.

With `classes`, each class has parameters of its own over the same terms, and so a logit of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.config.terms import named_pairs
from evenhand.encoding.design import Design
from evenhand.encoding.features import CurveFeature, Encoding, ExtraTerm
from evenhand.models import parameters as layout
from evenhand.models.losses import Loss, loss_for
from evenhand.models.parameters import DIRECT_UNIT, HIDDEN_UNITS, Parameters
from evenhand.models.terms import term_class
from evenhand.models.terms.base import GraphBuilder, Term
from evenhand.models.terms.pair import Pair, PairLookup, default_levels
from evenhand.runtime.randomness import generator

_CHUNK_ROWS = 65_536  # bounds the memory that `apply` needs
_LEAST_IMPORTANCE = 1e-12  # A slot that no row fills must still take a place in the order.


def with_named_pairs(encoding: Encoding, plan: Plan) -> Encoding:
    """The encoding with the pairs under `interactions`, but for those of a column left out."""
    features = {name_key(feature.name): feature for feature in encoding.features}
    terms = list(encoding.extra_terms)
    for names in named_pairs(plan.interactions):
        pair = [features[key] for key in map(name_key, names) if key in features]
        if len(pair) == 2:
            levels = tuple(map(default_levels, pair))
            terms.append(ExtraTerm("pair", tuple(feature.name for feature in pair), levels))
    return replace(encoding, extra_terms=tuple(terms))


@dataclass(frozen=True)
class Model:
    encoding: Encoding
    hidden: int = 0
    classes: int = 0  # 0 for a binary label, which takes one logit

    @classmethod
    def of(cls, plan: Plan, encoding: Encoding) -> "Model":
        return cls(encoding, plan.hidden, len(plan.classes))

    @property
    def loss(self) -> Loss:
        return loss_for(self.classes)

    @cached_property
    def of_one_class(self) -> "Model":
        """The form of any one class's logit."""
        return replace(self, classes=0)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Each feature's own term, in the encoding's order, and then any others."""
        features = {feature.name: feature for feature in self.encoding.features}
        own = [term_class(feature.kind)(feature) for feature in features.values()]
        extra = [
            term_class(term.kind)(*(features[name] for name in term.features), term.levels)
            for term in self.encoding.extra_terms
        ]
        return (*own, *extra)

    @cached_property
    def term_slots(self) -> tuple[slice, ...]:
        """For each term, its rows of `Parameters.table`."""
        ends = accumulate((term.slots for term in self.terms), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(ends))

    @cached_property
    def slots(self) -> int:
        return sum(term.slots for term in self.terms)

    @property
    def is_additive(self) -> bool:
        """Whether the logit is just the sum of the terms, so that `explain` is exact."""
        return not self.hidden

    @property
    def has_monotone(self) -> bool:
        return bool(self._monotone_terms)

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return (*layout.class_axis(self.classes), *layout.packed_shape(self.slots, self.hidden))

    def has_terms(self, lacked: np.ndarray) -> np.ndarray:
        """(..., terms): those left to a site that lacks the features marked in (..., features)."""
        place = {name: at for at, name in enumerate(self.encoding.names)}
        first, last = ([place[term.features[end].name] for term in self.terms] for end in (0, -1))
        has_both: np.ndarray = (lacked[..., first] == 0) & (lacked[..., last] == 0)
        return has_both

    def has_entries(self, design: Design) -> np.ndarray:
        """By term: false where these rows' site lacks it. `design` is from `Model.design`."""
        return np.logical_or.reduceat(design.value.any(axis=0), self._first_entries)

    def unpack(self, weights: np.ndarray) -> Parameters:
        return layout.unpack(weights, self.slots)

    def start(self, seed: int) -> np.ndarray:
        """The first weights. Only those of the hidden units are not 0, to tell the units apart."""
        if self.classes:
            return np.zeros(self.weights_shape, np.float32)
        parameters = self._zeros()
        deviation = 1 / np.sqrt(max(len(self.terms), 1))  # gives each unit a variance near 1
        random = generator(seed, "initial weights")
        parameters.table[:, HIDDEN_UNITS] = random.normal(0, deviation, (self.slots, self.hidden))
        parameters.output[:] = np.resize([1, -1], self.hidden) / np.sqrt(max(self.hidden, 1))
        return self.project(layout.pack(parameters))

    def bias_direction(self) -> np.ndarray:
        """The change of weights that adds 1 to every logit."""
        return layout.pack(self._zeros().moved(np.zeros(self.slots), bias_change=1))

    def design(self, encoded: Design) -> Design:
        """The slots that each row fills in every term, from those that it fills in the features.

        Rows that have them already come back as they are, so that they need be found only once.
        """
        if not self.encoding.extra_terms or encoded.index.shape[1] == self._entries:
            return encoded
        return self._pair_lookup.extended(encoded)

    def project(self, weights: np.ndarray, importance: np.ndarray | None = None) -> np.ndarray:
        """The nearest weights (..., rows, units) under which no term moves against `monotone`.

        A monotone feature reaches the logit only directly, since a hidden unit could turn it round.
        """
        if not self.has_monotone:
            return weights
        projected = np.array(weights)
        self._project_in_place(projected[..., DIRECT_UNIT], importance)
        for term, slots in self._monotone_terms:
            projected[..., slots, HIDDEN_UNITS][..., term.ordered_slots, :] = 0
        return projected

    def project_direct(
        self, direct: np.ndarray, importance: np.ndarray | None = None
    ) -> np.ndarray:
        """`project` for the direct unit's weights, (..., slots).

        `importance`, by slot, weighs each squared change, so that well-known weights move least.
        """
        if not self.has_monotone:
            return direct
        projected = np.array(direct)
        self._project_in_place(projected, importance)
        return projected

    def apply(
        self, parameters: Parameters, encoded: Design, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's logit, in double precision. `offsets` (rows, units) are added to the units.

        With classes, the logits are (rows, classes).
        """
        if self.classes:
            design, each = self.design(encoded), self.of_one_class
            by_class = [each.apply(parameters.of_class(at), design) for at in range(self.classes)]
            return np.column_stack(by_class)
        table = parameters.table.astype(np.float64)
        logits = np.empty(len(encoded.index))
        for start in range(0, len(logits), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            index, value = self.design(encoded.take(rows))
            by_entry = table.take(index, axis=0) * value[:, :, None]
            # A monotone curve's entries are added first, or rounding would ripple a flat stretch.
            for entry in self._monotone_curve_entries:
                by_entry[:, entry] += by_entry[:, entry + 1]
                by_entry[:, entry + 1] = 0
            units = by_entry.sum(axis=1) + parameters.bias
            if offsets is not None:
                units += offsets[rows]
            activations = np.maximum(units[:, HIDDEN_UNITS], 0)
            logits[rows] = units[:, DIRECT_UNIT] + (activations * parameters.output).sum(axis=1)
        return logits

    def explain(
        self, parameters: Parameters, encoded: Design, dtype: type = np.float64
    ) -> np.ndarray:
        """(rows, terms): what each term adds straight to each row's logit."""
        index, value = self.design(encoded)
        by_entry = parameters.direct.take(index).astype(dtype, copy=False) * value
        return np.add.reduceat(by_entry, self._first_entries, axis=1)

    def export(self, parameters: Parameters, graph: GraphBuilder, offsets: str | None) -> str:
        """`apply` as nodes of an ONNX graph. Returns the name of the logits."""
        table, bias, output = (array.astype(np.float64) for array in parameters)
        parts = [
            term.export(graph, table[slots])
            for term, slots in zip(self.terms, self.term_slots, strict=True)
        ]
        if offsets is not None:
            parts.append(offsets)
        units = graph.apply("Sum", *parts, bias)
        direct = graph.apply("Gather", units, [DIRECT_UNIT], axis=1)
        if self.is_additive:
            return direct
        hidden = graph.apply("Gather", units, np.arange(len(bias))[HIDDEN_UNITS], axis=1)
        through_hidden = graph.apply("MatMul", graph.apply("Relu", hidden), output[:, None])
        return graph.apply("Add", direct, through_hidden)

    @cached_property
    def _entries(self) -> int:
        return sum(term.entries for term in self.terms)

    @cached_property
    def _first_entries(self) -> np.ndarray:
        entries = np.array([term.entries for term in self.terms], np.intp)
        return np.cumsum(entries) - entries

    @cached_property
    def _pair_lookup(self) -> PairLookup:
        own = len(self.encoding.features)
        pairs = [term for term in self.terms if isinstance(term, Pair)]
        return PairLookup(self.encoding, pairs, [slots.start for slots in self.term_slots[own:]])

    @cached_property
    def _monotone_terms(self) -> tuple[tuple[Term, slice], ...]:
        with_slots = zip(self.terms, self.term_slots, strict=True)
        return tuple((term, slots) for term, slots in with_slots if term.is_monotone)

    @cached_property
    def _monotone_curve_entries(self) -> tuple[int, ...]:
        return tuple(
            span.start
            for feature, span in zip(self.encoding.features, self.encoding.spans, strict=True)
            if isinstance(feature, CurveFeature) and feature.monotone
        )

    def _project_in_place(self, direct: np.ndarray, importance: np.ndarray | None) -> None:
        by_slot = np.ones(self.slots) if importance is None else np.asarray(importance, np.float64)
        by_slot = np.maximum(by_slot, _LEAST_IMPORTANCE)
        for term, slots in self._monotone_terms:
            direct[..., slots] = term.project(direct[..., slots], by_slot[..., slots])

    def _zeros(self) -> Parameters:
        return self.unpack(np.zeros(self.weights_shape, np.float32))
