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
from backedge.analysis.induction import Induction, comparison, strip_negations
from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.dominators import dominators
from backedge.ir.graph import Block, Func, Origin, Value
from backedge.passes.checks import FORWARD, discharge, is_about_size
from backedge.passes.loop_tests import Plan, Planner, Test, checks_in_loops, has_checks

_MAX_TESTS = 12  # For one need of one check, once it has climbed.


def hoist_range_checks(fn: Func) -> int:
    if not any(has_checks(loop) for loop in canonical_loops(fn).outer_first if not loop.parent):
        return 0
    facts = Facts(fn)
    planner = Planner(facts)
    steered = _steered_blocks(facts)
    plans = []
    for check, loop in checks_in_loops(facts):
        if loop.poll is None or not fn.may_hoist(check.origin):
            continue
        avoided = set() if is_about_size(check) else steered
        plan = None if check.block in avoided else planner.plan(check, loop)
        if plan is not None:
            plan.tests[:] = [_climb(tests, check, planner, avoided) for tests in plan.tests]
            if _is_likely(plan, facts.inductions[loop]):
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


def _climb(tests: list[Test], check: Value, planner: Planner, avoided: set[Block]) -> list[Test]:
    settled, work = [], list(tests)
    for test in work:
        outer = test.loop.parent
        may = outer and outer.poll and test.loop.preheader not in avoided and len(work) < _MAX_TESTS
        above = planner.climb(test, check) if may else None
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


def _steered_blocks(facts: Facts) -> set[Block]:
    """The blocks that their loop runs or skips by a test of its counters or of an invariant.

    Such a test may be what keeps an index in range. One of the data hardly can be.
    """
    tree = dominators(facts.fn)
    steered: set[Block] = set()
    for loop, induction in facts.inductions.items():
        latch = loop.latch
        for block in induction.blocks:
            if tree.dominates(block, latch):
                continue
            above = tree.parent[block.id]
            inner = facts.loops.of(above)
            while inner is not loop and inner is not None:
                above = tree.parent[inner.header.id]
                inner = facts.loops.of(above)
            if above in steered or (len(block.preds) == 1 and _steers(above, induction)):
                steered.add(block)
    return steered


def _steers(block: Block, induction: Induction) -> bool:
    if block.terminator.op is not ops.BRANCH:
        return False
    test, _ = strip_negations(block.terminator.args[0], True)
    compared = comparison(test, True)
    if compared is None:
        return not induction.loop.defines(test) or test.op in (ops.AND, ops.OR)
    return all(induction.sequence(operand) for operand in compared[1:])
