"""The integer domain: an interval, plus the bits that are known. The pairing is PyPy's.

Bits are those of Python's unbounded two's complement, so a mask may be negative. Everything here
is plain arithmetic on the bounds, which lets the tests run it on a solver's symbols.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from backedge.analysis.forms import NEVER_WRAP, OPERATIONS
from backedge.ir import ops
from backedge.ir.graph import Value
from backedge.ir.ops import Op
from backedge.ir.types import TYPES, Ty


class Range(NamedTuple):
    lo: int
    hi: int
    zeros: int = 0  # Bits known to be 0, besides those that the bounds imply.
    ones: int = 0

    def fits(self, ty: Ty) -> bool:
        return ty.min <= self.lo and self.hi <= ty.max

    def bits(self) -> tuple[int, int]:
        """All the known zeros and ones: every member has the prefix that the bounds share."""
        differ = self.lo ^ self.hi
        if differ < 0:
            return self.zeros, self.ones
        prefix = -1 << differ.bit_length()
        return self.zeros | (~self.lo & prefix), self.ones | (self.lo & prefix)

    def within(self, lo: int, hi: int) -> Range:
        """The members from `lo` to `hi`. There are none only in dead code, which learns nothing."""
        lo, hi = max(lo, self.lo), min(hi, self.hi)
        if lo > hi or (lo == self.lo and hi == self.hi):
            return self
        return Range(lo, hi, self.zeros, self.ones)

    def hull(self, other: Range) -> Range:
        lo, hi = min(self.lo, other.lo), max(self.hi, other.hi)
        return Range(lo, hi, self.zeros & other.zeros, self.ones & other.ones)


ANY = {ty: Range(ty.min, ty.max) for ty in TYPES.values() if ty.is_int}
FALSE, TRUE, EITHER = Range(0, 0), Range(1, 1), Range(0, 1)


def exactly(number: int) -> Range:
    return Range(number, number, ~number, number)


# Arithmetic without a width


def add(a: Range, b: Range) -> Range:
    lo, hi = a.lo + b.lo, a.hi + b.hi
    known = (a.zeros | a.ones) & (b.zeros | b.ones)
    if not known & 1:
        return Range(lo, hi)
    # A bit of the sum is known if the carry into it is the same for the fewest and the most ones.
    fewest, most = a.ones + b.ones, ~a.zeros + ~b.zeros
    known &= ~(fewest ^ most)
    return Range(lo, hi, ~fewest & known, fewest & known)


def subtract(a: Range, b: Range) -> Range:
    return invert(add(invert(a), b))


def invert(a: Range) -> Range:
    return Range(~a.hi, ~a.lo, a.ones, a.zeros)


def multiply(a: Range, b: Range) -> Range:
    corners = (a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi)
    low_a, low_b = a.zeros & ~(a.zeros + 1), b.zeros & ~(b.zeros + 1)  # The trailing zeros.
    return Range(min(corners), max(corners), (low_a + 1) * (low_b + 1) - 1)


def unbounded(value: Value, args: list[Range]) -> Range | None:
    """The range of what `forms.unwrapped` describes: the result before it is made to fit."""
    op = value.op
    operation = OPERATIONS.get(op)
    if operation is not None:
        return (add, subtract, multiply)[operation](*args)
    if op is ops.SEXT or op is ops.TRUNC:
        return args[0]
    if op is ops.SHL and _is_count(args[1], value.ty):
        least, most = 1 << args[1].lo, 1 << args[1].hi
        return multiply(args[0], Range(least, most, least - 1))
    return None


def fitted(value: Value, wide: Range) -> Range:
    """What is left of an unbounded result in the value's type."""
    ty = value.ty
    if wide.fits(ty):
        return wide
    if value.op in NEVER_WRAP and wide.lo <= ty.max and ty.min <= wide.hi:
        return wide.within(ty.min, ty.max)
    return Range(ty.min, ty.max, wide.zeros & ty.max, wide.ones & ty.max)


# The other ops


def _is_count(count: Range, ty: Ty) -> bool:
    return count.lo >= 0 and count.hi < ty.bits


def _from_bits(ty: Ty, zeros: int, ones: int) -> Range:
    if zeros < 0 or ones < 0:  # The sign is known.
        return Range(max(ones, ty.min), min(~zeros, ty.max), zeros, ones)
    return Range(ty.min, ty.max, zeros, ones)


def _and(v: Value, a: Range, b: Range) -> Range:
    (a_zeros, a_ones), (b_zeros, b_ones) = a.bits(), b.bits()
    found = _from_bits(v.ty, a_zeros | b_zeros, a_ones & b_ones)
    for mask in (a, b):
        if mask.lo >= 0:
            found = found.within(0, mask.hi)
    return found


def _or(v: Value, a: Range, b: Range) -> Range:
    (a_zeros, a_ones), (b_zeros, b_ones) = a.bits(), b.bits()
    return _from_bits(v.ty, a_zeros & b_zeros, a_ones | b_ones)


