"""The machine code of each `instruction`, under its name. It must round exactly as the instruction's Python does.

These emit LLVM's portable vector instructions, and check their bounds when Numba does. None lets LLVM fuse or
reorder arithmetic as it sees fit.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sepset.runtime.compiler.numba_internals import cpu_features, stack_array
from sepset.runtime.processor import FUSES, LANES
from sepset.runtime.semiring import MaxSum
from sepset.runtime.series import LEAST_EXPONENT, NEGLIGIBLE, softplus
from sepset.runtime.series import exp as series_exp

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDICES = ir.VectorType(_I64, LANES)
_LAYOUTS = {"Vector": _DOUBLES, "Pattern": _INDICES}
_OPERATORS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
_MADV_HUGEPAGE = 14

signed, unsigned = np.int64, np.uint64


class _Lanes(types.Type):  # type: ignore[misc]
    """A Numba type held in one vector register."""


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _LAYOUTS[kind.name])


_VECTOR, _PATTERN = _Lanes("Vector"), _Lanes("Pattern")
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


class _Number:
    """A float or a vector for the functions of `series`. Arithmetic on it emits instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _with(self, emit: Callable[[Any, Any], Any], other: _Number | float) -> _Number:
        value = other.value if isinstance(other, _Number) else self.value.type(other)
        return _Number(self.builder, emit(self.value, value))

    def __add__(self, other: _Number | float) -> _Number:
        return self._with(self.builder.fadd, other)

    def __sub__(self, other: _Number | float) -> _Number:
        return self._with(self.builder.fsub, other)

    def __mul__(self, other: _Number | float) -> _Number:
        return self._with(self.builder.fmul, other)

    def __truediv__(self, other: _Number | float) -> _Number:
        return self._with(self.builder.fdiv, other)

    def scaled(self, rounded: _Number) -> _Number:
        """Adds the lowest bits of `rounded` to this number's exponent."""
        builder, whole = self.builder, _INDICES if self.value.type == _DOUBLES else _I64
        exponent = builder.shl(builder.bitcast(rounded.value, whole), whole(52))
        bits = builder.add(builder.bitcast(self.value, whole), exponent)
        return _Number(builder, builder.bitcast(bits, self.value.type))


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
        return builder.fadd(a, b)
    first = builder.fcmp_ordered(">", a, b)
    high, low = builder.select(first, a, b), builder.select(first, b, a)
    if semiring.instance_class is MaxSum:
        return high
    gap = builder.fsub(low, high)
    # The gap between two -inf is NaN, which compares as false.
    matters = builder.fcmp_ordered(">", gap, a.type(NEGLIGIBLE))
    return builder.select(matters, builder.fadd(high, softplus(_Number(builder, gap), _Number.scaled).value), high)


def _multiply_add(builder: Any, total: Any, x: Any, y: Any, semiring: Any) -> Any:
    multiply = builder.fmul if isinstance(semiring, types.NoneType) else builder.fadd
    return _add(builder, total, multiply(x, y), semiring)


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    return _VECTOR(types.float64), lambda context, builder, signature, args: _splat(builder, args[0], _DOUBLES)


@_intrinsic
def load(_: Any, values: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, values, args[0], args[1], _I64(LANES))
        return builder.load(builder.bitcast(address, _DOUBLES.as_pointer()), align=8)

    return _VECTOR(values, types.int64), emit


@_intrinsic
def store(_: Any, values: Any, at: Any, count: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, values, *args[:3]), _DOUBLES.as_pointer())
        name = f"llvm.masked.store.v{LANES}f64.p0"
        _call(builder, name, ir.VoidType(), args[3], address, _I32(8), _mask(builder, args[2]))

    return types.void(values, types.int64, types.int64, _VECTOR), emit


@_intrinsic
def load_pattern(_: Any, code: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, code, args[0], args[1], _I64(LANES))
        narrow = builder.load(builder.bitcast(address, ir.VectorType(_I32, LANES).as_pointer()), align=4)
        return builder.zext(narrow, _INDICES)

    return _PATTERN(code, types.int64), emit


