"""Find what must hold ahead of a loop for a goal to hold inside it.

This is the prover with another way to finish: a goal that no longer mentions anything from the
loop is not proved, but handed back. Whatever comes back is sufficient. The art is in its being
nearly necessary as well, so that a correct program meets it, and for that three things change:

- a linear variable is replaced by its exact extremes, and an accumulator by its start plus the
  trip count times its step;
- only the program's own branches are taken as bounds. That `a[i]` passed says that `i < len(a)`,
  which is no reason to ask for `len(a) <= len(b)`;
- a condition that a loop of a few trips would break, or that rests on the whole range of a wide
  type, is turned down. So is one that keeps a sum from overflowing by its never growing.
"""

from __future__ import annotations

from math import prod

from backedge.analysis.facts import Facts
from backedge.analysis.forms import ZERO, Form
from backedge.analysis.induction import Counter
from backedge.analysis.loops import Loop
from backedge.analysis.prover import STEPS, Given, Place, Prover, reduced
from backedge.analysis.sequences import Polynomial
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Value
from backedge.ir.types import I128

_LIKELY_INDEX = 1 << 24  # Arrays longer than this are not counted on.
_LIKELY_FACTOR = 1 << 40  # A sum of larger terms overflows in a loop of ordinary length.
_MODEST = (1 << 48, 1 << 40, 1 << 31, 1 << 30, 1 << 27, 1 << 23, 1 << 20)
_FEW_TRIPS = 3
_GLANCE = 8  # Steps for a side question.


