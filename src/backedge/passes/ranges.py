"""Remove the checks that cannot fail, and fold what the ranges decide.

    before                                      after
    head: %i = phi 1, %next                     head: %i = phi 1, %next
          branch (lt %i, %n) body, out                branch (lt %i, %n) body, out
    body: %j = sub.ovf %i, 1 [s]                body: %j = sub.exact %i, 1
          %k = check.index %j, %n [s]                 %h = udiv %j, 3
          %h = floordiv %k, 3

Each rewrite is proved from what dominates it (`analysis.facts`, `analysis.prover`), so nothing is
assumed and no check moves. A check that goes leaves its facts true, so all can be decided from one
analysis. This is ART's bounds check elimination, extended to overflow and to guards.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from backedge.analysis.facts import Facts
from backedge.analysis.forms import EXACT, OPERATIONS, WRAPPING, Form
from backedge.analysis.induction import Counter, Induction
from backedge.analysis.loops import canonical_loops
from backedge.analysis.prover import STEPS, Prover
from backedge.analysis.sequences import Narrow, Polynomial, kind
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func, Value
from backedge.ir.types import I1
from backedge.passes.checks import (
    CHECKS,
    discharge,
    is_about_size,
    needs_to_fit,
    order_test,
    ways_to_be,
    ways_to_pass,
)

_GLANCE = 6  # Steps for a proof that is unlikely to exist: most tests are there to be made.

Edit = Callable[[], None]


def prove_checks(fn: Func) -> int:
    canonical_loops(fn)
    facts = Facts(fn)
    decider = _Decider(facts)
    # These come first because they name their operands, which the others may replace.
    edits = [edit for found in facts.inductions.values() if (edit := decider.ordering(found))]
    edits += [edit for value in fn.values() if (edit := decider.decide(value))]
    _describe_loops(facts)
    for edit in edits:
        edit()
    return len(edits)


class _Decider:
    def __init__(self, facts: Facts) -> None:
        self.fn = facts.fn
        self.facts = facts
        self.prover = Prover(facts)
        self._loop_tests = {
            found.counter.block.terminator for found in facts.inductions.values() if found.counter
        }

    def decide(self, value: Value) -> Edit | None:
        op, facts = value.op, self.facts
        if op in CHECKS:
            return self._check(value)
        if op is ops.BRANCH or op is ops.SELECT:
            return self._choice(value)
        if not value.ty.is_int or not (op.pure or op in _DIVISIONS or op is ops.PHI):
            return None
        point = facts.points[value]
        known = facts.range_at(value, point)
        if known.lo == known.hi:
            return partial(value.replace_with, self.fn.const(value.ty, known.lo))
        if op in WRAPPING and value.ty is not I1 and needs_to_fit(value, facts) == []:
            return lambda: value.become(EXACT[OPERATIONS[op]], value.args)
        if op is ops.MIN or op is ops.MAX:
            gap = facts.form(value.args[1]) - facts.form(value.args[0])
            for smaller, goal in enumerate((gap, -gap)):
                if self.prover.proves(goal, point):
                    return partial(_replace_with_operand, value, smaller ^ (op is ops.MAX))
        elif op is ops.AND:
            (zeros, _), (_, ones) = (facts.range_at(arg, point).bits() for arg in value.args)
            if zeros | ones == -1:
                return partial(_replace_with_operand, value, 0)
        elif op in _DIVISIONS:
            return self._division(value, point)
        return None

    def ordering(self, induction: Induction) -> Edit | None:
        """`while i != n` is `while i < n` if it starts no further than `n`."""
        counter = induction.counter
        if counter is None or counter.finite or counter.step.terms:
            return None
        start = self.facts.end_of(induction.loop.preheader)
        ordered = self.prover.proves(self.prover.expanded(counter.span), start)
        return partial(order_test, counter) if ordered else None

    def _all(self, needs: list[Form], point: int, steps: int = STEPS) -> bool:
        return all(self.prover.proves(need, point, steps=steps) for need in needs)

    def _check(self, check: Value) -> Edit | None:
        point = self.facts.points[check]
        ways = ways_to_pass(check, self.facts)
        if check.op is ops.CHECK_INDEX and self._all([self.facts.form(check.args[0])], point):
            if not self._all(ways[0].needs[-1:], point):
                return partial(_drop_wrap, check)
            ways = [ways[0]._replace(needs=[])]
        elif len(ways) == 3 and check.op is ops.CHECK_INDEX:
            del ways[0]
        # What overflow checks are left become a few cheap guards, so they get less effort.
        steps = STEPS // 3 if is_about_size(check) else STEPS
        for way in ways:
            if self._all(way.needs, point, steps):
                self.fn.note(check.origin, "removed", "it cannot fail")
                return partial(discharge, check, way.end)
        return None

    def _choice(self, value: Value) -> Edit | None:
        test, point = value.args[0], self.facts.points[value]
        if test.op is ops.CONST:
            return None
        steps = 0 if value in self._loop_tests else _GLANCE
        for holds in (True, False):
            for needs in ways_to_be(test, holds, self.facts, point):
                if self._all(needs, point, steps):
                    if value.op is ops.SELECT:
                        return partial(_replace_with_operand, value, 2 - holds)
                    return partial(value.set_arg, 0, self.fn.const(I1, holds))
        return None

    def _division(self, value: Value, point: int) -> Edit | None:
        """Without negative operands there is no rounding to correct."""
        dividend, divisor = map(self.facts.form, value.args)
        op, number = value.op, divisor.number
        if not self._all([divisor, dividend], point):
            return None
        if op in (ops.FLOORMOD, ops.UMOD) and self._all([divisor - dividend - 1], point):
            return partial(_replace_with_operand, value, 0)
        if number and number & (number - 1) == 0:
            divides = op in (ops.FLOORDIV, ops.UDIV)
            operand = self.fn.const(value.ty, number.bit_length() - 1 if divides else number - 1)
            return lambda: value.become(ops.SAR if divides else ops.AND, [value.args[0], operand])
        if _DIVISIONS[op] is op:
            return None
        return lambda: value.become(_DIVISIONS[op], value.args)


_DIVISIONS = {
    ops.FLOORDIV: ops.UDIV,
    ops.FLOORMOD: ops.UMOD,
    ops.UDIV: ops.UDIV,
    ops.UMOD: ops.UMOD,
}


def _replace_with_operand(value: Value, index: int) -> None:
    value.replace_with(value.args[index])


def _drop_wrap(check: Value) -> None:
    """An index that is not negative needs one comparison, and is its own position."""
    at = Builder.before(check)
    at.emit(ops.GUARD, at.emit(ops.LT, *check.args), state=check.state)
    discharge(check)


def _describe_loops(facts: Facts) -> None:
    fn = facts.fn
    described = {note.origin for note in fn.notes if note.topic == "trip-count"}
    for loop, induction in facts.inductions.items():
        origin = loop.origin
        if origin in described:
            continue
        described.add(origin)
        found: dict[Value, object] = {}
        state = loop.poll and loop.poll.state
        about = state and (state.attr, tuple(state.args), induction.counter, found)
        fn.note(origin, "trip-count", _trip_count_text(induction.counter), about)
        for phi in loop.header.phis:
            used = any(user.block and user.op is not ops.PHI for user in phi.users)
            # A phi that is one constant after the first trip is a variable's tag.
            sequence = used and induction.updates[phi].block and induction.sequence(phi)
            if sequence:
                found[phi] = sequence
                text = kind(sequence)
                if isinstance(sequence, Polynomial | Narrow) and text.endswith("linear"):
                    for word, form in (("from", sequence.start), ("by", sequence.step)):
                        text += "" if form.terms else f" {word} {form.const}"
                fn.note(phi.origin if phi.origin.line else origin, "induction", text)


def _trip_count_text(counter: Counter | None) -> str:
    if counter is None:
        return "not counted"
    if not counter.finite:
        return "counted if its step leads to its bound"
    count = "a count known on entry" if counter.trips is None else f"{counter.trips} trips"
    return count if counter.only_exit else f"at most {count}"
