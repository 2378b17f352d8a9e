"""SIMD vectors for Numba kernels.

Numba vectorises a loop, but stores its running sums after each turn. A `Lanes` value is one LLVM
vector, which stays in as many of the CPU's registers as it needs, on any CPU. That lets the
kernels run near the rate of a matrix product.

A width has to be known at compile time, so it is passed as a tuple of that length.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, overload, register_model

# Numba supplies an intrinsic's first argument, which its type hints omit.
intrinsic: Callable[..., Callable[..., Any]] = numba_intrinsic

REGISTER_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32

_LANE = ir.IntType(32)
_FAST = ("fast",)


class Lanes(types.Type):
    """The Numba type of `count` floats that are computed on together."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle_lanes(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(lanes))(list(lanes)))


def _broadcast_value(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, Lanes):
        return value
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(context.get_value_type(lanes)(None), number, _LANE(0))
    return _shuffle_lanes(builder, first, [0] * lanes.count)


def _get_address(context: Any, builder: Any, kind: Any, lanes: Lanes, arguments: Any) -> Any:
    """Return a pointer to the vector that starts at `array[row, column]`."""
    array, row, column = arguments[:3]
    view = context.make_array(kind)(context, builder, array)
    start = cgutils.get_item_pointer(context, builder, kind, view, [row, column])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


@intrinsic
def zeros(typing: Any, like: Any, width: Any) -> Any:
    """Zeros of the array's type."""
    lanes = Lanes(like.dtype, len(width))
    return lanes(like, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any, width: Any) -> Any:
    """`array[row, column : column + width]`, which must be contiguous and inside the array."""
    lanes = Lanes(array.dtype, len(width))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_address(context, builder, array, lanes, arguments), align=1)

    return lanes(array, types.intp, types.intp, width), build


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[3], _get_address(context, builder, array, lanes, arguments), align=1
        )

    return types.void(array, types.intp, types.intp, lanes), build


@intrinsic
def clip_negative(typing: Any, lanes: Any) -> Any:
    """Set negative lanes to zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), zero = arguments, arguments[0].type(None)
        return builder.select(builder.fcmp_ordered(">", vector, zero, flags=_FAST), vector, zero)

    return lanes(lanes), build


@intrinsic
def sum_lanes(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), number = arguments, arguments[0].type.element
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f{lanes.dtype.bitwidth}"
        kind = ir.FunctionType(number, [number, vector.type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [number(0), vector], fastmath=_FAST)

    return lanes.dtype(lanes), build


@intrinsic
def log(typing: Any, lanes: Any) -> Any:
    """The natural logarithm of positive, normal numbers. LLVM's own takes one lane at a time.

    With x = m · 2ᵉ, m within a factor of √2 of 1, and s = (m − 1) / (m + 1), it is
    e · log 2 + 2 (s + s³/3 + s⁵/5 + …).
    """
    bit_count, dtype = lanes.dtype.bitwidth, np.dtype(lanes.dtype.name)
    mantissa_bits = np.finfo(dtype).nmant

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), floats = arguments, arguments[0].type
        integers = ir.VectorType(ir.IntType(bit_count), lanes.count)
        bits, shift = builder.bitcast(vector, integers), integers(mantissa_bits)
        origin = builder.bitcast(floats(0.5**0.5), integers)
        exponent = builder.ashr(builder.sub(bits, origin), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        add, multiply = (partial(method, flags=_FAST) for method in (builder.fadd, builder.fmul))
        s = builder.fdiv(add(mantissa, floats(-1)), add(mantissa, floats(1)), flags=_FAST)
        series, square = floats(0), multiply(s, s)
        for term in reversed(range(mantissa_bits // 5)):  # s² < 2⁻⁵
            series = add(multiply(series, square), floats(2 / (2 * term + 1)))
        octaves = multiply(builder.sitofp(exponent, floats), floats(math.log(2)))
        return add(multiply(series, s), octaves)

    return lanes(lanes), build


def _create_operator(instruction: str) -> Callable[..., Any]:
    """An operator between two vectors, or between a vector and a number."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            vectors = (
                _broadcast_value(context, builder, value, kind, lanes) for value, kind in operands
            )
            return getattr(builder, instruction)(*vectors, flags=_FAST)

        return lanes(left, right), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    return choose


for _operator, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    overload(_operator)(_create_operator(_instruction))
