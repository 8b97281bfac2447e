"""A stand-in for a NumPy array that records what is done to it as ONNX nodes.

The heads, the decision and the box rule are each written once, in NumPy. ``predict`` calls them
with arrays, and ``export`` with values of this class, so the two cannot drift apart. Such code
keeps to the functions listed here, and never branches on an array's content: it uses ``np.where``.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

UFUNCS = {
    np.absolute: "Abs",
    np.add: "Add",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.ceil: "Ceil",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.floor: "Floor",
    np.floor_divide: "Div",  # the same for whole numbers that are not negative
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.invert: "Not",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.log: "Log",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.remainder: "Mod",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.tanh: "Tanh",
}
END = np.iinfo(np.int64).max


class Value(NDArrayOperatorsMixin):
    """The output of a node of a ``Graph``. Its type is known, and its shape is not."""

    def __init__(self, graph: Any, name: str, dtype: np.dtype[Any]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def __bool__(self) -> bool:
        raise TypeError("traced code cannot branch on an array's content; use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in UFUNCS:
            return NotImplemented
        return self.graph.add(UFUNCS[ufunc], _of_one_type(inputs))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            return NotImplemented
        return FUNCTIONS[function](self.graph, *inputs, **options)

    def __getitem__(self, key: Any) -> Any:
        """Slices, None, an ellipsis and indices. Several indices select one axis each."""
        parts = list(key) if isinstance(key, tuple) else [key]
        split = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
        leading, trailing = parts[:split], parts[split + 1 :]
        result, axis = self, 0
        for part in leading:
            result = result._index(part, axis)
            axis += _keeps_an_axis(part)
        axis = -1
        for part in reversed(trailing):
            result = result._index(part, axis)
            axis -= _keeps_an_axis(part)
        return result

    def _index(self, part: Any, axis: int) -> Any:
        if part is None:
            return self.graph.Unsqueeze(self, [axis])
        if not isinstance(part, slice):
            return self.graph.Gather(self, part, axis=axis)
        if part.start is None and part.stop is None:
            return self
        start = 0 if part.start is None else part.start
        stop = END if part.stop is None else part.stop
        return self.graph.Slice(self, self._vector([start]), self._vector([stop]), [axis])

    @property
    def shape(self) -> Any:
        return self.graph.Shape(self)

    def astype(self, dtype: DTypeLike) -> Any:
        return self.graph.cast(self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return self.graph.Reshape(self, self._vector(shape))

    def transpose(self, *axes: int) -> Any:
        return self.graph.Transpose(self, perm=list(axes))

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: int | None = None, keepdims: bool = False) -> Any:
        return self._reduce("ReduceMin", axis, keepdims)

    def argmax(self, axis: int) -> Any:
        return self.graph.ArgMax(self, axis=axis, keepdims=0)

    def argmin(self, axis: int) -> Any:
        return self.graph.ArgMin(self, axis=axis, keepdims=0)

    def _reduce(self, operator: str, axis: int | None, keepdims: bool) -> Any:
        axes = [] if axis is None else [[axis]]
        return self.graph.add(operator, [self, *axes], keepdims=int(keepdims))

    def _vector(self, numbers: Sequence[Any]) -> Any:
        """Whole numbers, of which some may be traced, as one tensor."""
        if any(isinstance(number, Value) for number in numbers):
            return _stack(self.graph, numbers)
        return np.array(numbers, np.int64)


def _keeps_an_axis(part: Any) -> bool:
    return part is None or isinstance(part, slice | list | np.ndarray)


def _of_one_type(inputs: Sequence[Any]) -> list[Any]:
    """ONNX does not promote types, so constants take that of the first traced value."""
    traced = [each for each in inputs if isinstance(each, Value)]
    if not traced:
        return list(inputs)
    return [x if isinstance(x, Value) else np.asarray(x, traced[0].dtype) for x in inputs]


def _where(graph: Any, condition: Any, chosen: Any, other: Any) -> Any:
    chosen, other = map(graph.constant, _of_one_type([chosen, other]))
    return graph.add("Where", [condition, chosen, other], [chosen.dtype])


def _stack(graph: Any, arrays: Sequence[Any], axis: int = 0) -> Any:
    return graph.Concat(*(graph.Unsqueeze(x, [axis]) for x in _of_one_type(arrays)), axis=axis)


def _concatenate(graph: Any, arrays: Sequence[Any], axis: int = 0) -> Any:
    return graph.Concat(*_of_one_type(arrays), axis=axis)


def _sort(graph: Any, values: Value, axis: int = -1) -> Any:
    count = values.shape[axis][None]
    return graph.add("TopK", [values, count], [values.dtype, np.int64], axis=axis, largest=0)[0]


def _clip(graph: Any, values: Value, least: Any, most: Any) -> Any:
    return graph.Clip(*_of_one_type([values, least, most]))


def _take(graph: Any, values: Any, indices: Any, axis: int) -> Any:
    return graph.Gather(values, indices, axis=axis)


def _arange(graph: Any, count: Value) -> Any:
    """Reached by ``np.arange(count, like=array)``."""
    return graph.Range(0, count, 1)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.arange: _arange,
    np.clip: _clip,
    np.concatenate: _concatenate,
    np.sort: _sort,
    np.stack: _stack,
    np.take: _take,
    np.where: _where,
}


def look_up(table: Any, indices: Any, axis: int = 0) -> Any:
    """``np.take``, for a table that is a plain array while the indices may be traced."""
    if isinstance(indices, Value):
        return _take(indices.graph, table, indices, axis)
    return np.take(table, indices, axis=axis)
