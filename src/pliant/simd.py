"""Explicit float32 vectors for Numba kernels, where loops are too short to vectorise by themselves.

A vector of any length works on any processor: LLVM splits it into the registers at hand. Arrays are
flat and contiguous, and indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Numba keys its cache on the same string, so cached kernels always agree with LANES.
_CHOSEN = vars(config)["CPU_FEATURES"]
_CPU = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _CPU else 8
FLOAT = ir.FloatType()


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Numba's decorator, whose own annotations take the typing context for an argument."""
    return extending.intrinsic(prefer_literal=True)(definition)


class Vector(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"Vector({length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.length))  # type: ignore[no-untyped-call]


def vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, length: int) -> Any:
    """LLVM pointer to `length` floats from `array[index]` on."""
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(FLOAT, length).as_pointer())


def sum_lanes(builder: Any, vector: Any) -> Any:
    """LLVM value of the sum of a vector's elements."""
    name = f"llvm.vector.reduce.fadd.v{vector.type.count}f32"
    reduce = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(FLOAT, [FLOAT, vector.type]), name
    )
    return builder.call(reduce, [FLOAT(-0.0), vector], fastmath=("reassoc",))


@intrinsic
def load(_: Any, array: Any, index: Any, length: Any) -> Any:
    """`array[index : index + length]`, for a constant `length`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = vector_pointer(context, builder, array, values[0], values[1], length.literal_value)
        return builder.load(pointer, align=4)

    return Vector(length.literal_value)(array, types.intp, length), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = vector_pointer(context, builder, array, values[0], values[1], vector.length)
        builder.store(values[2], pointer, align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, vector), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the elements."""
    return types.float32(vector), lambda _, builder, __, values: sum_lanes(builder, values[0])


def _elementwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on a vector and a second vector or a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first, second = values
            if not isinstance(right, Vector):
                lane = ir.IntType(32)
                single = builder.insert_element(first.type(ir.Undefined), second, lane(0))
                second = builder.shuffle_vector(single, single, ir.VectorType(lane, left.length)(None))
            return combine(builder, first, second)

        return left(left, left if isinstance(right, Vector) else types.float32), generate

    return operation


def _define(python_operator: Any, operation: Any) -> None:
    @overload(python_operator)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda left, right: operation(left, right)) if isinstance(left, Vector) else None


minimum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(operator.add, _elementwise(lambda builder, a, b: builder.fadd(a, b, flags=("contract",))))
_define(operator.sub, _elementwise(lambda builder, a, b: builder.fsub(a, b, flags=("contract",))))
_define(operator.mul, _elementwise(lambda builder, a, b: builder.fmul(a, b, flags=("contract",))))
