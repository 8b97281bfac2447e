"""Writing an ONNX graph as if calling its operators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

OPSET, IR_VERSION = 18, 10
FLOAT, INTEGER = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class Graph:
    """``graph.Add(x, 1.0)`` adds a node and gives its output's name.

    A string is a name. Anything else is a constant: float32, or int64 if it is whole numbers.
    """

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*inputs: Any, output: str = "", **attributes: Any) -> str:
            names = [self._name(each) for each in inputs]
            output = output or f"value{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return add

    def include(self, model: onnx.ModelProto, argument: str) -> str:
        """Apply another graph, which has one input and one output."""
        part = compose.add_prefix(model, f"part{len(self.nodes)}/").graph
        self.Identity(argument, output=part.input[0].name)
        for node in part.node:  # the exporter's notes hold the paths of this machine's files
            del node.metadata_props[:]
            node.doc_string = ""
        self.nodes.extend(part.node)
        self.constants.extend(part.initializer)
        return part.output[0].name

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "smallsight", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="smallsight"
        )

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype({"f": np.float32, "i": np.int64}.get(array.dtype.kind, array.dtype))
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name
