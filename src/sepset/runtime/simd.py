"""Vectors of float64 for kernels, as wide as the processor's registers.

LLVM vectorises a plain loop only when it is long and its strides are known. The loops over a table's
axes are neither, so kernels say what goes in each lane. These are Numba intrinsics: they emit LLVM's
portable vector instructions, and check their bounds when Numba does.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from sepset.runtime import plain
from sepset.runtime.jit import DISABLED, instruction
from sepset.runtime.numba_internals import cpu_features
from sepset.runtime.semiring import MaxSum

_FEATURES = cpu_features()
LANES = plain.LANES if DISABLED else 8 if "+avx512f" in _FEATURES else 4 if "+avx2" in _FEATURES else 2

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDICES = ir.VectorType(_I64, LANES)
_LAYOUTS = {"Vector": _DOUBLES, "Pattern": _INDICES}


class _Lanes(types.Type):  # type: ignore[misc]
    """A Numba type held in one vector register."""


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _LAYOUTS[kind.name])


_VECTOR, _PATTERN = _Lanes("Vector"), _Lanes("Pattern")


def _call(builder: Any, name: str, result: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, fastmath=flags)


def _splat(builder: Any, value: Any, kind: Any) -> Any:
    one = builder.insert_element(ir.Constant(kind, None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(_I32, LANES), None))


def _mask(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INDICES(list(range(LANES))), _splat(builder, count, _INDICES))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, at, view.nitems)
        cgutils.do_boundscheck(context, builder, builder.add(at, count), builder.add(view.nitems, _I64(1)))
    return builder.gep(view.data, [at], inbounds=True)


def _add(builder: Any, a: Any, b: Any, semiring: Any) -> Any:
    if isinstance(semiring, types.NoneType):
        return builder.fadd(a, b, flags=("contract",))
    first = builder.fcmp_ordered(">", a, b)
    high, low = builder.select(first, a, b), builder.select(first, b, a)
    if semiring.instance_class is MaxSum:
        return high
    gap = builder.fsub(low, high)
    # Below e^-40 a term is lost in rounding. The gap between two -inf is NaN, which compares as false.
    matters = builder.fcmp_ordered(">", gap, a.type(-40.0))
    return builder.select(matters, builder.fadd(high, _softplus(builder, gap)), high)


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for c in reversed(coefficients[:-1]):
        total = builder.fadd(builder.fmul(total, x, flags=("contract",)), x.type(c), flags=("contract",))
    return total


def _exp(builder: Any, x: Any) -> Any:
    """Emits e^x for x from -708 to 709. The C library's exp and log take one lane at a time."""
    real, whole = x.type, _INDICES if x.type == _DOUBLES else _I64
    # e^x = 2^n e^r. Adding 1.5 * 2^52 rounds x / ln 2 to n, and leaves n in the lowest bits.
    shifted = _series(builder, x, [1.5 * 2**52, 1 / math.log(2)])
    n = builder.fsub(shifted, real(1.5 * 2**52))
    for part in (0.6931471803691238, 1.9082149292705877e-10):  # Of ln 2; the first times n is exact.
        x = builder.fsub(x, builder.fmul(n, real(part), flags=("contract",)), flags=("contract",))
    bits = builder.bitcast(_series(builder, x, [1 / math.factorial(k) for k in range(14)]), whole)
    return builder.bitcast(builder.add(bits, builder.shl(builder.bitcast(shifted, whole), whole(52))), real)


def _softplus(builder: Any, x: Any) -> Any:
    """log(1 + e^x) for x in (-40, 0], to 1e-16."""
    # log(1 + p) = 2 atanh(s), where s = p / (2 + p) is at most a third.
    power = _exp(builder, x)
    s = builder.fdiv(power, builder.fadd(power, x.type(2.0)))
    return builder.fmul(s, _series(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(16)]))


@instruction
def splat(_: Any, value: Any) -> Any:
    """The value in every lane."""
    return _VECTOR(types.float64), lambda context, builder, signature, args: _splat(builder, args[0], _DOUBLES)


