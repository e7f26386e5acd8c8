"""What a check needs in order to pass, and what stands in its place once that is certain.

Proving, hoisting and versioning differ only in how they come to be certain.
"""

from __future__ import annotations

from typing import NamedTuple

from backedge.analysis import intervals
from backedge.analysis.facts import Facts
from backedge.analysis.forms import CHECKED, EXACT, Form, unwrapped
from backedge.analysis.induction import Counter, comparison, strip_negations
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Value

UNCHECKED = dict(zip(CHECKED, EXACT, strict=True))
CHECKS = frozenset((*CHECKED, ops.GUARD, ops.CHECK_INDEX))
FORWARD, BACKWARD, EITHER_END = range(3)  # Which end of the array an index counts from.

_MAX_DEPTH = 2  # Of `and` and `or` in a test.


class Way(NamedTuple):
    """One way for a check to pass: none of `needs` is negative."""

    needs: list[Form]
    end: int = FORWARD


_ABOUT_SIZE = ("overflow", "overflow-128", "inexact", "rare")


def is_about_size(check: Value) -> bool:
    """Whether only a huge number fails a check, which makes it a good bet wherever it stands."""
    return check.op in UNCHECKED or check.origin.check in _ABOUT_SIZE


def ways_to_pass(check: Value, facts: Facts) -> list[Way]:
    """The most likely comes first. What the operands' ranges settle is left out."""
    point = facts.points[check]
    if check.op is ops.GUARD:
        return [Way(needs) for needs in ways_to_be(check.args[0], True, facts, point)]
    if check.op is ops.CHECK_INDEX:
        index, length = map(facts.form, check.args)
        signs = facts.range_at(check.args[0], point)
        below, above = length - index - 1, index + length
        if signs.hi < 0:
            return [Way([above], BACKWARD)]
        if signs.lo >= 0:
            return [Way([below])]
        return [
            Way([index, below]),
            Way([-index - 1, above], BACKWARD),
            Way([below, above], EITHER_END),
        ]
    needs = needs_to_fit(check, facts)
    return [] if needs is None else [Way(needs)]


def needs_to_fit(value: Value, facts: Facts) -> list[Form] | None:
    """For an addition, subtraction or multiplication."""
    point, ty = facts.points[value], value.ty
    wide = intervals.unbounded(value, [facts.range_at(arg, point) for arg in value.args])
    assert wide is not None
    if wide.fits(ty):
        return []
    form = unwrapped(value, facts.form)
    if form is None:
        return None
    return [-form + ty.max] * (wide.hi > ty.max) + [form - ty.min] * (wide.lo < ty.min)


def ways_to_be(
    test: Value, holds: bool, facts: Facts, point: int, depth: int = 0
) -> list[list[Form]]:
    """Lists of needs, any one of which makes `test` equal to `holds`."""
    test, holds = strip_negations(test, holds)
    known = facts.range_at(test, point)
    if known.lo == known.hi:
        return [[]] if known.lo == holds else []
    if (test.op is ops.AND or test.op is ops.OR) and depth < _MAX_DEPTH:
        first, second = (ways_to_be(arg, holds, facts, point, depth + 1) for arg in test.args)
        if (test.op is ops.AND) != holds:
            return first + second
        return [a + b for a in first[:2] for b in second[:2]]
    compared = comparison(test, holds)
    if compared is None:
        return []
    op, left, right = compared
    known = intervals.compare(op, facts.range_at(left, point), facts.range_at(right, point))
    if known.lo == known.hi:
        return [[]] if known.lo else []
    gap = facts.form(right) - facts.form(left)
    if op is ops.EQ:
        return [[gap, -gap]]
    if op is ops.NE:
        ways = [[gap - 1], [-gap - 1]]
        return ways[::-1] if right.op is ops.CONST else ways
    if op is ops.LT or op is ops.LE:
        return [[gap - (op is ops.LT)]]
    return [[facts.form(left), gap - (op is ops.ULT)]]


def discharge(check: Value, end: int = FORWARD) -> None:
    """Take out a check that is certain to pass."""
    if check.op is ops.GUARD:
        check.remove()
    elif check.op is ops.CHECK_INDEX:
        position, length = check.args
        if end != FORWARD:
            at = Builder.before(check)
            if end == EITHER_END:
                sign = at.emit(ops.SAR, position, at.fn.i64(63))
                length = at.emit(ops.AND, length, sign)
            position = at.emit(ops.ADD_EXACT, position, length)
        check.replace_with(position)
    else:
        check.become(UNCHECKED[check.op], check.args)


def order_test(counter: Counter) -> None:
    """Turn the `!=` of a counter that starts no further than its bound into `<` or `>`."""
    end = counter.block.terminator
    at = Builder.before(end)
    operands = (counter.tested, counter.bound)
    stays = at.emit(ops.LT, *(operands if counter.rising else operands[::-1]))
    end.set_arg(0, stays if counter.block.succs[0] is counter.body else at.negate(stays))