def _xor(v: Value, a: Range, b: Range) -> Range:
    (a_zeros, a_ones), (b_zeros, b_ones) = a.bits(), b.bits()
    same, differ = (a_zeros & b_zeros) | (a_ones & b_ones), (a_zeros & b_ones) | (a_ones & b_zeros)
    return _from_bits(v.ty, same, differ)


def _sar(v: Value, a: Range, count: Range) -> Range:
    if not _is_count(count, v.ty):
        count = Range(0, v.ty.bits - 1)
    lo = min(a.lo >> count.lo, a.lo >> count.hi)
    return Range(lo, max(a.hi >> count.lo, a.hi >> count.hi))


def _shr(v: Value, a: Range, count: Range) -> Range:
    if a.lo >= 0:
        return _sar(v, a, count)
    if count.lo > 0 and _is_count(count, v.ty):
        return Range(0, v.ty.unsigned(-1) >> count.lo)
    return ANY[v.ty]


def _floordiv(v: Value, a: Range, b: Range) -> Range:
    if b.lo < 0 or b.hi == 0:
        size = max(-a.lo, a.hi)
        return ANY[v.ty].within(-size, size) if a.lo > v.ty.min else ANY[v.ty]
    least = max(b.lo, 1)
    return Range(min(a.lo // least, a.lo // b.hi), max(a.hi // least, a.hi // b.hi))


def _floormod(v: Value, a: Range, b: Range) -> Range:
    found = Range(min(b.lo + 1, 0), max(b.hi - 1, 0))
    return found.within(0, a.hi) if a.lo >= 0 and b.lo >= 0 else found


def _udiv(v: Value, a: Range, b: Range) -> Range:
    if a.lo >= 0:
        return _floordiv(v, a, b) if b.lo >= 0 else Range(0, a.hi)
    return Range(0, v.ty.unsigned(-1) // b.lo) if b.lo > 1 else ANY[v.ty]


def _umod(v: Value, a: Range, b: Range) -> Range:
    found = Range(0, max(b.hi - 1, 0)) if b.lo >= 0 else ANY[v.ty]
    return found.within(0, a.hi) if a.lo >= 0 else found


def _zext(v: Value, a: Range) -> Range:
    return a if a.lo >= 0 else Range(0, v.args[0].ty.unsigned(-1))


def compare(op: Op, a: Range, b: Range) -> Range:
    if op is ops.EQ or op is ops.NE:
        if a.hi < b.lo or b.hi < a.lo or (a.zeros & b.ones) | (a.ones & b.zeros):
            return TRUE if op is ops.NE else FALSE
        if a.lo == a.hi and b.lo == b.hi:
            return TRUE if op is ops.EQ else FALSE
        return EITHER
    if (op is ops.ULT or op is ops.ULE) and (a.lo < 0 or b.lo < 0):
        return EITHER
    gap = int(op is ops.LT or op is ops.ULT)
    return TRUE if a.hi + gap <= b.lo else FALSE if a.lo + gap > b.hi else EITHER


def assuming(op: Op, a: Range, b: Range) -> tuple[Range, Range]:
    """The operands of a comparison that is known to be true."""
    if op is ops.EQ:
        return a.within(b.lo, b.hi), b.within(a.lo, a.hi)
    if op is ops.NE:
        return _without(a, b), _without(b, a)
    if op is ops.ULT or op is ops.ULE:
        if b.lo < 0:
            return a, b
        a = a.within(0, a.hi)
    gap = int(op is ops.LT or op is ops.ULT)
    return a.within(a.lo, b.hi - gap), b.within(a.lo + gap, b.hi)


def _without(a: Range, b: Range) -> Range:
    if b.lo != b.hi:
        return a
    return a.within(a.lo + 1 if a.lo == b.lo else a.lo, a.hi - 1 if a.hi == b.lo else a.hi)


def _comparing(v: Value, a: Range, b: Range) -> Range:
    return compare(v.op, a, b)


# Each rule takes the value and its operands' ranges.
RULES: dict[Op, Callable[..., Range]] = {
    ops.AND: _and,
    ops.OR: _or,
    ops.XOR: _xor,
    ops.SAR: _sar,
    ops.SHR: _shr,
    ops.FLOORDIV: _floordiv,
    ops.FLOORMOD: _floormod,
    ops.UDIV: _udiv,
    ops.UMOD: _umod,
    ops.ZEXT: _zext,
    ops.MIN: lambda v, a, b: Range(min(a.lo, b.lo), min(a.hi, b.hi)),
    ops.MAX: lambda v, a, b: Range(max(a.lo, b.lo), max(a.hi, b.hi)),
    ops.CHECK_INDEX: lambda v, index, length: Range(0, max(length.hi - 1, 0)),
    **dict.fromkeys((ops.EQ, ops.NE, ops.LT, ops.LE, ops.ULT, ops.ULE), _comparing),
}