@instruction
def load(_: Any, values: Any, at: Any) -> Any:
    """`values[at:at + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, values, args[0], args[1], _I64(LANES))
        return builder.load(builder.bitcast(address, _DOUBLES.as_pointer()), align=8)

    return _VECTOR(values, types.int64), emit


@instruction
def store(_: Any, values: Any, at: Any, count: Any, vector: Any) -> Any:
    """`values[at:at + count] = vector[:count]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, values, *args[:3]), _DOUBLES.as_pointer())
        name = f"llvm.masked.store.v{LANES}f64.p0"
        _call(builder, name, ir.VoidType(), args[3], address, _I32(8), _mask(builder, args[2]))

    return types.void(values, types.int64, types.int64, _VECTOR), emit


@instruction
def load_pattern(_: Any, code: Any, at: Any) -> Any:
    """For `shuffle`: the lanes named by the uint32 entries `code[at:at + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, code, args[0], args[1], _I64(LANES))
        narrow = builder.load(builder.bitcast(address, ir.VectorType(_I32, LANES).as_pointer()), align=4)
        return builder.zext(narrow, _INDICES)

    return _PATTERN(code, types.int64), emit


@instruction
def shuffle(_: Any, vector: Any, pattern: Any) -> Any:
    """`vector[pattern]`. LLVM has no portable instruction for a pattern that is known only at run time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, lanes = args
        if LANES == 8:
            return _call(builder, "llvm.x86.avx512.permvar.df.512", _DOUBLES, source, lanes)
        if LANES == 4:  # AVX2 moves 32-bit halves: lane i is the halves 2i and 2i + 1.
            halves = builder.add(builder.mul(lanes, _INDICES(2 | 2 << 32)), _INDICES(1 << 32))
            floats, words = ir.VectorType(ir.FloatType(), 8), ir.VectorType(_I32, 8)
            arguments = builder.bitcast(source, floats), builder.bitcast(halves, words)
            return builder.bitcast(_call(builder, "llvm.x86.avx2.permps", floats, *arguments), _DOUBLES)
        first, second = (_splat(builder, builder.extract_element(source, _I32(i)), _DOUBLES) for i in (0, 1))
        return builder.select(builder.icmp_signed("==", lanes, _INDICES(0)), first, second)

    return _VECTOR(_VECTOR, _PATTERN), emit


@instruction
def blend(_: Any, count: Any, first: Any, rest: Any) -> Any:
    """`first` in the first `count` lanes, and `rest` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_mask(builder, args[0]), args[1], args[2])

    return _VECTOR(types.int64, _VECTOR, _VECTOR), emit


@instruction
def add(_: Any, a: Any, b: Any, semiring: Any) -> Any:
    """`a + b`, for numbers or vectors."""
    return a(a, a, semiring), lambda context, builder, signature, args: _add(builder, args[0], args[1], semiring)


@instruction
def multiply_add(_: Any, total: Any, x: Any, y: Any, semiring: Any) -> Any:
    """`total + x * y`, for numbers or vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        multiply = builder.fmul if isinstance(semiring, types.NoneType) else builder.fadd
        return _add(builder, args[0], multiply(args[1], args[2], flags=("contract",)), semiring)

    return x(x, x, x, semiring), emit


@instruction
def add_lanes(_: Any, vector: Any, semiring: Any) -> Any:
    """The sum of all lanes, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for bit in (4, 2, 1):
            if bit < LANES:
                partners = ir.VectorType(_I32, LANES)([lane ^ bit for lane in range(LANES)])
                total = _add(builder, total, builder.shuffle_vector(total, total, partners), semiring)
        return total

    return _VECTOR(_VECTOR, semiring), emit


@instruction
def exp(_: Any, x: Any) -> Any:
    """e^x for a number or a vector, up to 709. Below -708, where results would lose digits, it is 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        normal = builder.fcmp_ordered(">", args[0], args[0].type(-708.0))
        return builder.select(normal, _exp(builder, args[0]), args[0].type(0.0))

    return x(x), emit


@instruction
def first_lane(_: Any, vector: Any) -> Any:
    return types.float64(_VECTOR), lambda context, builder, signature, args: builder.extract_element(args[0], _I32(0))


@instruction
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a > b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, _VECTOR), emit


def _arithmetic(symbol: Any, name: str) -> None:
    @instruction
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, args: getattr(builder, name)(*args, flags=("contract",))

    @overload(symbol, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
    def for_vectors(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if a == b == _VECTOR else None


for _symbol, _name in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _arithmetic(_symbol, _name)
