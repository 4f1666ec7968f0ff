"""Writing an ONNX graph in the manner of NumPy. Numbers are float32 or int64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8  # those of the backbones' graphs
FLOAT, INT, BYTE, BOOL = np.float32, np.int64, np.uint8, np.bool_
_END = np.iinfo(INT).max


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor that the graph will compute. Plain numbers and arrays beside it take its type."""

    graph: "Graph"
    name: str
    dtype: Any

    __array_ufunc__ = None  # so that `array * value` comes here

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """An operator whose further inputs have this tensor's type."""
        inputs = [self.graph.value(other, self.dtype) for other in others]
        return self.graph.op(kind, self, *inputs, dtype=dtype, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Value":
        return self.graph.value(other, self.dtype) - self

    def __truediv__(self, other: Any) -> "Value":
        """Whole numbers give a whole number, rounded towards 0."""
        return self.op("Div", other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.graph.value(other, self.dtype) / self

    def __pow__(self, other: Any) -> "Value":
        return self.op("Pow", other)

    def __rpow__(self, other: Any) -> "Value":
        return self.graph.value(other, self.dtype) ** self

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def __gt__(self, other: Any) -> "Value":
        return self.op("Greater", other, dtype=BOOL)

    def __ge__(self, other: Any) -> "Value":
        return self.op("GreaterOrEqual", other, dtype=BOOL)

    def __lt__(self, other: Any) -> "Value":
        return self.op("Less", other, dtype=BOOL)

    def __le__(self, other: Any) -> "Value":
        return self.op("LessOrEqual", other, dtype=BOOL)

    def __and__(self, other: "Value") -> "Value":
        return self.op("And", other)

    def __or__(self, other: "Value") -> "Value":
        return self.op("Or", other)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the graph runs")

    def __getitem__(self, index: Any) -> "Value":
        """Slices, None, a mask of one axis, or indices. Each acts on its own axis alone."""
        graph, found = self.graph, self
        items = index if isinstance(index, tuple) else (index,)
        kept = [item for item in items if item is not None]
        if spans := {at: s for at, s in enumerate(kept) if isinstance(s, slice) and s != slice(None)}:
            starts = graph.vector(*(0 if span.start is None else span.start for span in spans.values()))
            stops = graph.vector(*(_END if span.stop is None else span.stop for span in spans.values()))
            found = graph.op("Slice", found, starts, stops, list(spans))
        for axis, item in reversed(list(enumerate(kept))):
            if isinstance(item, Value) and item.dtype == BOOL:
                item = item.nonzero()
            if not isinstance(item, slice):
                found = graph.op("Gather", found, item, axis=axis)
        remaining = [item for item in items if not isinstance(item, int)]
        new = [axis for axis, item in enumerate(remaining) if item is None]
        return graph.op("Unsqueeze", found, new) if new else found

    @property
    def shape(self) -> "Value":
        return self.op("Shape", dtype=INT)

    def astype(self, dtype: Any) -> "Value":
        return self.op("Cast", dtype=dtype, to=_element(dtype))

    def reshape(self, *sides: Any) -> "Value":
        """A side of 0 stays as it is."""
        return self.graph.op("Reshape", self, self.graph.vector(*sides))

    def transpose(self, *axes: int) -> "Value":
        return self.op("Transpose", perm=axes)

    def pad(self, before: Sequence[Any], after: Sequence[Any], filler: float = 0) -> "Value":
        return self.op("Pad", self.graph.vector(*before, *after), filler)

    def maximum(self, other: Any) -> "Value":
        return self.op("Max", other)

    def minimum(self, other: Any) -> "Value":
        return self.op("Min", other)

    def clip(self, low: Any, high: Any) -> "Value":
        return self.maximum(low).minimum(high)

    def max(self, axis: int) -> "Value":
        return self.op("ReduceMax", axes=[axis], keepdims=0)

    def min(self, axis: int) -> "Value":
        return self.op("ReduceMin", axes=[axis], keepdims=0)

    def sum(self, axis: int) -> "Value":
        return self.graph.op("ReduceSum", self, [axis], keepdims=0)

    def nonzero(self) -> "Value":
        return self.op("NonZero", dtype=INT).reshape(-1)

    def arange(self) -> "Value":
        return self.graph.value(0, self.dtype).op("Range", self, 1)

    def best(self, most: Any = _END) -> "Value":
        """The indices of a vector's highest values, in order; of equal ones, the earlier first."""
        return self.graph.node("TopK", [self, self.shape.minimum(most)], [self.dtype, INT])[1]


Outputs = dict[str, tuple[Value, Sequence[int | str]]]
"""By name, each with its shape."""


@dataclass
class _Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[onnx.TensorProto] = field(default_factory=list)
    constants: dict[tuple[Any, ...], Value] = field(default_factory=dict)


class Graph:
    def __init__(self) -> None:
        self._scopes, self._numbers = [_Scope()], count()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._shared: set[str] = set()

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, _element(dtype), shape))
        return Value(self, name, dtype)

    def model(self, outputs: Outputs) -> onnx.ModelProto:
        scope, slots = self._scopes[0], []
        for name, (value, shape) in outputs.items():
            scope.nodes.append(helper.make_node("Identity", [value.name], [name]))
            slots.append(helper.make_tensor_value_info(name, _element(value.dtype), shape))
        return helper.make_model(
            helper.make_graph(scope.nodes, "detector", self._inputs, slots, scope.initializers),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="pliant",
        )

    def value(self, given: Any, dtype: Any = None) -> Value:
        if isinstance(given, Value):
            return given
        dtype = dtype or (FLOAT if np.asarray(given).dtype.kind == "f" else INT)
        array, scope = np.asarray(given, dtype), self._scopes[-1]
        if (key := (dtype, array.shape, array.tobytes())) not in scope.constants:
            scope.constants[key] = self._new(dtype)
            scope.initializers.append(numpy_helper.from_array(array, scope.constants[key].name))
        return scope.constants[key]

    def vector(self, *items: Any) -> Value:
        """Scalars and vectors, end to end."""
        known = [item for item in items if isinstance(item, Value)]
        if not known:
            return self.value(items)
        return self.concatenate(
            [item.reshape(-1) if item in known else self.value([item], known[0].dtype) for item in items]
        )

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Value:
        return self.op("Concat", *parts, axis=axis) if len(parts) > 1 else self.value(parts[0])

    def where(self, condition: Value, chosen: Value, otherwise: Any) -> Value:
        return self.op("Where", condition, chosen, self.value(otherwise, chosen.dtype), dtype=chosen.dtype)

    def op(self, kind: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """The output has the first input's type, unless told."""
        return self.node(kind, inputs, [dtype or self.value(inputs[0]).dtype], **attributes)[0]

    def node(self, kind: str, inputs: Sequence[Any], dtypes: Sequence[Any], **attributes: Any) -> list[Value]:
        names = ["" if given is None else self.value(given).name for given in inputs]
        outputs = list(map(self._new, dtypes))
        # ONNX Runtime 1.20 names the nodes that it fuses after these, and fails if two names are alike.
        made = helper.make_node(kind, names, [value.name for value in outputs], outputs[0].name, **attributes)
        self._scopes[-1].nodes.append(made)
        return outputs

    def call(self, model: onnx.ModelProto, given: Value) -> list[Value]:
        """The float outputs of another model. All calls share one copy of its weights."""
        names = {model.graph.input[0].name: given.name}
        for tensor in model.graph.initializer:
            if tensor.name not in self._shared:
                self._shared.add(tensor.name)
                self._scopes[0].initializers.append(tensor)
        for node in model.graph.node:
            names |= {name: self._new(FLOAT).name for name in node.output}
            copy = helper.make_node(
                node.op_type, [names.get(name, name) for name in node.input], [names[n] for n in node.output]
            )
            copy.name = copy.output[0]
            copy.attribute.extend(node.attribute)
            self._scopes[-1].nodes.append(copy)
        return [Value(self, names[slot.name], FLOAT) for slot in model.graph.output]

    def branch(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        first, dtypes = self._subgraph([], lambda: [then()])
        second, _ = self._subgraph([], lambda: [otherwise()])
        return self.node("If", [condition], dtypes, then_branch=first, else_branch=second)[0]

    def repeat(self, step: Callable[..., Sequence[Value]], go: Value, state: Sequence[Value]) -> list[Value]:
        """`go, *state = step(*state)`, while `go`."""
        dtypes = [value.dtype for value in state]
        body, _ = self._subgraph([INT, BOOL, *dtypes], lambda _, __, *values: step(*values))
        return self.node("Loop", [None, go, *state], dtypes, body=body)

    def stacked(self, times: Value, step: Callable[[Value], Value]) -> Value:
        """`step(0)`, `step(1)`, …, of one shape, along a new first axis."""
        body, dtypes = self._subgraph([INT, BOOL], lambda number, go: [go, step(number)])
        return self.node("Loop", [times, self.value(True, BOOL)], dtypes[1:], body=body)[0]

    def tables(
        self, times: Value, step: Callable[[Value], Sequence[Value]], widths: Sequence[int]
    ) -> list[Value]:
        """The rows of all the float tables from `step(0)`, `step(1)`, …, which have these `widths`."""

        def extend(number: Value, go: Value, *tables: Value) -> list[Value]:
            return [go, *(self.concatenate(pair) for pair in zip(tables, step(number), strict=True))]

        body, dtypes = self._subgraph([INT, BOOL, *[FLOAT] * len(widths)], extend)
        empty = [np.empty((0, width)) for width in widths]
        return self.node("Loop", [times, self.value(True, BOOL), *empty], dtypes[1:], body=body)

    def _subgraph(
        self, dtypes: Sequence[Any], body: Callable[..., Sequence[Value]]
    ) -> tuple[onnx.GraphProto, list[Any]]:
        self._scopes.append(scope := _Scope())
        inputs = list(map(self._new, dtypes))
        outputs = [value.op("Identity") for value in body(*inputs)]
        self._scopes.pop()
        # A loop's first two inputs, its count and its condition, are scalars.
        slots = [_slot(value, () if at < 2 else None) for at, value in enumerate(inputs)]
        made = helper.make_graph(scope.nodes, "step", slots, list(map(_slot, outputs)), scope.initializers)
        return made, [value.dtype for value in outputs]

    def _new(self, dtype: Any) -> Value:
        return Value(self, f"t{next(self._numbers)}", dtype)


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _slot(value: Value, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element(value.dtype), shape)
