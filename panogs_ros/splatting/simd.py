"""SIMD vectors for numba kernels, so that a kernel can be written like scalar code and suit any processor.

A vector holds WIDTH float32 values, called its lanes. Vectors and numbers mix in + - * /, `min` and `max`. These
functions work only inside kernels. They are needed because a splat is a few pixels wide, which is too short a loop for
LLVM to vectorise well by itself.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16 if "+avx512f" in get_host_cpu_features() else 8
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_WIDTH = ir.IntType(64)(WIDTH)
_FAST = ("fast",)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, columns: Any = _WIDTH) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [builder.mul(row, columns or builder.extract_value(array.shape, 1))])


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Returns a vector with the same number in every lane."""
    return _LANES(number), lambda context, builder, _, arguments: _vector(context, builder, arguments[0], number)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Returns a row of a contiguous float32 [rows, WIDTH] array as a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _LANES(array, row), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Writes a vector into a row of a contiguous float32 [rows, WIDTH] array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, row, lanes), emit


def _column(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Each lane, and the address of its element."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first, column = (context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2))
    rows, columns = (builder.extract_value(array.shape, axis) for axis in (0, 1))
    last = builder.sub(rows, first.type(1))
    for lane in range(WIDTH):
        row = builder.add(first, first.type(lane))
        row = builder.select(builder.icmp_signed("<", row, last), row, last)
        yield _INDEX(lane), builder.gep(builder.gep(array.data, [builder.mul(row, columns)]), [column])


@intrinsic
def gather(_: Any, array: Any, first: Any, column: Any) -> Any:
    """Returns WIDTH rows of one column of a contiguous float32 2D array. Past its end, the last row is repeated."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _VECTOR(None)
        for lane, address in _column(context, builder, signature, arguments):
            lanes = builder.insert_element(lanes, builder.load(address), lane)
        return lanes

    return _LANES(array, first, column), emit


@intrinsic
def scatter(_: Any, array: Any, first: Any, column: Any, lanes: Any) -> Any:
    """Writes a vector where `gather` would read it. The array may also be of integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, kind = arguments[3], context.get_value_type(array.dtype)
        values = values if kind == _FLOAT else builder.fptosi(values, ir.VectorType(kind, WIDTH))
        for lane, address in _column(context, builder, signature, arguments):
            builder.store(builder.extract_element(values, lane), address)

    return types.void(array, first, column, lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Starts to bring a row of any contiguous 2D array into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments, None), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(_INDEX, (0, 3, 1))])

    return types.void(array, row), emit


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    """Returns the sum of a vector's lanes."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        add = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(add, [_FLOAT(0), arguments[0]], fastmath=_FAST)

    return types.float32(lanes), emit


@intrinsic
def any_positive(_: Any, lanes: Any) -> Any:
    """Whether any lane is positive."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", arguments[0], _VECTOR(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), emit


@intrinsic
def where_less(_: Any, value: Any, a: Any, b: Any) -> Any:
    """Returns the value in the lanes where a < b, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, a, b = (_vector(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered("<", a, b), value, _VECTOR(None))

    return _LANES(value, a, b), emit


def _elementwise(name: str) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), arguments)

    return intrinsic(lambda _, lanes: (_LANES(lanes), emit))


sqrt, floor, ceil = map(_elementwise, ("sqrt", "floor", "ceil"))


def _define(function: Callable, instruction: Callable) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return instruction(builder, *map(lambda *pair: _vector(context, builder, *pair), arguments, (a, b)))

        return _LANES(a, b), emit

    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


for _function in (operator.add, operator.iadd):
    _define(_function, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
overload(operator.neg)(lambda a: (lambda a: a * -1) if a == _LANES else None)
