"""A model's parameters by name, and the one array into which training packs them.

Averaging, the hypernetwork, messages and checkpoints treat a model as one array of `weights`, and
never look inside it. Only this package knows its layout, which is stored in every checkpoint:

    rows     the table, unused rows, the bias, the output weights
    columns  the direct unit, which adds straight to the logit, then the hidden units

With classes, that array and each named parameter has one more axis in front, of the classes.
"""

from typing import NamedTuple

import numpy as np

BIAS_ROW = -2
OUTPUT_ROW = -1
DIRECT_UNIT = 0
HIDDEN_UNITS = slice(1, None)

_ROW_MULTIPLE = 32  # Models of nearly the same size then share compiled code.


class Parameters(NamedTuple):
    table: np.ndarray  # (slots, units): every term's weights, end to end
    bias: np.ndarray  # (units,)
    output: np.ndarray  # (hidden units,): what each adds to the logit

    @property
    def direct(self) -> np.ndarray:
        """(slots,): what each slot adds straight to the logit."""
        return self.table[..., DIRECT_UNIT]

    def of_class(self, place: int) -> "Parameters":
        return Parameters._make(array[place] for array in self)

    def moved(self, direct_change: np.ndarray, bias_change: float | np.ndarray) -> "Parameters":
        """Changes the logit by a linear function of the slots, whatever the hidden units do."""
        table, bias = self.table.copy(), self.bias.copy()
        table[..., DIRECT_UNIT] += direct_change
        bias[..., DIRECT_UNIT] += bias_change
        return Parameters(table, bias, self.output)


def class_axis(classes: int) -> tuple[int, ...]:
    """What classes add to a shape. A binary label, which has 0 of them, adds nothing."""
    return (classes,) if classes else ()


def packed_shape(slots: int, hidden: int) -> tuple[int, int]:
    needed = slots + 2  # with the bias and the output weights
    return needed + -needed % _ROW_MULTIPLE, 1 + hidden


def pack(parameters: Parameters) -> np.ndarray:
    *classes, slots, units = parameters.table.shape
    weights = np.zeros((*classes, *packed_shape(slots, units - 1)), np.float32)
    weights[..., :slots, :] = parameters.table
    weights[..., BIAS_ROW, :] = parameters.bias
    weights[..., OUTPUT_ROW, HIDDEN_UNITS] = parameters.output
    return weights


def negated(weights: np.ndarray) -> np.ndarray:
    """Weights (..., rows, units) that give every row the opposite logit."""
    result = np.array(weights)
    result[..., DIRECT_UNIT] *= -1
    result[..., OUTPUT_ROW, HIDDEN_UNITS] *= -1
    return result


def unpack(weights: np.ndarray, slots: int) -> Parameters:
    return Parameters(
        weights[..., :slots, :], weights[..., BIAS_ROW, :], weights[..., OUTPUT_ROW, HIDDEN_UNITS]
    )
