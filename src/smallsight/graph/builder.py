"""Writing an ONNX graph as if calling its operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import compose, helper, numpy_helper

from smallsight.graph.value import Value

OPSET, IR_VERSION = 20, 10
RUNTIME_DOMAIN = "com.microsoft"
"""The operators that ONNX Runtime adds to the standard ones."""

COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
RESULT_TYPES: dict[str, DTypeLike] = {
    **dict.fromkeys(COMPARISONS, bool),
    **dict.fromkeys(("ArgMax", "ArgMin", "Shape"), np.int64),
    "MatMulInteger": np.int32,
}
"""Any other operator gives the type of its first input."""


class Graph:
    """An ONNX graph that is being written.

    ``graph.Conv(x, weights, strides=[2, 2])`` adds a node and returns its output. An input that
    is not a ``Value`` becomes a constant: float32, or int64 if it is Python's whole numbers.
    None leaves an optional input out.
    """

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._known_arrays: dict[int, tuple[Any, Value]] = {}

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *inputs, **attributes: self.add(operator, inputs, **attributes)

    def add(
        self,
        operator: str,
        inputs: Sequence[Any],
        types: Sequence[DTypeLike] | None = None,
        **attributes: Any,
    ) -> Any:
        """Add a node. It returns one value, or a list if ``types`` gives several outputs' types."""
        values = [None if each is None else self.constant(each) for each in inputs]
        first = next(each for each in values if each is not None)
        results = [
            Value(self, f"value{len(self.nodes)}.{number}", np.dtype(dtype))
            for number, dtype in enumerate(types or [RESULT_TYPES.get(operator, first.dtype)])
        ]
        input_names = ["" if each is None else each.name for each in values]
        output_names = [each.name for each in results]
        self.nodes.append(helper.make_node(operator, input_names, output_names, **attributes))
        return results[0] if len(results) == 1 else results

    def constant(self, content: Any) -> Value:
        """An array as a value. One that is used several times is stored once."""
        if isinstance(content, Value):
            return content
        if id(content) not in self._known_arrays:
            array = np.asarray(content)
            if array.dtype == np.float64:
                array = array.astype(np.float32)
            name = f"constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, name))
            self._known_arrays[id(content)] = content, Value(self, name, array.dtype)
        return self._known_arrays[id(content)][1]

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.add("Cast", [value], [dtype], to=_element_type(dtype))

    def input(self, name: str, shape: Sequence[int | str]) -> Value:
        """Declare a float32 input. A name in ``shape`` stands for any length."""
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return Value(self, name, np.dtype(np.float32))

    def output(self, name: str, value: Value, shape: Sequence[int] | None = None) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _element_type(value.dtype), shape))

    def include(self, model: onnx.ModelProto, argument: Value) -> list[Value]:
        """Apply another graph that has one input, and return its float32 outputs."""
        part = compose.add_prefix(model, f"part{len(self.nodes)}/").graph
        self.nodes.append(helper.make_node("Identity", [argument.name], [part.input[0].name]))
        for node in part.node:  # torch's notes on a node hold the paths of this machine's files
            del node.metadata_props[:]
            node.doc_string = ""
        self.nodes.extend(part.node)
        self.constants.extend(part.initializer)
        return [Value(self, output.name, np.dtype(np.float32)) for output in part.output]

    def serialize(self, description: str = "", metadata: Mapping[str, str] | None = None) -> bytes:
        """The content of an ``.onnx`` file."""
        graph = helper.make_graph(
            self.nodes, "smallsight", self.inputs, self.outputs, self.constants
        )
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == RUNTIME_DOMAIN for node in self.nodes):
            opsets.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
        model = helper.make_model(
            graph,
            opset_imports=opsets,
            ir_version=IR_VERSION,
            producer_name="smallsight",
            doc_string=description,
        )
        helper.set_model_props(model, dict(metadata or {}))
        return model.SerializeToString()


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
