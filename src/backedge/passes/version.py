"""Give a loop a copy without checks, and choose between the two ahead of it.

    before                                  after
    pre:  jump head                         pre:   branch (0 <= %d and %d + %n <= %len) head, head'
    head: ...                               head:  ...
    body: %k = check.index (%i + %d), %len  body:  load (offset %data, (%i + %d), 8)
          load (offset %data, %k, 8)        head', body': as before

The test is pure and implies every check that the fast loop lacks (`analysis.preconditions`), so no
bet is made and nothing can go wrong: this is for the checks that `predicate` left alone. The price
is code, so an op is copied once at most, within a budget, and only where most of an innermost
loop's checks go. The shape is that of ART's loop versioning.

The pass also tests arrays for overlap, which needs no copy: see `overlap`.
"""

from __future__ import annotations

from backedge.analysis.facts import Facts
from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func
from backedge.passes.checks import CHECKS, discharge
from backedge.passes.cloner import version_loop
from backedge.passes.loop_tests import Plan, Planner, Test, has_checks
from backedge.passes.overlap import separate_arrays

BUDGET = 400  # Ops copied in one function.
_MAX_LOOP = 200
_MAX_SHELL = 40  # Ops around an inner loop that may be copied so that the test runs less often.


def version_loops(fn: Func) -> int:
    return separate_arrays(fn) + _copy_loops(fn)


def _copy_loops(fn: Func) -> int:
    candidates = [loop for loop in canonical_loops(fn).inner_first if _is_candidate(loop)]
    if not candidates:
        return 0
    planner = Planner(Facts(fn))
    budget = BUDGET
    chosen = []
    for inner in sorted(candidates, key=lambda loop: -loop.depth):
        checks = [value for value in inner.values() if value.op in CHECKS]
        plans = [plan for check in checks if (plan := planner.plan(check, inner))]
        if 2 * len(plans) < len(checks) or not any(any(plan.tests) for plan in plans):
            continue
        loop, tests = _outermost(inner, plans, planner)
        if loop.size() > budget:
            fn.note(inner.origin, "loop", "not versioned: the function has grown enough")
            continue
        budget -= loop.size()
        chosen.append((loop, plans, planner.strongest(tests)))

    forks = [planner.emit(tests, Builder(at.preheader, None, at.origin)) for at, _, tests in chosen]
    planner.finder.tidy()
    for (loop, plans, _), fork in zip(chosen, forks, strict=True):
        fn.note(loop.origin, "loop", f"versioned: one copy runs without {len(plans)} of its checks")
        version_loop(loop, fork)
        for check, way, _ in plans:
            fn.note(
                check.origin, "hoisted", f"decided ahead of the loop at line {loop.origin.line}"
            )
            discharge(check, way.end)
    return len(chosen)


def _is_candidate(loop: Loop) -> bool:
    """Beside a call-out, a check costs nothing worth a copy."""
    if loop.children or loop.size() > _MAX_LOOP or not has_checks(loop):
        return False
    return not any(value.op.flags & ops.RAISES for value in loop.values())


def _outermost(inner: Loop, plans: list[Plan], planner: Planner) -> tuple[Loop, list[Test]]:
    """The loop to copy, and its tests: as far out as all of them can go at little cost."""
    loop, limit = inner, inner.size() + _MAX_SHELL
    tests = [(test, plan.check) for plan in plans for each in plan.tests for test in each]
    while loop.parent and len(loop.parent.children) == 1 and loop.parent.size() <= limit:
        above = [(planner.climb(test, check), check) for test, check in tests]
        lifted = [(test, check) for found, check in above for test in found or ()]
        if not lifted or any(found is None for found, _ in above):
            break
        loop, tests = loop.parent, lifted
    return loop, [test for test, _ in tests]
