"""Check a sequence's extremes once, ahead of its loops, instead of each value in turn.

    before                                  after
    pre:  jump head                         pre:  guard (le %n, %len) [entry]
    head: %i = phi 0, %next                       jump head
          branch (lt %i, %n) body, out      head: %i = phi 0, %next
    body: %k = check.index %i, %len [s]           branch (lt %i, %n) body, out
          load (offset %data, %k, 8)        body: load (offset %data, %i, 8)

The guards imply the check (`analysis.preconditions`), so taking it out is safe. They may fail where
the check would not have, and that is safe too: they leave through the loop's entry state, so
CPython runs the whole loop, stores and exception in order, and the next compilation does not bet
again. A loop that takes no trips passes them. Each guard climbs the nest as far as it can.

A lost bet costs a compilation, so only likely ones are made, and `version` gets the rest. This is
HotSpot's loop predication and ART's dynamic bounds check elimination, here for overflow as well.
"""

from __future__ import annotations

from backedge.analysis.facts import Facts
from backedge.analysis.forms import Form
from backedge.analysis.induction import Induction, comparison, strip_negations
from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.dominators import dominators
from backedge.ir.graph import Block, Func, Origin, Value
from backedge.ir.types import I128
from backedge.passes.checks import FORWARD, discharge, is_about_size, order_test
from backedge.passes.loop_tests import Plan, Planner, Test, checks_in_loops, has_checks

_MAX_TESTS = 12  # For one need of one check, once it has climbed.

Steering = dict[Block, tuple[Form, ...] | None]  # None if no form says when the block runs.


def order_inequalities(fn: Func) -> int:
    return sum(map(_bet_on_order, canonical_loops(fn).inner_first))


def _bet_on_order(loop: Loop) -> bool:
    """`while i != n` counts up to `n`, given that it does not start past it."""
    tests = [
        comparison(block.terminator.args[0], succ is block.succs[1]) for block, succ in loop.exits()
    ]
    if loop.poll is None or not any(test and test[0] is ops.NE for test in tests):
        return False
    fn, counter, origin = (
        loop.header.fn,
        Induction(loop).counter,
        loop.origin._replace(check="order"),
    )
    if counter is None or counter.finite or not counter.span.terms or not fn.may_hoist(origin):
        return False
    if counter.step.terms or not counter.only_exit:  # With a `break`, -1 may mean "no limit".
        return False
    at = Builder(loop.preheader, None, origin._replace(hoisted=True))
    ordered = at.emit(ops.LE, fn.const(I128, 0), counter.span.emit(at, I128))
    at.emit(ops.GUARD, ordered, state=loop.entry_state())
    order_test(counter)
    return True


def hoist_range_checks(fn: Func) -> int:
    if not any(has_checks(loop) for loop in canonical_loops(fn).outer_first if not loop.parent):
        return 0
    facts = Facts(fn)
    planner = Planner(facts)
    steering = _steering(facts)
    plans = []
    for check, loop in checks_in_loops(facts):
        if loop.poll is None or not fn.may_hoist(check.origin):
            continue
        induction = facts.inductions[loop]
        reached = () if is_about_size(check) else steering[check.home]
        if reached is None or not all(map(induction.is_invariant, reached)):
            continue
        plan = planner.plan(check, loop, reached)
        if plan is not None:
            plan.tests[:] = [_climb(tests, check, planner, steering) for tests in plan.tests]
            if _is_likely(plan, induction):
                plans.append(plan)

    guards: dict[Loop, dict[Origin, list[Test]]] = {}
    for test in planner.strongest([t for plan in plans for tests in plan.tests for t in tests]):
        guards.setdefault(test.loop, {}).setdefault(test.origin, []).append(test)
    for loop, by_origin in guards.items():
        state = loop.entry_state()
        for origin, together in by_origin.items():
            at = Builder(loop.preheader, None, origin._replace(hoisted=True))
            at.emit(ops.GUARD, planner.emit(together, at), state=state)
    planner.finder.tidy()
    for check, way, tests in plans:
        if any(tests):
            line = max((t.loop for each in tests for t in each), key=lambda x: x.depth).origin.line
            fn.note(check.origin, "hoisted", f"tested once, ahead of the loop at line {line}")
        else:
            fn.note(check.origin, "removed", "it cannot fail")
        discharge(check, way.end)
    return len(plans)


def _climb(tests: list[Test], check: Value, planner: Planner, steering: Steering) -> list[Test]:
    settled, work = [], list(tests)
    for test in work:
        outer, above = test.loop.parent, None
        if outer and outer.poll and len(work) < _MAX_TESTS:
            reached = () if is_about_size(check) else steering[test.loop.preheader]
            if reached is not None:
                above = planner.climb(test._replace(entered=test.entered + reached), check)
        if above is None:
            settled.append(test)
        else:
            work += above
    return settled


def _is_likely(plan: Plan, induction: Induction) -> bool:
    """Whether a correct program can be expected to pass the tests."""
    check, way, tests = plan
    if is_about_size(check):
        return True
    # The offset in `a[i + d]` may be negative on purpose.
    signed = check.op is ops.CHECK_INDEX and way.end == FORWARD and len(tests) == 2
    if signed and tests[0] and len(way.needs[0].terms) > 1:
        return False
    # `if c: out[k] = x; k += 1` needs less room than its worst case.
    upper = way.needs[-1].terms.items() if way.needs and tests[-1] else ()
    for (atom, *_), factor in upper:
        steps = induction.steps(atom) if factor < 0 and atom in induction.starts else None
        if steps and len(steps) > 1 and any(step.const > 0 for step in steps):
            return False
    return True


def _steering(facts: Facts) -> Steering:
    """For each block, the tests of counters and invariants by which its loop may skip it.

    Such a test may be what keeps an index in range. One of the data hardly can be, and is left out.
    """
    tree = dominators(facts.fn)
    steering: Steering = {}
    for loop, induction in facts.inductions.items():
        latch = loop.latch
        for block in induction.blocks:
            if tree.dominates(block, latch):
                steering[block] = ()
                continue
            above = tree.parent[block.id]
            while (inner := facts.loops.of(above)) is not loop and inner is not None:
                above = tree.parent[inner.header.id]
            outer = steering[above]
            own = _tests_on_edge(above, block, induction, facts) if block.preds == [above] else ()
            steering[block] = None if outer is None or own is None else outer + own
    return steering


def _tests_on_edge(
    block: Block, succ: Block, induction: Induction, facts: Facts
) -> tuple[Form, ...] | None:
    end = block.terminator
    if end.op is not ops.BRANCH:
        return ()
    test, holds = strip_negations(end.args[0], block.succs[0] is succ)
    compared = comparison(test, holds)
    if compared is None:
        return () if induction.loop.defines(test) and test.op not in (ops.AND, ops.OR) else None
    op, *operands = compared
    if not all(map(induction.sequence, operands)):
        return ()
    ordered = op is ops.LT or op is ops.LE
    return (*facts.implied_by(test, holds, facts.points[end]),) if ordered else None
