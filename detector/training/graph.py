"""Lay out an ONNX graph, one operator at a time."""

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

FUSED = "com.microsoft"
# The name of a node's output, or a constant.
Value = str | Tensor | NDArray[np.generic]


class Graph:
    """From the ids of one text to a vector for each."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Value, domain: str = "", **attributes: float | list[int]) -> str:
        output = f"{operator}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else f"{output}_{place}" for place, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(as_array(value), name))
        self._nodes.append(helper.make_node(operator, names, [output], output, None, domain, None, **attributes))
        return output

    def look_up(self, table: Tensor) -> str:
        """With a scale for each row: one scale for the whole table would round most rows to a few values."""
        steps = table.abs().amax(dim=1, keepdim=True).clamp(min=1e-8) / 127
        rows = self.add("Gather", (table / steps).round().char(), "ids")
        return self.add("Mul", self.add("Cast", rows, to=TensorProto.FLOAT), self.add("Gather", steps, "ids"))

    def finished(self, output: str, width: int) -> ModelProto:
        nodes = [*self._nodes, helper.make_node("Identity", [output], ["output"])]
        given = helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "length"])
        result = helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, "length", width])
        return helper.make_model(
            helper.make_graph(nodes, "network", [given], [result], self._constants),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)],
            ir_version=9,
        )


def as_array(value: Tensor | NDArray[np.generic]) -> NDArray[np.generic]:
    return np.array(value.numpy(force=True) if isinstance(value, Tensor) else value, order="C")
