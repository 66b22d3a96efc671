"""The form of a model: a generalised additive model, with an optional hidden layer beside it.

    units = bias + Σ term(row)
    logit = units[0] + relu(units[1:]) · output

`additive` and `logistic` have no hidden units, and differ only in their kinds of term. `mlp` has
them. A `Model` holds no parameters: its methods take them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding, ExtraTerm
from evenhand.models import parameters as layout
from evenhand.models.parameters import DIRECT_UNIT, HIDDEN_UNITS, Parameters
from evenhand.models.terms import TERM_KINDS, term_class
from evenhand.models.terms.base import GraphBuilder, Term
from evenhand.runtime.randomness import generator

_CHUNK_ROWS = 65_536  # bounds the memory that `apply` needs


def with_proposed_terms(encoding: Encoding) -> Encoding:
    """The encoding for a new model, with the further terms that each kind proposes."""
    proposed = tuple(
        ExtraTerm(kind, names)
        for kind in TERM_KINDS
        for names in term_class(kind).propose(encoding)
    )
    return replace(encoding, extra_terms=proposed)


@dataclass(frozen=True)
class Model:
    encoding: Encoding
    hidden: int = 0

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Each feature's own term, in the encoding's order, and then any others."""
        features = {feature.name: feature for feature in self.encoding.features}
        own = [term_class(feature.kind)(feature) for feature in features.values()]
        extra = [
            term_class(term.kind)(*(features[name] for name in term.features))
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
    def weights_shape(self) -> tuple[int, int]:
        return layout.packed_shape(self.slots, self.hidden)

    def unpack(self, weights: np.ndarray) -> Parameters:
        return layout.unpack(weights, self.slots)

    def start(self, seed: int) -> np.ndarray:
        """The first weights. Only those of the hidden units are not 0, to tell the units apart."""
        parameters = self._zeros()
        deviation = 1 / np.sqrt(max(len(self.terms), 1))  # gives each unit a variance near 1
        random = generator(seed, "initial weights")
        parameters.table[:, HIDDEN_UNITS] = random.normal(0, deviation, (self.slots, self.hidden))
        parameters.output[:] = np.resize([1, -1], self.hidden) / np.sqrt(max(self.hidden, 1))
        return layout.pack(parameters)

    def bias_direction(self) -> np.ndarray:
        """The change of weights that adds 1 to every logit."""
        return layout.pack(self._zeros().moved(np.zeros(self.slots), bias_change=1))

    def design(self, encoded: Design) -> Design:
        """The slots that each row fills in every term, from those that it fills in the features."""
        if not self.encoding.extra_terms:
            return encoded
        indices, values = [encoded.index], [encoded.value]
        own_terms = len(self.encoding.features)
        for term, slots in zip(self.terms[own_terms:], self.term_slots[own_terms:], strict=True):
            design = term.design(*(self.encoding.part(encoded, each) for each in term.features))
            indices.append(design.index + slots.start)
            values.append(design.value)
        return Design(np.hstack(indices), np.hstack(values))

    def apply(
        self, parameters: Parameters, encoded: Design, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's logit, in double precision. `offsets` (rows, units) are added to the units."""
        table = parameters.table.astype(np.float64)
        logits = np.empty(len(encoded.index))
        for start in range(0, len(logits), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            index, value = self.design(encoded.take(rows))
            units = (table[index] * value[:, :, None]).sum(axis=1) + parameters.bias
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
        by_entry = parameters.direct[index].astype(dtype, copy=False) * value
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
    def _first_entries(self) -> np.ndarray:
        entries = np.array([term.entries for term in self.terms], np.intp)
        return np.cumsum(entries) - entries

    def _zeros(self) -> Parameters:
        return self.unpack(np.zeros(self.weights_shape, np.float32))
