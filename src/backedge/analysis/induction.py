"""Induction variables and trip counts, as in ART.

    found = counter(loop)         None unless the loop counts by a constant to an invariant bound
    found.phi, found.start, found.stride, found.bound
    found.trips                   the trip count, if it is a constant
    found.emit_trips(builder)     the trip count, computed ahead of the loop
    Induction(loop).sequence(v)   any value's class: see `sequences`

One trip is run symbolically, which gives each integer as a form over the header's phis. A phi's
class is then read off the form that it gets on the back edge: `k + 5` is linear, `3*k` geometric,
`7 - k` periodic. What inner loops compute is unknown.

All of this holds for as long as no check fails. Loops must be canonical, and nothing is cached:
ask again after an edit.
"""

from __future__ import annotations

from typing import NamedTuple

from backedge.analysis.forms import NEVER_WRAP, ONE, ZERO, Form, promised, unwrapped
from backedge.analysis.loops import Loop, loops
from backedge.analysis.sequences import (
    Geometric,
    Narrow,
    Periodic,
    Polynomial,
    Sequence,
    WrapAround,
    added,
    transformed,
)
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Block, Value
from backedge.ir.ops import Op
from backedge.ir.types import I1, I64

MAX_CHAIN = 15  # Header phis that feed each other.
_MAX_PATHS = 32

# A comparison that is false is this one, with its operands exchanged.
OPPOSITE = {
    ops.LT: ops.LE,
    ops.LE: ops.LT,
    ops.ULT: ops.ULE,
    ops.ULE: ops.ULT,
    ops.EQ: ops.NE,
    ops.NE: ops.EQ,
}


def strip_negations(test: Value, holds: bool) -> tuple[Value, bool]:
    while test.op is ops.XOR and test.args[1].int_value == 1:
        test, holds = test.args[0], not holds
    return test, holds


def comparison(test: Value, holds: bool) -> tuple[Op, Value, Value] | None:
    """The comparison of integers that is true when `test` is `holds`."""
    test, holds = strip_negations(test, holds)
    if test.op not in OPPOSITE:
        return None
    left, right = test.args
    return (test.op, left, right) if holds else (OPPOSITE[test.op], right, left)


def _opened(value: Value, depth: int = 2) -> Form:
    """A value from ahead of the loop, in terms of what it was computed from."""
    if depth and value.op in NEVER_WRAP:
        return unwrapped(value, lambda arg: _opened(arg, depth - 1)) or Form.of(value)
    return Form.of(value)