class Preconditions(Prover):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.prover = Prover(facts)
        self.refuted = False  # Whether the last search met a condition that is evidently false.
        self._last_trips: dict[Loop, Form] = {}
        self._emitted: list[Value] = []
        self._found: list[Form] = []
        self._of_overflow = False
        self._room = 0  # The least that a condition against overflow must allow.

    def find(
        self, goal: Form, point: int, loop: Loop, given: tuple[Form, ...], of_overflow: bool
    ) -> list[Form] | None:
        """Forms, invariant in `loop`, such that if none is negative nor is `goal` at `point`."""
        self._loop, self._of_overflow = loop, of_overflow
        self._room = max(0, min(goal.const // 2, _LIKELY_INDEX))
        self._induction = self.facts.inductions[loop]
        self._found, self._steps, self.refuted = [], STEPS, False
        return self._found if self._prove(goal, Place(point, (*map(Given, given),))) else None

    def entry_test(self, loop: Loop, point: int) -> Form | None:
        """What is not negative if the loop's own test ever lets it get to `point`."""
        counter = self.facts.inductions[loop].counter
        ordered = counter and (counter.finite or counter.step.terms)
        if counter and ordered and self.facts.is_under(counter.body, point):
            return self.expanded(counter.span) - 1
        return None

    def tidy(self) -> None:
        """Take out the trip counts that were computed for conditions which nobody used."""
        for value in reversed(self._emitted):
            if not value.users:
                value.remove()

    def _prove(self, goal: Form, place: Place) -> bool:
        mark = len(self._found)
        lo, hi = self.facts.interval(goal, place.point)
        if lo >= 0:
            return True
        self._steps -= 1
        self.refuted |= hi < 0
        if hi < 0 or self._steps < 0:
            return False
        if self._induction.is_invariant(goal):
            return self._accept(goal, place)
        if self._reduce(goal, place):
            return True
        del self._found[mark:]
        return False

    def _by_cases(self, goal: Form, atom: Value, place: Place) -> bool:
        mark = len(self._found)
        if super()._by_cases(goal, atom, place):
            return True
        del self._found[mark:]
        return False

    def _accept(self, goal: Form, place: Place) -> bool:
        given = tuple(each.fact for each in place.given if each.throughout is None)
        if self.prover.proves(goal, place.point, given, _GLANCE):
            return True
        start = self.facts.end_of(self._loop.preheader)
        if self._of_overflow:
            if goal.const < self._room and not self._is_heading(goal):
                return False
            if any(abs(times) > _LIKELY_FACTOR for times in goal.terms.values()):
                return False
            needs = self._without_products(reduced(goal), start)
        else:
            if goal.const < -_LIKELY_INDEX:
                return False
            entered = self.entry_test(self._loop, place.point)
            running = (entered - (_FEW_TRIPS - 1),) if entered and entered.terms else ()
            if self.prover.proves(-goal - 1, start, running + given, _GLANCE):
                self.refuted = True
                return False
            needs = [reduced(goal)]
        for need in needs:
            lo, hi = self.facts.interval(need, start)
            if not (I128.fits(lo) and I128.fits(hi)):  # There is no width to test it in.
                return False
            if lo < 0 and need not in self._found:
                self._found.append(need)
        return True

    def _is_heading(self, goal: Form) -> bool:
        """Whether a goal says no more than that the counter steps towards its bound."""
        counter = self._induction.counter
        if counter is None:
            return False
        return reduced(goal) == self.expanded(counter.step if counter.rising else -counter.step)

    def _without_products(self, goal: Form, point: int) -> list[Form]:
        """Ask that factors be modest. Unlike a product, that is cheap to test, and often shared."""
        products = {term: f for term, f in goal.terms.items() if len(term) > 1 or abs(f) > 1}
        ranges = {atom: self.facts.range_at(atom, point) for term in products for atom in term}
        for limit in _MODEST:
            sizes = {atom: min(limit, max(-known.lo, known.hi)) for atom, known in ranges.items()}
            worst = sum(abs(f) * prod(sizes[atom] for atom in term) for term, f in products.items())
            if worst <= goal.const * 3 // 4:
                limits = [Form.of(atom) * sign + limit for atom in ranges for sign in (1, -1)]
                return [*limits, goal - Form(worst, products)]
        return [goal]

    def _sign(self, form: Form, place: Place) -> int:
        sign = super()._sign(form, place)
        for guess in () if sign else (1, -1):
            if self.prover.proves(form * guess, place.point, steps=_GLANCE):
                return guess
        return sign

    def _reduce(self, goal: Form, place: Place) -> bool:
        facts, induction = self.facts, self._induction
        term, atom = self.latest(goal)
        if not self._loop.defines(atom):
            return False
        counter = self._counter_for(goal) if atom in induction.starts else None
        weight, rest = goal.split(atom)
        sign = self._sign(weight, place)
        options = [
            (option, fact)
            for option, fact in self._options(goal, term, atom, weight * sign, sign, place)
            if id(fact) not in facts.from_checks
        ]
        if any(facts.interval(option, place.point)[0] >= 0 for option, _ in options):
            return True
        if counter and not (self._of_overflow and atom is counter.phi):
            # The extremes are exact, so only a branch in the body can improve on them.
            own = self._own_facts(atom, place)
            options = [(option, fact) for option, fact in options if fact not in own]
        options.sort(key=lambda option: not induction.is_invariant(option[0]))
        if self._by_facts(options, place):
            return True
        if counter:
            found = self._by_trips(goal, atom, counter, place)
            if found is not None:
                return found
        if self._by_cases(goal, atom, place):
            return True
        if atom.op is ops.FLOORMOD and sign and not self._of_overflow:
            most = facts.form(atom.args[1]) - 1  # Divisors are positive, as a rule.
            worst = rest + weight * most if sign < 0 else rest
            return self._prove(most, place) and self._prove(worst, place)
        known = facts.range_at(atom, place.point)
        ends = [known[sign < 0]] if sign else [known.lo, known.hi]
        return all(
            self._is_reached(atom, end, rest) and self._prove(rest.plus(weight, end), place)
            for end in ends
        )

    def _counter_for(self, goal: Form) -> Counter | None:
        """The loop's counter, if its last trip can be worked out and that is worth while."""
        counter = self._induction.counter
        if counter is None or counter.finite:
            return counter
        # A step that is no constant costs a division. For a plain `a[i]` the bound will do.
        if not counter.step.terms or self._of_overflow or (len(goal.terms) < 3 and goal.const > -2):
            return None
        size = self.expanded(counter.step if counter.rising else -counter.step)
        start = self.facts.end_of(self._loop.preheader)
        is_one_value = counter.step == Form.of(next(counter.step.atoms()))  # So it fits a word.
        return counter if is_one_value and self.prover.proves(size - 1, start) else None

    def _own_facts(self, phi: Value, place: Place) -> list[Form]:
        counter = self._induction.counter
        assert counter is not None
        test = counter.block.terminator.args[0]
        stated = self.facts.implied_by(test, counter.block.succs[0] is counter.body, place.point)
        return stated + self.definition(phi)

    def _is_reached(self, atom: Value, end: int, rest: Form) -> bool:
        """Whether a program can be expected to allow for this end of an atom's range."""
        if self._of_overflow:
            return abs(end) <= _LIKELY_FACTOR
        if end <= 0:  # Fair for a part of an index, but not for a length: it is seldom 0.
            return end == 0 and all(factor > 0 for factor in rest.terms.values())
        return atom.op in (ops.AND, ops.SHR, ops.UMOD)

    def _by_trips(self, goal: Form, phi: Value, counter: Counter, place: Place) -> bool | None:
        """Bound the header's phis by the number of trips so far. None if they have no steps."""
        facts, induction = self.facts, self._induction
        trip = Form.of(counter.phi)  # Stands for the trip's number, once the phis are gone.
        linear = {}
        for atom in goal.atoms():
            sequence = induction.sequence(atom) if atom in induction.starts else None
            if isinstance(sequence, Polynomial) and sequence.degree < 2:
                linear[atom] = self.expanded(sequence.start) + self.expanded(sequence.step) * trip
        if counter.phi not in linear and counter.phi in goal.atoms():
            return None
        steps = None if linear else induction.steps(phi)
        weight, rest = goal.split(phi)
        if not linear and (steps is None or weight.terms):
            return None
        in_body = facts.is_under(counter.body, place.point)
        most = self._last_trip(counter) + (not in_body)
        if steps is None:
            corners = [goal.substitute(linear)]
            for corner in corners:
                weight, rest = corner.split(counter.phi)
                if weight != ZERO:
                    known = in_body and induction.is_invariant(weight)
                    sign = self._sign(weight, place) if known else 0
                    corners += [rest] * (sign >= 0) + [rest + weight * most] * (sign <= 0)
                elif not self._prove(corner, place):
                    return False
            return True
        # The sum of up to `most` steps lies between 0 and `most` times some one of them.
        if not induction.is_invariant(rest):
            return None
        first = rest + weight * facts.form(induction.starts[phi])
        latch = Place(facts.end_of(self._loop.latch), (), (), place.inducted)
        return self._prove(first, place) and all(
            self._prove(first + weight * most * self.expanded(step), latch) for step in steps
        )

    def _last_trip(self, counter: Counter) -> Form:
        loop = self._loop
        if counter.trips is not None:
            return Form(counter.trips - 1)
        if counter.step.number in (1, -1) or self._of_overflow:
            return self.expanded(counter.span) - 1
        if loop not in self._last_trips:
            outer, inductions = loop, self.facts.inductions
            while (
                counter.finite
                and outer.parent
                and inductions[outer.parent].is_invariant(counter.span)
            ):
                outer = outer.parent
            at = Builder(outer.preheader, None, loop.origin)
            before = len(at.block.values)
            self._last_trips[loop] = Form.of(counter.emit_last_trip(at))
            self._emitted += at.block.values[before:]
        if not counter.finite:  # With a step of 1, the quotient may need the sign bit.
            self._found.append(self._last_trips[loop])
        return self._last_trips[loop]
