"""`float`, and the float arithmetic that NumPy's scalars share with it."""

from __future__ import annotations

import math

from backedge.frontend.emitter import Emitter, NoRule
from backedge.frontend.rules import ints
from backedge.frontend.types import BOOL, FLOAT
from backedge.frontend.values import Val
from backedge.ir import ops
from backedge.ir.graph import Value
from backedge.ir.types import F64, I64

_ARITHMETIC = {"add": ops.FADD, "sub": ops.FSUB, "mul": ops.FMUL, "truediv": ops.FDIV}
_COMPARISONS = {"lt": ops.FLT, "le": ops.FLE, "eq": ops.FEQ, "ne": ops.FNE}


def is_real(val: Val) -> bool:
    return val.kind is FLOAT or ints.is_int(val)


def as_double(b: Emitter, val: Val, exactly: bool = False) -> Value:
    """What `float(val)` holds."""
    scalar = val.scalar
    if scalar is None or scalar.code == "c":
        raise NoRule
    if scalar.code == "f":
        return val.value if scalar.ty is F64 else b.emit(ops.FCONVERT, val.value, ty=F64)
    if scalar.code == "u" and scalar.ty is I64 and not exactly:
        return b.emit(ops.UTOF, val.value, ty=F64)
    return ints.to_float(b, ints.exact(b, val), exactly)


def is_finite(b: Emitter, x: Value) -> Value:
    return b.emit(ops.FLT, b.emit(ops.FABS, x), b.like(x, math.inf))


def to_int(b: Emitter, x: Value) -> Val:
    """The `int` equal to a whole float, or the part before its point."""
    b.guard(b.emit(ops.FLT, b.emit(ops.FABS, x), b.like(x, 2.0**63)), "rare")
    return ints.of(b.emit(ops.FTOI, x, ty=I64))


def compare_values(b: Emitter, name: str, x: Value, y: Value) -> Value:
    if name in ("gt", "ge"):
        name, x, y = "l" + name[1], y, x
    return b.emit(_COMPARISONS[name], x, y)


def compare(b: Emitter, name: str, x: Val, y: Val) -> Val:
    return Val(BOOL, [compare_values(b, name, as_double(b, x, True), as_double(b, y, True))])


def unary_value(b: Emitter, name: str, x: Value) -> Value:
    if name == "invert":
        raise NoRule
    return x if name == "pos" else b.emit(ops.FNEG if name == "neg" else ops.FABS, x)


def binary(b: Emitter, name: str, x: Val, y: Val) -> Val:
    if name not in (*_ARITHMETIC, "floordiv", "mod", "pow"):
        raise NoRule
    left, right = as_double(b, x), as_double(b, y)
    if name in ("truediv", "floordiv", "mod"):
        b.guard(b.emit(ops.FNE, right, b.like(right, 0)), "zero-division")
    result = arithmetic(b, name, left, right)
    if name == "pow":  # Every error, and a complex result, shows as an infinity or a NaN.
        b.guard(is_finite(b, result), "rare")
    return Val(FLOAT, [result])


def arithmetic(b: Emitter, name: str, x: Value, y: Value) -> Value:
    if name in _ARITHMETIC:
        return b.emit(_ARITHMETIC[name], x, y)
    if name == "pow":
        is_square = x.ty is F64 and y is b.like(y, 2)
        return b.emit(ops.FSQUARE, x) if is_square else b.emit(ops.LIBM, x, y, attr="pow")
    zero, one = b.like(x, 0), b.like(x, 1)
    remainder = b.emit(ops.LIBM, x, y, attr="fmod")
    nonzero = b.emit(ops.FNE, remainder, zero)
    opposed = b.emit(ops.XOR, b.emit(ops.FLT, y, zero), b.emit(ops.FLT, remainder, zero))
    if name == "mod":
        adjusted = b.pick(opposed, b.emit(ops.FADD, remainder, y), remainder)
        return b.pick(nonzero, adjusted, b.emit(ops.FCOPYSIGN, zero, y))
    quotient = b.emit(ops.FDIV, b.emit(ops.FSUB, x, remainder), y)
    quotient = b.pick(b.emit(ops.AND, nonzero, opposed), b.emit(ops.FSUB, quotient, one), quotient)
    floor = b.emit(ops.FFLOOR, quotient)
    too_low = b.emit(ops.FLT, b.like(x, 0.5), b.emit(ops.FSUB, quotient, floor))
    floor = b.pick(too_low, b.emit(ops.FADD, floor, one), floor)
    signed_zero = b.emit(ops.FCOPYSIGN, zero, b.emit(ops.FDIV, x, y))
    return b.pick(b.emit(ops.FNE, quotient, zero), floor, signed_zero)
