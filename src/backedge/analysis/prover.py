"""Prove that a form is not negative at a point.

The search works on demand, as ABCD's does (Bodík, Gupta and Sarkar), but on whole forms. It takes
the goal's latest atom and gets rid of it in one of four ways, until intervals settle the rest:

- by a fact, as in Fourier-Motzkin elimination: given `n - i - 1`, the goal `len - i - 1` follows
  from `len - n`. An atom's definition supplies facts too: `q = x // 2` has `x - 2*q`;
- by cases, for a phi, a select, a minimum or a maximum;
- by induction, for a loop's phi: the goal holds on entry, and a trip that starts with it true ends
  with it true. That finds the invariants of a binary search without anyone guessing them;
- by the worst value in its range.

Each question has a fixed number of steps, so the answer "not proved" is cheap.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from backedge.analysis.facts import Facts
from backedge.analysis.forms import Form, Term
from backedge.analysis.loops import Loop
from backedge.ir import ops
from backedge.ir.graph import Value

STEPS = 40
_MAX_CASES = 4

Option = tuple[Form, Form]  # What is left to prove, and the fact that gives the rest.


class Given(NamedTuple):
    """A fact that holds on this path of the proof."""

    fact: Form
    throughout: Loop | None = None  # An induction hypothesis: it held on every earlier trip too.


class Place(NamedTuple):
    point: int
    given: tuple[Given, ...]
    spent: tuple[int, ...] = ()  # The identities of the facts that this path has used.
    inducted: tuple[Value, ...] = ()  # The phis that it has followed round their loops.


def eliminate(goal: Form, weight: Form, fact: Form, factor: int) -> Form:
    """A form that, with `fact`, implies `goal`, and lacks a term that has one sign in both.

    `weight` and `factor` are the sizes of the term's coefficients in the goal and in the fact.
    An integer above -1 is not negative, which is worth `factor - 1`.
    """
    return goal * factor - fact * weight + (factor - 1)


def reduced(goal: Form) -> Form:
    """The same condition on integers, with no common factor in its terms."""
    common = gcd(*goal.terms.values())
    if common < 2:
        return goal
    return Form(goal.const // common, {term: f // common for term, f in goal.terms.items()})


class Prover:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._steps = 0

    def proves(
        self, goal: Form, point: int, given: tuple[Form, ...] = (), steps: int = STEPS
    ) -> bool:
        self._steps = steps
        return self._prove(goal, Place(point, tuple(map(Given, given))))

    def latest(self, form: Form) -> tuple[Term, Value]:
        """The atom that is defined last, and a term that has it."""
        points = self.facts.points
        best = -2
        for term in form.terms:
            for atom in term:
                point = points.get(atom, -1)
                if point > best:
                    best, found = point, (term, atom)
        return found

    def _prove(self, goal: Form, place: Place) -> bool:
        lo, hi = self.facts.interval(goal, place.point)
        if lo >= 0:
            return True
        self._steps -= 1
        return hi >= 0 and self._steps >= 0 and self._reduce(goal, place)

    def _reduce(self, goal: Form, place: Place) -> bool:
        facts, point = self.facts, place.point
        term, atom = self.latest(goal)
        weight, rest = goal.split(atom)
        sign = self._sign(weight, place)
        options = self._options(goal, term, atom, weight * sign, sign, place)
        if any(facts.interval(option, point)[0] >= 0 for option, _ in options):
            return True
        # The outermost fact is usually a loop's own test, and the best lead.
        if self._by_facts(options[::-1], place) or self._by_cases(goal, atom, place):
            return True
        if not sign or not (weight.terms or rest.terms):
            return False
        return self._prove(rest.plus(weight, facts.range_at(atom, point)[sign < 0]), place)

    def _sign(self, form: Form, place: Place) -> int:
        """1 if the form is never negative, -1 if it is never positive, and otherwise 0."""
        least, most = self.facts.interval(form, place.point)
        return 1 if least >= 0 else -1 if most <= 0 else 0

    def _options(
        self, goal: Form, term: Term, atom: Value, size: Form, sign: int, place: Place
    ) -> list[Option]:
        options: list[Option] = []
        if len(term) > 1:
            factor = goal.terms[term]
            options += self._using(goal, term, Form(abs(factor)), factor > 0, place)
        if sign:
            options += self._using(goal, (atom,), size, sign > 0, place)
        if atom.op is ops.PHI:  # The phis of a block are equally late.
            for other, factor in goal.terms.items():
                if other[0].op is ops.PHI and other[0].block is atom.block and atom not in other:
                    options += self._using(goal, other, Form(abs(factor)), factor > 0, place)
        return options

    def _using(
        self, goal: Form, term: Term, weight: Form, positive: bool, place: Place
    ) -> Iterator[Option]:
        known = [given.fact for given in place.given]
        known += self.facts.about(term, positive, place.point)
        if len(term) == 1:
            known += self.definition(term[0])
        for fact in known:
            factor = fact.terms.get(term)
            if factor and (factor > 0) == positive and id(fact) not in place.spent:
                yield eliminate(goal, weight, fact, abs(factor)), fact

    def _by_facts(self, options: list[Option], place: Place) -> bool:
        return any(
            self._prove(option, place._replace(spent=(*place.spent, id(fact))))
            for option, fact in options
        )

    def _by_cases(self, goal: Form, atom: Value, place: Place) -> bool:
        facts, op = self.facts, atom.op
        if op is ops.PHI:
            loop = facts.loop_of(atom)
            return (
                self._by_induction(goal, atom, loop, place)
                if loop
                else self._by_edges(goal, atom, place)
            )
        if op is ops.SELECT:
            test, *arms = atom.args
            cases = [facts.implied_by(test, holds, place.point) for holds in (True, False)]
        elif op is ops.MIN or op is ops.MAX:
            arms = atom.args
            gap = facts.form(arms[op is ops.MIN]) - facts.form(arms[op is ops.MAX])
            cases = [[gap], [-gap - 1]]
        else:
            return False
        for arm, case in zip(arms, cases, strict=True):
            inside = place._replace(given=(*place.given, *map(Given, case)))
            if not self._prove(goal.substitute({atom: facts.form(arm)}), inside):
                return False
        return True

    def _by_edges(self, goal: Form, phi: Value, place: Place) -> bool:
        facts, block = self.facts, phi.home
        if len(block.preds) > _MAX_CASES:
            return False
        for index, pred in enumerate(block.preds):
            end = pred.terminator
            point = facts.points[end]
            given = [
                old
                for old in place.given
                if all(facts.points.get(atom, 0) < point for atom in old.fact.atoms())
            ]
            if end.op is ops.BRANCH:
                given += map(Given, facts.implied_by(end.args[0], pred.succs[0] is block, point))
            if not self._prove(
                self._on_edge(goal, phi, index), place._replace(point=point, given=(*given,))
            ):
                return False
        return True

    def _by_induction(self, goal: Form, phi: Value, loop: Loop, place: Place) -> bool:
        header = loop.header
        if phi in place.inducted:
            return False
        place = place._replace(inducted=(*place.inducted, phi))
        back = header.preds[1] in loop
        # On entry the goal is invariant, so all that is known here counts for it.
        if not self._prove(self._on_edge(goal, phi, not back), place):
            return False
        given = [
            old
            for old in place.given
            if old.throughout is loop or not any(map(loop.defines, old.fact.atoms()))
        ]
        latch = self.facts.end_of(header.preds[back])
        inside = Place(latch, (*given, Given(goal, loop)), (), place.inducted)
        return self._prove(self._on_edge(goal, phi, back), inside)

    def _on_edge(self, goal: Form, phi: Value, index: int) -> Form:
        """The goal with every phi of one block replaced by its operand from one predecessor."""
        phis = [a for a in goal.atoms() if a.op is ops.PHI and a.block is phi.block]
        return goal.substitute({each: self.facts.form(each.args[index]) for each in phis})

    # What an atom's definition says of it

    def definition(self, atom: Value) -> list[Form]:
        found = self.facts.definitions.get(atom)
        if found is None:
            found = self.facts.definitions[atom] = self._defined(atom) if atom.block else []
        return found

    def _defined(self, atom: Value) -> list[Form]:
        facts, op = self.facts, atom.op
        if op is ops.PHI:
            loop = facts.loop_of(atom)
            return self._drift(atom, loop) if loop else []
        if len(atom.args) != 2 or not atom.args[0].ty.is_int or atom not in facts.points:
            return []
        own, (x, y) = Form.of(atom), map(facts.form, atom.args)
        left, right = (facts.range_at(arg, facts.points[atom]) for arg in atom.args)
        if op is ops.MIN:
            return [x - own, y - own]
        if op is ops.MAX:
            return [own - x, own - y]
        if op is ops.AND:
            return [mask - own for mask, known in ((x, left), (y, right)) if known.lo >= 0]
        if op is ops.CHECK_INDEX:
            return [y - own - 1]
        if op is ops.SAR or (op is ops.SHR and left.lo >= 0):
            if right.lo != right.hi:
                return [x - own] if left.lo >= 0 else []
            y = Form(1 << right.lo % atom.ty.bits)
        elif right.lo < 0:
            return []
        elif op is ops.FLOORMOD or op is ops.UMOD:
            return [y - own - 1]
        elif op is not ops.FLOORDIV and not (op is ops.UDIV and left.lo >= 0):
            return []
        if y.terms:
            return [x - own] if left.lo >= 0 else []
        remainder = x - own * y
        return [remainder, y - remainder - 1]

    def _drift(self, phi: Value, loop: Loop) -> list[Form]:
        """How far a header phi can have moved: its least and greatest step, times the trips."""
        facts = self.facts
        induction = facts.inductions[loop]
        steps = induction.steps(phi)
        if steps is None:
            # Many a goal is no invariant itself, but follows from this one.
            own, point = Form.of(phi), facts.points[phi]
            facts.definitions[phi] = []
            natural = facts.range_at(induction.starts[phi], point).lo >= 0
            return [own] if natural and Prover(facts).proves(own, point, steps=STEPS // 2) else []
        latch = facts.end_of(loop.latch)
        ends = [facts.interval(self.expanded(step), latch) for step in steps]
        least, most = min(lo for lo, _ in ends), max(hi for _, hi in ends)
        moved = Form.of(phi) - facts.form(induction.starts[phi])
        found = []
        if least >= 0 or most <= 0:
            found.append(moved if least >= 0 else -moved)
        counter = induction.counter
        if counter and counter.phi is not phi and induction.steps(counter.phi) == [counter.step]:
            stride = counter.step.number or 0
            # Both sides are `abs(stride)` times what they stand for.
            trips = (Form.of(counter.phi) - facts.form(counter.start)) * (1 if stride > 0 else -1)
            moved *= abs(stride)
            if stride:
                found += [moved - trips * least] * (least != 0)
                found += [trips * most - moved] * (most != 0)
        return found

    def expanded(self, form: Form) -> Form:
        """A form from `Induction`, whose atoms may be sums, in the atoms that facts are about."""
        return form.substitute({atom: self.facts.form(atom) for atom in form.atoms()})