@_intrinsic
def shuffle(_: Any, vector: Any, pattern: Any) -> Any:
    """LLVM has no portable instruction for a pattern that is known only at run time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, lanes = args
        if LANES == 8 and "+avx512f" in cpu_features():
            return _call(builder, "llvm.x86.avx512.permvar.df.512", _DOUBLES, source, lanes)
        if LANES == 4 and "+avx2" in cpu_features():  # It moves 32-bit halves: lane i is the halves 2i and 2i + 1.
            halves = builder.add(builder.mul(lanes, _INDICES(2 | 2 << 32)), _INDICES(1 << 32))
            floats, words = ir.VectorType(ir.FloatType(), 8), ir.VectorType(_I32, 8)
            arguments = builder.bitcast(source, floats), builder.bitcast(halves, words)
            return builder.bitcast(_call(builder, "llvm.x86.avx2.permps", floats, *arguments), _DOUBLES)
        chosen, *others = (_splat(builder, builder.extract_element(source, _I32(i)), _DOUBLES) for i in range(LANES))
        for lane, other in enumerate(others, 1):
            chosen = builder.select(builder.icmp_signed("==", lanes, _INDICES(lane)), other, chosen)
        return chosen

    return _VECTOR(_VECTOR, _PATTERN), emit


@_intrinsic
def blend(_: Any, count: Any, first: Any, rest: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_mask(builder, args[0]), args[1], args[2])

    return _VECTOR(types.int64, _VECTOR, _VECTOR), emit


@_intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return types.float64(_VECTOR), lambda context, builder, signature, args: builder.extract_element(args[0], _I32(0))


@_intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, _VECTOR), emit


@_intrinsic
def add(_: Any, a: Any, b: Any, semiring: Any) -> Any:
    return a(a, a, semiring), lambda context, builder, signature, args: _add(builder, args[0], args[1], semiring)


@_intrinsic
def multiply_add(_: Any, total: Any, x: Any, y: Any, semiring: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _multiply_add(builder, args[0], args[1], args[2], semiring)

    return x(x, x, x, semiring), emit


@_intrinsic
def fused_multiply_add(_: Any, total: Any, x: Any, y: Any, semiring: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if FUSES and isinstance(semiring, types.NoneType):
            return _call(builder, f"llvm.fma.v{LANES}f64", _DOUBLES, args[1], args[2], args[0])
        return _multiply_add(builder, args[0], args[1], args[2], semiring)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, semiring), emit


@_intrinsic
def add_lanes(_: Any, vector: Any, semiring: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for bit in (4, 2, 1):
            if bit < LANES:
                partners = ir.VectorType(_I32, LANES)([lane ^ bit for lane in range(LANES)])
                total = _add(builder, total, builder.shuffle_vector(total, total, partners), semiring)
        return total

    return _VECTOR(_VECTOR, semiring), emit


@_intrinsic
def exp(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        normal = builder.fcmp_ordered(">", args[0], args[0].type(LEAST_EXPONENT))
        return builder.select(normal, series_exp(_Number(builder, args[0]), _Number.scaled).value, args[0].type(0.0))

    return x(x), emit


@_intrinsic
def exp2(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.exp2.f64", args[0].type, args[0])

    return types.float64(types.float64), emit


def _give_vectors(symbol: Any, name: str) -> None:
    @_intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, args: getattr(builder, name)(*args)

    @overload(symbol, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
    def for_vectors(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if a == b == _VECTOR else None


for _symbol, _name in _OPERATORS.items():
    _give_vectors(_symbol, _name)


def _entry(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@_intrinsic
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_entry(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), emit


def _atomic(operation: str) -> Any:
    @_intrinsic
    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _entry(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), emit

    return update


atomic_add, atomic_swap = _atomic("add"), _atomic("xchg")


@_intrinsic
def ask_for_huge_pages(_: Any, address: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if sys.platform == "linux":
            _call(builder, "madvise", _I32, args[0], args[1], _I32(_MADV_HUGEPAGE))

    return types.void(types.intp, types.intp), emit


@_intrinsic
def vector_of(_: Any, spare: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        on_stack = None if isinstance(width, types.NoneType) else stack_array(context, builder, spare, len(width))
        return args[0] if on_stack is None else on_stack

    return spare(spare, width), emit
