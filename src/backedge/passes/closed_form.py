"""Compute what a loop leaves behind without running it, and delete the loop.

    before                                  after
    pre:  jump head                         pre:  %trips = max %n, 0
    head: %i = phi 0, %next                       %wide = %k0 + 3 * %trips       in 128 bits
          %k = phi %k0, %k2                       guard (%wide fits in 64) [entry]
          branch (lt %i, %n) body, out            jump out
    body: %k2 = add.ovf %k, 3 [s]           out:  return (%k0 + 3 * %trips)
    out:  return %k

Legal when the loop is certain to end, has one exit and no effects, and everything that is used
after it, by states too, has a last value. An overflow check in the loop becomes a guard on the
extremes of its sequence, which leaves through the entry state. Once those pass, every value fits,
so wrapping arithmetic gives the last values exactly, however large the terms in between.

Where the extreme is a value that the loop would have computed, the failure is no lost bet, and the
guard is not marked as hoisted: the runtime widens that operation at once, and the wider cycle gets
its closed form in turn.

In a loop that stays, a linear variable that only counts along is read off the loop's counter.
The idea is that of ART's last-value generation. Floats have no closed forms.
"""

from __future__ import annotations

from backedge.analysis.forms import CHECKED, OPERATIONS, WRAPPING, ZERO, Form, convert
from backedge.analysis.induction import Counter, Induction
from backedge.analysis.loops import Loop, canonical_loops
from backedge.analysis.sequences import (
    Geometric,
    Narrow,
    Periodic,
    Polynomial,
    Sequence,
    WrapAround,
    constant_power,
    on_trip,
)
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.dominators import dominators
from backedge.ir.edit import remove_unreachable
from backedge.ir.graph import Func, Value
from backedge.ir.types import I1, I64, I128
from backedge.passes.dce import is_needed

_MAX_DEPTH = 40  # Of the expression for one last value.


class _NoClosedForm(Exception):
    pass


def close_forms(fn: Func) -> int:
    changes = 0
    seen = set()
    while True:  # Once for each level of a nest that goes altogether.
        closed = []
        for loop in canonical_loops(fn).inner_first:
            if loop.children or loop.header in seen:
                continue
            seen.add(loop.header)
            idle = _is_idle(loop)
            followers = [phi for phi in loop.header.phis if _only_counts(phi, loop)]
            if not idle and not followers:
                continue
            induction = Induction(loop)
            counter = induction.counter
            if counter is None or not (counter.finite and counter.only_exit):
                continue
            if idle and _LastValues(induction, counter).replace_loop():
                closed.append((loop, counter))
            else:
                changes += sum(_follow_counter(phi, induction, counter) for phi in followers)
        if not closed:
            return changes
        for loop, counter in closed:
            fn.note(loop.origin, "loop", "deleted: its results have a closed form")
            loop.preheader.redirect(loop.header, counter.exit, counter.exit.phi_args(counter.block))
        remove_unreachable(fn)
        changes += len(closed)


def _is_idle(loop: Loop) -> bool:
    return all(
        value.op in CHECKED or value.op is ops.POLL or not is_needed(value)
        for block in loop.blocks
        for value in block.values
    )


