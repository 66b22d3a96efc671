"""A small builder of ONNX graphs. Every value has one row for each input row."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

# The first set of operators with regular expressions, and the file version that goes with it.
_OPSET = 20
_IR_VERSION = 9


class Graph:
    def __init__(self, inputs: Mapping[str, int]) -> None:
        """`inputs` gives the element type of each column."""
        self.inputs = inputs
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def apply(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        """Adds a node and names its result. An operand is such a name, or else a constant."""
        names = [name if isinstance(name, str) else self._constant(name) for name in operands]
        result = _unused(f"{operator}:{len(self._nodes)}", self.inputs)
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def rows_of(self, table: np.ndarray, index: str) -> str:
        """For each input row, the table's row at its index."""
        return self.apply("Gather", table, self.apply("Reshape", index, [-1]))

    def output(self, name: str, value: str, element_type: int) -> None:
        name = _unused(name, [*self.inputs, *(output.name for output in self._outputs)])
        flat = self.apply("Reshape", value, [-1])
        self._nodes.append(helper.make_node("Identity", [flat], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["rows"]))

    def output_label(self, name: str, labels: np.ndarray, place: str) -> None:
        """For each row, the one of `labels` that is at its `place`."""
        label_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
        self.output(name, self.apply("Gather", labels, place), label_type)

    def to_bytes(self, producer_version: str, metadata: dict[str, str]) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, element_type, ["rows", 1])
            for name, element_type in self.inputs.items()
        ]
        model = helper.make_model(
            helper.make_graph(self._nodes, "evenhand", inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="evenhand",
            producer_version=producer_version,
        )
        helper.set_model_props(model, metadata)
        serialised: bytes = model.SerializeToString()
        return serialised

    def _constant(self, value: ArrayLike) -> str:
        name = _unused(f"constant:{len(self._constants)}", self.inputs)
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
