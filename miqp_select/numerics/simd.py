"""Vectors of eight floats for kernels.

Rows here are short, and the compiler's own vectoriser spends most of such a loop in its scalar
remainder. Every row is therefore padded to whole vectors, and loops step a vector at a time.
Padding holds arbitrary values, which no result may depend on. LLVM maps a vector to whatever
registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from miqp_select.arrays import Floats

LANES = 8
# Whether the registers hold 32 vectors, or only 8. It affects only speed.
WIDE = bool(binding.get_host_cpu_features().get("avx512f"))
_IR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="miqp_select.Vector")


_VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR))


def padded(length: int) -> int:
    """Room for `length` floats: an odd number of vectors, so rows spread over the cache."""
    return (-(-length // LANES) | 1) * LANES


def zeros(*shape: int) -> Floats:
    """An array whose rows are padded and start on cache lines."""
    shape = (*shape[:-1], padded(shape[-1]))
    count = math.prod(shape)
    memory = np.zeros(count + LANES)
    first = -memory.__array_interface__["data"][0] // 8 % LANES
    return memory[first : first + count].reshape(shape)


def stacked(*blocks: Floats) -> Floats:
    """The blocks' rows, padded."""
    rows, top = zeros(sum(map(len, blocks)), blocks[0].shape[1]), 0
    for block in blocks:
        rows[top : top + len(block), : block.shape[1]] = block
        top += len(block)
    return rows


def keep_loops_rolled(builder: Any) -> None:
    """Unrolling loops this short slows them, and multiplies the time to compile."""
    builder.function.attributes.add("optsize")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    keep_loops_rolled(builder)
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    index = [
        context.cast(builder, value, part, types.intp)
        for value, part in zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    ]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(LANES - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, _IR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _IR:
        return value
    first = builder.insert_element(_IR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _typed(function: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(function)


@_typed
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index]; `index` is a tuple."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_IR)

    return _VECTOR(array, index), build


@_typed
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, index, vector), build


@_typed
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index], without the cost of allowing for negative indices."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep_loops_rolled(builder)
        kind = signature.args[0]
        array = context.make_array(kind)(context, builder, values[0])
        index, check = cgutils.unpack_tuple(builder, values[1]), context.enable_boundscheck
        return builder.load(
            cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=check)
        )

    return array.dtype(array, types.UniTuple(types.intp, array.ndim)), build


@_typed
def spread(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _VECTOR(types.float64), lambda context, builder, _, values: _spread(builder, values[0])


@_typed
def first_lanes(_: Any, vector: Any, count: Any) -> Any:
    """The vector with zeros from lane `count` on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _spread(builder, builder.sitofp(values[1], ir.DoubleType()))
        keep = builder.fcmp_ordered("<", _IR([float(lane) for lane in range(LANES)]), limit)
        return builder.select(keep, values[0], _IR(None))

    return _VECTOR(vector, types.intp), build


@_typed
def lesser(_: Any, new: Any, old: Any) -> Any:
    """The lane-wise minimum. It keeps `old` where `new` is NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return _VECTOR(new, old), build


@_typed
def greater(_: Any, new: Any, old: Any) -> Any:
    """The lane-wise maximum. It keeps `old`, which may be a float, where `new` is NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = values[0], _spread(builder, values[1])
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return _VECTOR(new, old), build


@_typed
def where_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane. Either choice may be a float."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = builder.fcmp_ordered(">", values[0], _IR(None))
        return builder.select(positive, *(_spread(builder, value) for value in values[1:]))

    return _VECTOR(test, chosen, otherwise), build


@_typed
def root(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_IR, [_IR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _VECTOR(vector), build


@_typed
def as_exponent(_: Any, vector: Any) -> Any:
    """The floats whose exponent fields are these floats' lowest bits."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), LANES)
        return builder.bitcast(builder.shl(builder.bitcast(values[0], bits), bits(52)), _IR)

    return _VECTOR(vector), build


@_typed
def all_positive(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(LANES)
        lanes = builder.bitcast(builder.fcmp_ordered(">", values[0], _IR(None)), bits)
        return builder.icmp_unsigned("==", lanes, bits(-1))

    return types.boolean(vector), build


@_typed
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], _INDEX(lane)) for lane in range(LANES)]
        while len(parts) > 1:
            parts = [*parts[2:], builder.fadd(parts[0], parts[1])]
        return parts[0]

    return types.float64(vector), build


@_typed
def greatest(_: Any, vector: Any) -> Any:
    """The greatest lane, if none is NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best = values[0]
        for apart in (4, 2, 1):
            lanes = ir.VectorType(_INDEX, LANES)([lane ^ apart for lane in range(LANES)])
            other = builder.shuffle_vector(best, best, lanes)
            best = builder.select(builder.fcmp_ordered(">", other, best), other, best)
        return builder.extract_element(best, _INDEX(0))

    return types.float64(vector), build


@_typed
def totals(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The four vectors' sums in the first four lanes, and then zeros."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fold(left: Any, right: Any) -> Any:
            picks = (ir.VectorType(_INDEX, LANES)(list(range(i, 2 * LANES, 2))) for i in (0, 1))
            return builder.fadd(*(builder.shuffle_vector(left, right, own) for own in picks))

        return fold(fold(fold(*values[:2]), fold(*values[2:])), _IR(None))

    return _VECTOR(first, second, third, fourth), build


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    """Arithmetic between two vectors, or between a vector and a float."""

    def result(left: Any, right: Any) -> Any:
        return _VECTOR if _VECTOR in (left, right) else None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_spread(builder, value) for value in values]
        return getattr(builder, instruction)(*operands, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda context: result)
        for kinds in (_Vector, _Vector), (_Vector, types.Float), (types.Float, _Vector):
            lower_builtin(operation, *kinds)(build)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
