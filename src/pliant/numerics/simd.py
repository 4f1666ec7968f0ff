"""Explicit vectors for Numba kernels, where loops are too short to vectorise by themselves.

A vector of any length works on any processor: LLVM splits it into the registers at hand. Arrays are
flat and contiguous, and indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.extending import models, overload, register_model

# Numba keys its cache on the same string, so cached kernels always agree with LANES.
_CHOSEN = vars(config)["CPU_FEATURES"]
_CPU = set((codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
LANES = 16 if "+avx512bw" in _CPU else 8
FLOAT, WHOLE = ir.FloatType(), ir.IntType(32)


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


def vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, length: int, lane: Any = FLOAT
) -> Any:
    """LLVM pointer to `length` lanes from `array[index]` on."""
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(lane, length).as_pointer())


def add_products(builder: Any, sums: Any, cells: Any, weights: Any) -> Any:
    """LLVM value of `sums` plus the lanes' products. A whole lane holds four codes, or four weights."""
    if sums.type.element == FLOAT:
        return builder.fadd(sums, builder.fmul(cells, weights, flags=("contract",)), flags=("contract",))
    if ("+avx512vnni" if LANES == 16 else "+avxvnni") in _CPU:
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.type, sums, cells, weights)
    cells, weights = (
        builder.bitcast(vector, ir.VectorType(ir.IntType(8), 4 * LANES)) for vector in (cells, weights)
    )
    halves = ir.VectorType(ir.IntType(16), 2 * LANES)
    if "+avx2" in _CPU:
        names = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
            if LANES == 16
            else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        pairs = _call(builder, f"llvm.x86.{names[0]}", halves, cells, weights)
        return builder.add(sums, _call(builder, f"llvm.x86.{names[1]}", sums.type, pairs, halves(1)))
    wide = ir.VectorType(halves.element, 4 * LANES)
    pairs = _add_neighbours(builder, builder.mul(builder.sext(cells, wide), builder.sext(weights, wide)))
    return builder.add(sums, _add_neighbours(builder, builder.sext(pairs, ir.VectorType(WHOLE, 2 * LANES))))


def totals(builder: Any, vectors: list[Any]) -> Any:
    """LLVM vector that starts with the sum of the lanes of each of up to `LANES` vectors."""
    for _ in range(LANES.bit_length() - 1):
        vectors += vectors[-1:] * (len(vectors) % 2)
        vectors = [_add_neighbours(builder, *vectors[at : at + 2]) for at in range(0, len(vectors), 2)]
    return vectors[0]


def _add_neighbours(builder: Any, *vectors: Any) -> Any:
    """Each even lane plus the next, of one vector or of two laid end to end."""
    lanes = range(len(vectors) * vectors[0].type.count)
    even, odd = (
        builder.shuffle_vector(
            vectors[0], vectors[-1], ir.VectorType(WHOLE, len(lanes) // 2)(list(lanes[at::2]))
        )
        for at in (0, 1)
    )
    return (builder.fadd if even.type.element == FLOAT else builder.add)(even, odd)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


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

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.length}f32"
        return _call(builder, name, FLOAT, FLOAT(-0.0), values[0], fastmath=("reassoc",))

    return types.float32(vector), generate


def _elementwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on a vector and a second vector or a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first, second = values
            if not isinstance(right, Vector):
                single = builder.insert_element(first.type(ir.Undefined), second, WHOLE(0))
                second = builder.shuffle_vector(single, single, ir.VectorType(WHOLE, left.length)(None))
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