class _LastValues:
    """Emits into the preheader. A *lag* counts back from the trip on which the test fails."""

    def __init__(self, induction: Induction, counter: Counter) -> None:
        self.induction = induction
        self.counter = counter
        self.loop = loop = induction.loop
        self.fn = loop.header.fn
        self.at = Builder(loop.preheader, None, loop.origin)
        self._known: dict[tuple[Value, int], Value] = {}
        self._pairs: dict[Value, Form] = {}
        self._open: list[Value] = []  # The values whose last values are being worked out.

    def replace_loop(self) -> bool:
        """Give the uses after the loop their values, or change nothing."""
        loop, block = self.loop, self.at.block
        before = len(block.values)
        try:
            self._count_trips()
            state = None
            for check in loop.values():
                if check.op in CHECKED:
                    state = state or loop.entry_state()
                    self._check_extremes(check, state)
            results = [(value, self._last(value, 0)) for value in self._live_out()]
        except _NoClosedForm:
            for value in block.values[before:][::-1]:
                value.remove()
            return False
        for value, result in results:
            value.replace_uses(result)
        return True

    def _live_out(self) -> list[Value]:
        loop, tree = self.loop, dominators(self.fn)
        return [
            value
            for block in loop.blocks
            if tree.dominates(block, self.counter.block)
            for value in (*block.phis, *block.values)
            if not all(map(loop.defines, value.placed_users()))
        ]

    def _count_trips(self) -> None:
        at, counter = self.at, self.counter
        self.entered = counter.emit_entered(at)
        if counter.trips is not None:
            self.trips = self.fn.const(I128, counter.trips)
            self.last_trip = self.fn.const(I128, max(counter.trips - 1, 0))
            return
        last = at.emit(ops.SELECT, self.entered, counter.emit_last_trip(at), self.fn.i64(0))
        self.last_trip = at.emit(ops.ZEXT, last, ty=I128)
        self.trips = at.emit(ops.ADD, self.last_trip, convert(at, self.entered, I128))

    def _polynomial(self, sequence: Polynomial | Narrow, trip: Value) -> Form:
        form = sequence.start + sequence.step * Form.of(trip)
        if isinstance(sequence, Narrow) or sequence.growth == ZERO:
            return form
        if trip not in self._pairs:  # Up to 2**64 trips, the product fits as an unsigned number.
            at, one = self.at, self.fn.const(I128, 1)
            product = at.emit(ops.MUL, trip, at.emit(ops.SUB, trip, one))
            self._pairs[trip] = Form.of(at.emit(ops.SHR, product, one))
        return form + sequence.growth * self._pairs[trip]

    # Overflow

    def _check_extremes(self, check: Value, state: Value | None) -> None:
        at, sequence = self.at, self.induction.sequence(check)
        if state is None or sequence is None or not self.fn.may_hoist(check.origin):
            raise _NoClosedForm
        in_body = dominators(self.fn).dominates(self.counter.body, check.home)
        reached, others = self._extremes(sequence, self.last_trip if in_body else self.trips)
        if not self.loop.runs_every_trip(check.home):
            reached, others = [], reached + others
        bet = check.origin._replace(hoisted=True)
        for form in reached + others:
            if not all(map(I128.fits, (form.const, *map(abs, form.terms.values())))):
                raise _NoClosedForm
            at.origin = bet
            wide = form.emit(at, I128, CHECKED, state)
            fits = at.emit(ops.EQ, wide, convert(at, convert(at, wide, check.ty), I128))
            if check.ty is not I128 and fits.int_value != 1:
                if in_body:
                    fits = at.emit(ops.OR, fits, at.negate(self.entered))
                at.emit(
                    ops.GUARD, fits, state=state, origin=check.origin if form in reached else bet
                )
        at.origin = self.loop.origin

    def _extremes(self, sequence: Sequence, last: Value) -> tuple[list[Form], list[Form]]:
        """Values that the sequence takes up to a trip, and others that together enclose it."""
        match sequence:
            case Polynomial(start, step, _):
                ends = [start, self._polynomial(sequence, last)]
                # A parabola lies between its chord and its tangent.
                return ends, [start + step * Form.of(last)] * (sequence.degree == 2)
            case Periodic(items):
                return [items[0]], list(items[1:])
            case WrapAround(first, rest):
                reached, others = self._extremes(rest, last)
                return [first], reached + others
            case Geometric() if last.op is ops.CONST:
                trips = sorted({0, min(1, last.attr), max(last.attr - 1, 0), last.attr})
                forms = [form for trip in trips if (form := on_trip(sequence, trip))]
                if len(forms) == len(trips):
                    return forms, []
        raise _NoClosedForm

    # Last values

    def _last(self, value: Value, lag: int) -> Value:
        """The value on trip `trips - lag`. It is anything, but harmless, if there was none."""
        if not self.loop.defines(value):
            return value
        if (value, lag) not in self._known:
            if value in self._open or len(self._open) > _MAX_DEPTH:
                raise _NoClosedForm
            self._open.append(value)
            carried = value in self.induction.starts
            self._known[value, lag] = (self._carried if carried else self._computed)(value, lag)
            self._open.pop()
        return self._known[value, lag]

    def _computed(self, value: Value, lag: int) -> Value:
        op = WRAPPING[OPERATIONS[value.op]] if value.op in OPERATIONS else value.op
        form = self.induction.form(value) if op is ops.PHI and value.ty.is_int else None
        if form is not None and value not in form.atoms():
            then = {atom: Form.of(self._last(atom, lag)) for atom in form.atoms()}
            return form.substitute(then).emit(self.at, value.ty)
        divides = op in (ops.FLOORDIV, ops.FLOORMOD, ops.UDIV, ops.UMOD)
        if not (op.pure or (divides and (value.args[1].int_value or 0) > 0)):
            raise _NoClosedForm
        args = [self._last(arg, lag) for arg in value.args]
        return self.at.emit(op, *args, ty=value.ty, attr=value.attr, origin=value.origin)

    def _carried(self, phi: Value, lag: int) -> Value:
        at, fn, induction = self.at, self.fn, self.induction
        start, update = induction.starts[phi], induction.updates[phi]
        sequence = induction.sequence(phi)
        trip = at.emit(ops.SUB, self.trips, fn.const(I128, lag)) if lag else self.trips
        if isinstance(sequence, Polynomial | Narrow):
            return self._polynomial(sequence, trip).emit(at, phi.ty)
        if trip.op is ops.CONST and trip.attr <= 0:
            return start
        if isinstance(sequence, Geometric):
            return self._geometric(sequence, phi, trip)
        ring = [phi]
        while induction.updates.get(ring[-1]) in induction.updates and len(ring) <= _MAX_DEPTH:
            if induction.updates[ring[-1]] is phi:  # A rotation, of values of any type.
                return self._periodic([induction.starts[member] for member in ring], trip)
            ring.append(induction.updates[ring[-1]])
        if isinstance(sequence, Periodic):
            return self._periodic([item.emit(at, phi.ty) for item in sequence.items], trip)
        if isinstance(sequence, WrapAround) and update.args[:1] == [phi]:  # Such as `k %= 7`.
            if update.op is not ops.AND and (update.args[1].int_value or 0) <= 0:
                raise _NoClosedForm
            later = at.emit(update.op, start, update.args[1])
        else:
            later = self._last(update, lag + 1)
        if trip.op is ops.CONST or start.op is ops.UNDEF:
            return later
        ran = at.emit(ops.LT, fn.const(I128, 0), trip) if lag else self.entered
        return at.emit(ops.SELECT, ran, later, start)

    def _periodic(self, items: list[Value], trip: Value) -> Value:
        if trip.op is ops.CONST or len(items) == 1:
            return items[(trip.int_value or 0) % len(items)]
        if len(items) > 2:
            raise _NoClosedForm
        return self.at.emit(ops.SELECT, convert(self.at, trip, I1), items[1], items[0])

    def _geometric(self, sequence: Geometric, phi: Value, trip: Value) -> Value:
        power = constant_power(sequence, trip.attr) if trip.op is ops.CONST else None
        if power is None:
            raise _NoClosedForm
        at, ty, start = self.at, phi.ty, self.induction.starts[phi]
        if sequence.op is ops.MUL:
            return at.emit(ops.MUL, start, self.fn.const(ty, ty.wrap(power)))
        if power >> ty.bits - (sequence.op is ops.FLOORDIV) == 0:
            return at.emit(sequence.op, start, self.fn.const(ty, ty.wrap(power)))
        if sequence.op is ops.UDIV:
            return self.fn.const(ty, 0)
        return at.emit(ops.SAR, start, self.fn.const(ty, ty.bits - 1))  # It has settled at 0 or -1.


