"""Building an ONNX graph with arithmetic, as if on arrays.

Equal constants and equal steps are made once, so the members of a blend share what they can.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 18, ML: 3}
_IR_VERSION = 8  # the oldest that has these, so that older runtimes can read the file


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Operands that are not values become constants of its `dtype`."""

    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that `array * value` comes here too

    def apply(
        self, operator: str, *others: Any, gives: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        inputs = [self, *(self.alike(other) for other in others)]
        return self.graph.node(operator, inputs, gives or self.dtype, **attributes)

    def alike(self, other: Any) -> Value:
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __rsub__(self, other: Any) -> Value:
        return self.alike(other) - self

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __floordiv__(self, other: Any) -> Value:
        return (self / other).apply("Floor")

    def __matmul__(self, other: Any) -> Value:
        return self.apply("MatMul", other)

    def __abs__(self) -> Value:
        return self.apply("Abs")

    def __lt__(self, other: Any) -> Value:
        return self.apply("Less", other, gives=bool)

    def __gt__(self, other: Any) -> Value:
        return self.apply("Greater", other, gives=bool)

    def __ge__(self, other: Any) -> Value:
        return self.apply("GreaterOrEqual", other, gives=bool)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Any) -> Value:
        return self.apply("Equal", other, gives=bool)

    def is_nan(self) -> Value:
        return self.apply("IsNaN", gives=bool)

    def unless(self, condition: Value, other: Any) -> Value:
        """This value, but `other` where the condition holds."""
        return self.graph.node("Where", [condition, self.alike(other), self], self.dtype)

    def clip(self, low: Any, high: Any) -> Value:
        """As in NumPy, NaN stays NaN."""
        return self.unless(self < low, low).unless(self > high, high)

    def exp(self) -> Value:
        return self.apply("Exp")

    def log(self) -> Value:
        return self.apply("Log")

    def softmax(self) -> Value:
        return self.apply("Softmax", axis=1)

    def astype(self, dtype: DTypeLike) -> Value:
        if np.dtype(dtype) == self.dtype:
            return self
        return self.apply("Cast", gives=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> Value:
        """A 0 keeps that dimension as it is."""
        return self.apply("Reshape", self.graph.constant(shape, np.int64))

    def columns(self, positions: Any) -> Value:
        return self.apply("Gather", self.graph.constant(positions, np.int64), axis=1)

    def row_sums(self) -> Value:
        return self.apply("ReduceSum", self.graph.constant([1], np.int64))

    def looked_up_in(self, table: Any) -> Value:
        """`table[self]`."""
        return self.graph.constant(table, np.asarray(table).dtype).apply("Gather", self)

    def position_among(self, keys: Sequence[Any]) -> Value:
        """The position of each string or integer among the keys. Any other comes after them."""
        listed = {"keys_strings" if self.dtype == object else "keys_int64s": list(keys)}
        places = {"values_int64s": list(range(len(keys))), "default_int64": len(keys)}
        return self.graph.node("LabelEncoder", [self], np.int64, domain=ML, **listed, **places)


class Graph:
    def __init__(self) -> None:
        self.thresholds: dict[str, list[np.ndarray]] = {}  # of trees, by the matrix that they split
        self._proto = onnx.GraphProto(name="tabbench")
        self._made: dict[bytes, Value] = {}

    @property
    def size(self) -> int:
        """About the file's bytes."""
        return sum(part.ByteSize() for part in (*self._proto.node, *self._proto.initializer))

    def input(self, name: str, dtype: DTypeLike) -> Value:
        self._proto.input.append(_described(name, np.dtype(dtype), ["rows"]))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, *columns: int) -> None:
        self._proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self._proto.output.append(_described(name, value.dtype, ["rows", *columns]))

    def constant(self, values: Any, dtype: DTypeLike) -> Value:
        tensor = numpy_helper.from_array(np.asarray(values, dtype))
        value, is_new = self._value_for(tensor, dtype)
        if is_new:
            tensor.name = value.name
            self._proto.initializer.append(tensor)
        return value

    def node(
        self, operator: str, inputs: Sequence[Value], gives: DTypeLike, **attributes: Any
    ) -> Value:
        """Add a step. Attributes that are arrays become tensors."""
        given = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        node = helper.make_node(operator, [value.name for value in inputs], [], **given)
        value, is_new = self._value_for(node, gives)
        if is_new:
            node.output.append(value.name)
            self._proto.node.append(node)
        return value

    def side_by_side(self, blocks: Sequence[Value]) -> Value:
        return self.node("Concat", blocks, blocks[0].dtype, axis=1) if blocks[1:] else blocks[0]

    def include(self, model: bytes, inputs: dict[str, Value], gives: DTypeLike) -> Value:
        """Add a whole ONNX model with one output, and feed it these values by name."""
        parsed = onnx.load_from_string(model)
        prefix = self._value_for(parsed, gives)[0].name + f" {len(self._proto.node)} "
        graph = onnx.compose.add_prefix_graph(parsed.graph, prefix)
        for name, value in inputs.items():
            self._proto.node.append(helper.make_node("Identity", [value.name], [prefix + name]))
        self._proto.node.extend(graph.node)
        self._proto.initializer.extend(graph.initializer)
        return Value(self, graph.output[0].name, np.dtype(gives))

    def serialised(self, metadata: dict[str, str]) -> bytes:
        """The file's content, without the steps that no output needs."""
        needed, nodes = {output.name for output in self._proto.output}, []
        for node in reversed(self._proto.node):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [tensor for tensor in self._proto.initializer if tensor.name in needed]
        whole = self._proto
        model = helper.make_model(
            helper.make_graph(nodes[::-1], whole.name, whole.input, whole.output, constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="tabbench",
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _value_for(self, content: Any, dtype: DTypeLike) -> tuple[Value, bool]:
        key = hashlib.sha256(type(content).__name__.encode() + content.SerializeToString()).digest()
        if is_new := key not in self._made:
            # No column's name starts with a space, so these cannot clash with an input's.
            self._made[key] = Value(self, f" {len(self._made)}", np.dtype(dtype))
        return self._made[key], is_new


@dataclass(frozen=True)
class GraphRows:
    """`Rows` in a graph. A part without columns is None."""

    graph: Graph
    x_num: Value | None
    x_cat: Value | None

    def matrix(self) -> Value:
        """The float32 values of `Rows.matrix`, as float64."""
        parts = [part.astype(np.float64) for part in (self.x_num, self.x_cat) if part]
        return self.graph.side_by_side(parts)


def _described(name: str, dtype: np.dtype, shape: list[str | int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
