"""`complex`. Division, powers and `abs` are left to CPython's own C functions."""

from __future__ import annotations

import math

from backedge.frontend.emitter import Emitter, NoRule
from backedge.frontend.rules import floats
from backedge.frontend.types import BOOL, COMPLEX, FLOAT
from backedge.frontend.values import Val
from backedge.ir import ops
from backedge.ir.graph import Value
from backedge.ir.types import F64

# From 3.14 a real operand is no longer given a zero imaginary part, and a product that comes out
# as two NaNs is done again with care. A C compiler may also have fused the product's operations.
_INFINITY, _ALMOST_ONE = complex(math.inf, 1), complex(1 + 2**-30, 1 + 2**-30)
_KEEPS_REALS_REAL = (_INFINITY * 1.0).imag == 1.0
_FUSES = (_ALMOST_ONE * _ALMOST_ONE).real != 0.0


def parts(b: Emitter, val: Val) -> tuple[Value, Value]:
    if val.kind is COMPLEX:
        return val.parts[0], val.parts[1]
    if not floats.is_real(val):
        raise NoRule
    return floats.as_double(b, val), b.fn.const(F64, 0.0)


def binary(b: Emitter, name: str, x: Val, y: Val) -> Val:
    if name not in ("add", "sub", "mul") or (name == "mul" and _FUSES):
        raise NoRule
    (p, q), (r, s) = parts(b, x), parts(b, y)
    mixed = _KEEPS_REALS_REAL and x.kind is not y.kind
    if name != "mul":
        imaginary = floats.arithmetic(b, name, q, s)
        if mixed:
            imaginary = q if x.kind is COMPLEX else s if name == "add" else b.emit(ops.FNEG, s)
        return Val(COMPLEX, [floats.arithmetic(b, name, p, r), imaginary])
    if mixed:
        imaginary = b.emit(ops.FMUL, q, r) if x.kind is COMPLEX else b.emit(ops.FMUL, p, s)
        return Val(COMPLEX, [b.emit(ops.FMUL, p, r), imaginary])
    real = b.emit(ops.FSUB, b.emit(ops.FMUL, p, r), b.emit(ops.FMUL, q, s))
    imaginary = b.emit(ops.FADD, b.emit(ops.FMUL, p, s), b.emit(ops.FMUL, q, r))
    if _KEEPS_REALS_REAL:
        b.guard(b.emit(ops.FEQ, real, real), "rare")
    return Val(COMPLEX, [real, imaginary])


def unary(b: Emitter, name: str, x: Val) -> Val:
    if name not in ("neg", "pos"):
        raise NoRule
    return Val(COMPLEX, [floats.unary_value(b, name, part) for part in x.parts])


def compare(b: Emitter, name: str, x: Val, y: Val) -> Val:
    if name not in ("eq", "ne") or not all(val.kind in (COMPLEX, FLOAT) for val in (x, y)):
        raise NoRule
    tests = [
        floats.compare_values(b, name, *pair) for pair in zip(parts(b, x), parts(b, y), strict=True)
    ]
    return Val(BOOL, [b.emit(ops.AND if name == "eq" else ops.OR, *tests)])