def _only_counts(phi: Value, loop: Loop) -> bool:
    """Whether nothing in the loop needs a phi but its own unchecked update, and states."""
    if phi.ty is not I64:
        return False
    inside = [user for user in phi.users if loop.defines(user)]
    if len(inside) != 1 or inside[0].op not in OPERATIONS or not inside[0].op.pure:
        return False
    return [user for user in inside[0].users if user.block is not None] == [phi]


def _follow_counter(phi: Value, induction: Induction, counter: Counter) -> bool:
    sequence = induction.sequence(phi)
    if not isinstance(sequence, Polynomial | Narrow) or abs(counter.stride) != 1:
        return False
    if counter.phi.ty is not I64 or (isinstance(sequence, Polynomial) and sequence.degree != 1):
        return False
    trips = (Form.of(counter.phi) - Form.of(counter.start)) * counter.stride
    header = induction.loop.header
    at = Builder(header, int(induction.loop.poll is not None), phi.origin)
    first = at.index or 0
    result = (sequence.start + sequence.step * trips).emit(at, I64)
    # The same ops again as a recipe, for the states: the poll's comes before any placed value.
    recipes: dict[Value, Value] = {}
    for value in header.values[first : at.index]:
        args = [recipes.get(arg, arg) for arg in value.args]
        recipes[value] = header.fn.new(value.op, args, value.ty, origin=value.origin)
    for user in list(phi.users):
        index = user.args.index(phi)
        user.set_arg(index, result if user.block else recipes.get(result, result))
    phi.remove()
    header.fn.note(phi.origin, "loop", "a variable that only counts is computed from the counter")
    return True
