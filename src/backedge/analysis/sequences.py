"""The classes of induction variable: what a value is on trip `n`, counted from 0.

The classes are those of ART's induction analysis, after Gerlek, Stoltz and Wolfe. Every form in a
sequence is invariant in its loop.
"""

from __future__ import annotations

from typing import NamedTuple

from backedge.analysis.forms import ZERO, Form
from backedge.ir import ops
from backedge.ir.ops import Op
from backedge.ir.types import Ty

_MAX_POWER_BITS = 256  # A constant power beyond this fits no machine type, so is never computed.


class Polynomial(NamedTuple):
    """`start + step*n + growth*n*(n-1)/2`: invariant, linear or quadratic."""

    start: Form
    step: Form = ZERO
    growth: Form = ZERO

    @property
    def degree(self) -> int:
        return 2 if self.growth != ZERO else int(self.step != ZERO)


class Narrow(NamedTuple):
    """`start + step*n`, wrapped to a width. It is not monotonic, and nothing derives from it."""

    start: Form
    step: Form
    ty: Ty


class Geometric(NamedTuple):
    """`op(start, base**n) + offset`, where `op` multiplies or divides."""

    start: Form
    op: Op
    base: Form
    offset: Form = ZERO


class WrapAround(NamedTuple):
    """`first`, and then `rest` one trip late."""

    first: Form
    rest: Sequence


class Periodic(NamedTuple):
    """`items[n % len(items)]`."""

    items: tuple[Form, ...]


Sequence = Polynomial | Narrow | Geometric | WrapAround | Periodic


def kind(sequence: Sequence) -> str:
    match sequence:
        case Polynomial():
            return ("invariant", "linear", "polynomial")[sequence.degree]
        case Narrow():
            return f"{sequence.ty} linear"
        case WrapAround():
            return "wrap-around"
    return type(sequence).__name__.lower()


def transformed(sequence: Sequence, factor: Form, offset: Form) -> Sequence | None:
    """`sequence * factor + offset`."""
    if factor.number == 1 and offset == ZERO:
        return sequence
    match sequence:
        case Polynomial(start, step, growth):
            return Polynomial(start * factor + offset, step * factor, growth * factor)
        # A factor cannot move inside a division that rounds.
        case Geometric(start, op, base, old) if op is ops.MUL or factor.number == 1:
            return Geometric(start * factor, op, base, old * factor + offset)
        case WrapAround(first, rest):
            later = transformed(rest, factor, offset)
            return later and WrapAround(first * factor + offset, later)
        case Periodic(items):
            return Periodic(tuple(item * factor + offset for item in items))
    return None


def added(a: Sequence, b: Sequence) -> Polynomial | None:
    if isinstance(a, Polynomial) and isinstance(b, Polynomial):
        return Polynomial(a.start + b.start, a.step + b.step, a.growth + b.growth)
    return None


def on_trip(sequence: Sequence, n: int) -> Form | None:
    """The value on a known trip, if that is a form. A narrow one is not yet wrapped."""
    match sequence:
        case Polynomial(start, step, growth):
            return start + step * n + growth * (n * (n - 1) // 2)
        case Narrow(start, step, _):
            return start + step * n
        case WrapAround(first, rest):
            return on_trip(rest, n - 1) if n else first
        case Periodic(items):
            return items[n % len(items)]
    power = constant_power(sequence, n)
    if power is None:
        return None
    if sequence.op is ops.MUL:
        return sequence.start * power + sequence.offset
    first_number = sequence.start.number
    if first_number is None or (first_number < 0 and sequence.op is ops.UDIV):
        return None
    return sequence.offset + first_number // power


def constant_power(sequence: Geometric, n: int) -> int | None:
    """`base**n`. For a division, any divisor beyond every machine word stands for a larger one."""
    base = sequence.base.number
    if base is None:
        return None
    if (abs(base).bit_length() - 1) * n <= _MAX_POWER_BITS:
        return int(base**n)
    return None if sequence.op is ops.MUL else 1 << _MAX_POWER_BITS