class Counter(NamedTuple):
    """A test that every trip makes, of a linear value against an invariant bound.

    The trip count is how often the test passes. With other exits that is an upper bound.
    """

    phi: Value  # In the header.
    start: Value  # The phi on entry.
    step: Form  # What each trip adds.
    tested: Value  # The phi, or the phi plus a constant.
    bound: Value
    rising: bool  # Whether the loop goes on while `tested` is below the bound, or above it.
    inclusive: bool  # Whether it also goes on at the bound.
    first: Form  # `tested` on the first trip.
    limit: Form  # The nearest value that fails the test.
    block: Block  # It ends with the test: usually it is the header.
    body: Block  # Its successor in the loop.
    exit: Block  # And the other.
    only_exit: bool
    finite: bool  # Otherwise the step may be 0 or lead away, or `!=` may start past its bound.

    @property
    def stride(self) -> int:
        """The step of a finite counter, which is a constant and heads for the bound."""
        return self.step.const

    @property
    def span(self) -> Form:
        """The distance to go: positive exactly if the loop is entered."""
        span = self.limit - self.first if self.rising else self.first - self.limit
        if len(span.terms) == 2:  # They may cancel, as in `range(i - 1, i + 2)`.
            opened = span.substitute({atom: _opened(atom) for atom in span.atoms()})
            return span if opened.terms else opened
        return span

    @property
    def trips(self) -> int | None:
        span = self.span.number
        if span is None or not self.finite:
            return None
        return max(0, -(-span // abs(self.stride)))

    def emit_entered(self, at: Builder) -> Value:
        """Whether the test passes at least once."""
        span = self.span.number
        if span is not None:
            return at.fn.const(I1, span > 0)
        return at.emit(ops.LE if self.inclusive else ops.LT, *self._emit_ends(at))

    def emit_last_trip(self, at: Builder) -> Value:
        """The trip count less one, as an unsigned i64. Meaningless unless the loop is entered."""
        distance = (self.span - 1).emit(at, I64)
        if self.step.number in (1, -1):
            return distance
        return at.emit(ops.UDIV, distance, (self.step if self.rising else -self.step).emit(at, I64))

    def emit_trips(self, at: Builder) -> Value:
        """The trip count of a finite counter, as an unsigned i64. 2**64 comes out one short."""
        fn = at.fn
        if self.trips is not None:
            return fn.i64(I64.wrap(min(self.trips, 2**64 - 1)))
        if abs(self.stride) == 1 and not self.inclusive:
            count = self.span.emit(at, I64)
        else:
            last = self.emit_last_trip(at)
            count = at.emit(ops.ADD, last, fn.i64(1))
            if abs(self.stride) == 1:
                count = at.emit(ops.SELECT, at.emit(ops.EQ, count, fn.i64(0)), last, count)
        return at.emit(ops.SELECT, self.emit_entered(at), count, fn.i64(0))

    def _emit_ends(self, at: Builder) -> tuple[Value, Value]:
        first = self.first.emit(at, self.bound.ty)
        return (first, self.bound) if self.rising else (self.bound, first)


def counter(loop: Loop) -> Counter | None:
    """The loop's counter, if it is certain to reach its bound."""
    found = Induction(loop).counter
    return found if found and found.finite else None


class Induction:
    """The sequences of one loop."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        header = loop.header
        forest = loops(header.fn)
        self.blocks = [block for block in loop.blocks if forest.of(block) is loop]
        self._own = set(self.blocks)
        self.starts = header.incoming(loop.preheader)
        self.updates = header.incoming(loop.latch)
        self._forms: dict[Value, Form] = {}
        self._phis: dict[Value, Sequence | None] = {}
        self._depth = 0
        self._run_one_trip()
        self._skipped = self._has_long_chain()
        self.counter = self._find_counter()  # It may not be finite.

    def form(self, value: Value) -> Form:
        """An integer in terms of the header's phis, invariants, and what is not understood."""
        return self._forms.get(value) or Form.of(value)

    def is_invariant(self, form: Form) -> bool:
        members = self.loop.members
        return not any(atom.block in members for term in form.terms for atom in term)

    def sequence(self, value: Value) -> Sequence | None:
        if not value.ty.is_int:
            return None
        if value not in self._forms and value.op is not ops.PHI and self.loop.defines(value):
            form = unwrapped(value, self.form)
            found = form and self.sequence_of(form)
            if isinstance(found, Polynomial) and found.degree == 1:
                return Narrow(found.start, found.step, value.ty)
            return None
        return self.sequence_of(self.form(value))

    def sequence_of(self, form: Form) -> Sequence | None:
        parts = []
        for atom in dict.fromkeys(filter(self.loop.defines, form.atoms())):
            factor, form = form.split(atom)
            part = self._of_phi(atom) if self.is_invariant(factor) else None
            if part is None:
                return None
            parts.append((part, factor))
        total: Sequence | None = None
        for part, factor in parts:
            scaled = transformed(part, factor, ZERO if total else form)
            total = added(total, scaled) if total and scaled else scaled
            if total is None:
                return None
        return total or Polynomial(form)

    def steps(self, phi: Value) -> list[Form] | None:
        """Everything that a trip may add to a header phi: 0 and 1 for `if c: k += 1`."""
        steps = []
        own = Form.of(phi)
        work = [self.form(self.updates[phi])]
        for form in work:
            if form.terms.get((phi,)) == 1:
                steps.append(form - own)
                continue
            join = next((atom for atom in form.atoms() if self._is_join(atom)), None)
            if join is None or len(work) > _MAX_PATHS:
                return None
            for arm in join.args[join.op is ops.SELECT :]:
                path = form.substitute({join: self.form(arm)})
                if path not in work:
                    work.append(path)
        return None if any(phi in step.atoms() for step in steps) else steps

    def _is_join(self, value: Value) -> bool:
        chooses = value.op is ops.SELECT or (value.op is ops.PHI and value not in self.updates)
        return chooses and value.block in self._own

    def _run_one_trip(self) -> None:
        forms = self._forms
        for block in self.blocks:
            for value in block.values if block is self.loop.header else block.phis + block.values:
                op = value.op
                if op in NEVER_WRAP:
                    form = unwrapped(value, self.form)
                    if form is not None:
                        forms[value] = form
                elif (op is ops.PHI or op is ops.SELECT) and value.ty.is_int:
                    first, *others = map(self.form, value.args[op is ops.SELECT :])
                    if all(other == first for other in others):
                        forms[value] = first

    def _has_long_chain(self) -> bool:
        for phi in self.updates if len(self.updates) > MAX_CHAIN else ():
            chain = {phi}
            while (phi := self.updates[phi]) in self.updates and phi not in chain:
                chain.add(phi)
                if len(chain) > MAX_CHAIN:
                    return True
        return False

    def _of_phi(self, phi: Value) -> Sequence | None:
        if phi not in self._phis:
            self._phis[phi] = None  # A cycle through other phis finds this, and gives up.
            if phi in self.updates and not self._skipped and self._depth <= MAX_CHAIN:
                self._depth += 1
                self._phis[phi] = self._classify(phi)
                self._depth -= 1
        return self._phis[phi]

    def _classify(self, phi: Value) -> Sequence | None:
        start, update = Form.of(self.starts[phi]), self.updates[phi]
        ring = [phi]
        while (feeder := self.updates[ring[-1]]) in self.updates and feeder not in ring:
            ring.append(feeder)
        if feeder is phi and len(ring) > 1:
            return Periodic(tuple(Form.of(self.starts[member]) for member in ring))
        if update not in self._forms and update.op is not ops.PHI and self.loop.defines(update):
            found = self._classify_op(phi, update)
            if found is not None:
                return found
        factor, rest = self.form(update).split(phi)
        if factor == ZERO:
            later = self.sequence(update)
            return later and WrapAround(start, later)
        if factor == ONE:
            step = self.sequence_of(rest)
            if isinstance(step, Polynomial) and step.degree < 2:
                return Polynomial(start, step.start, step.step)
        elif factor.number == -1 and self.is_invariant(rest):
            return Periodic((start, rest - start))
        elif rest == ZERO and self.is_invariant(factor):
            return Geometric(start, ops.MUL, factor)
        return None

    def _classify_op(self, phi: Value, update: Value) -> Sequence | None:
        """The cycles whose update is no polynomial."""
        op, start = update.op, Form.of(self.starts[phi])
        form = unwrapped(update, self.form)
        if form is not None:
            step = form - Form.of(phi)
            return Narrow(start, step, phi.ty) if self.is_invariant(step) else None
        if len(update.args) != 2 or phi not in update.args:
            return None
        other = update.args[update.args[0] is phi]
        if self.loop.defines(other) or not (update.args[0] is phi or op.flags & ops.COMMUTES):
            return None
        number = other.int_value
        if op in (ops.FLOORDIV, ops.UDIV) and number is not None and number > 0:
            return Geometric(start, op, Form(number))
        if op is ops.SAR and number is not None and 0 <= number < phi.ty.bits - 1:
            return Geometric(start, ops.FLOORDIV, Form(1 << number))
        if op in (ops.FLOORMOD, ops.UMOD, ops.AND) and number != 0:
            return WrapAround(start, Polynomial(promised(update, [self.starts[phi], other])))
        if op is ops.XOR or (op, number) in ((ops.EQ, 0), (ops.NE, 1)):
            return Periodic((start, promised(update, [self.starts[phi], other])))
        return None

    def _find_counter(self) -> Counter | None:
        loop = self.loop
        best = None
        for block in self.blocks:
            succs = block.succs
            if len(succs) == 2 and (succs[0] in loop) != (succs[1] in loop):
                found = self._counter_at(block) if loop.runs_every_trip(block) else None
                if found and found.finite:
                    return found
                best = best or found
        return best

    def _counter_at(self, block: Block) -> Counter | None:
        loop = self.loop
        stays = block.succs[0] in loop
        compared = comparison(block.terminator.args[0], stays)
        if compared is None or compared[0] is ops.EQ:
            return None
        op, tested, bound = compared
        rising = loop.defines(tested)
        if not rising:
            tested, bound = bound, tested
        if loop.defines(bound) or bound.ty.bits > 64:
            return None
        unsigned = op is ops.ULT or op is ops.ULE
        zero_extended = tested.op is ops.ZEXT
        form = self.form(tested.args[0] if zero_extended else tested)
        phi = next(form.atoms(), tested)
        sequence = self._of_phi(phi) if form.terms == {(phi,): 1} else None
        if not isinstance(sequence, Polynomial | Narrow) or sequence.step == ZERO:
            return None
        if isinstance(sequence, Polynomial) and sequence.degree > 1:
            return None

        stride = sequence.step.number
        first, end = sequence.start + form.const, Form.of(bound)
        if op is ops.NE:
            if stride not in (1, -1):
                return None
            rising = stride == 1
        if stride is not None and rising != (stride > 0):
            return None
        inclusive = op is ops.LE or op is ops.ULE
        if unsigned or zero_extended:
            if first.terms or end.terms or form.const or not isinstance(sequence, Narrow):
                return None
            first = Form(phi.ty.unsigned(first.const))
            end = Form(bound.ty.unsigned(end.const)) if unsigned else end
        limit = end + inclusive * (1 if rising else -1)
        if isinstance(sequence, Narrow):
            if form.const or stride not in (1, -1):
                return None
            if limit.terms:
                reached = not inclusive and bound.ty is phi.ty
            elif unsigned or zero_extended:
                reached = limit.const == phi.ty.unsigned(limit.const)
            else:
                reached = phi.ty.fits(limit.const)
            if not reached:  # It may wrap round before it gets there.
                return None

        finite = stride is not None
        if op is ops.NE:
            span = (limit - first if rising else first - limit).number
            finite = span is not None and span >= 0
        body, exit = block.succs if stays else block.succs[::-1]
        return Counter(
            *(phi, self.starts[phi], sequence.step, tested, bound, rising, inclusive, first, limit),
            *(block, body, exit, len(loop.exits()) == 1, finite),
        )
