"""Run a loop's first trips in a copy, so that the loop can drop the tests that they settle.

    before                                    after
    s = 0                                     s = 0
    for x in a:                               if len(a):
        if s is an int: s = float(s) + x          s = float(s) + a[0]
        else:           s = s + x                 for x in a[1:]: s = s + x

`peel_for_types` looks for header phis, type tags above all, that are constant or invariant after a
trip or two and then decide a test. A tag that only states use decides nothing. A tag may also
settle at an unknown time, as in `if x > best: best = x`. Then the copy is a loop itself, which
hands over to the original on the first trip that ends with the tag settled.

Only tests in innermost loops count. When `total = 0` accumulates across a nest, the inner loop is
peeled, and its peeled trip tests the tag once for each outer trip. Peeling the outer loop too would
save that one test and double the nest, and would not even settle the tag, because the inner loop
may run no trips.

`peel_invariant_exits` is ART's peeling. An invariant exit that every trip tests is taken on the
first trip or never, and likewise an invariant check that may not be hoisted.

Both are legal because a copy does what the original does. The peeled trip keeps the loop's test,
so nothing in it runs unless it would have.
"""

from __future__ import annotations

from functools import partial

from backedge.analysis.induction import counter
from backedge.analysis.loops import Loop, loops
from backedge.analysis.settling import (
    Known,
    Trip,
    incoming_constants,
    run_trip,
    steady_trip,
    tested_phis,
)
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import split_edge
from backedge.ir.graph import Block, Func, Value
from backedge.ir.types import I8
from backedge.passes.cloner import (
    Budget,
    Cloner,
    Edit,
    calls_or_allocates,
    copy_cost,
    peel_loop,
    peel_trip,
    reshape_loops,
)
from backedge.passes.ssa_repair import merge_compares
from backedge.passes.unroll import MAX_COST_BY_TWO

MAX_TRIPS = 2  # Enough for `previous, current = current, x`.
MAX_COST = 600  # Of the trips peeled from one loop to settle its types.
# Of a loop that is copied for less: ART's 17 ops, given that `a[i]` alone is three or more here.
SMALL = 60


def peel_for_types(fn: Func) -> int:
    return reshape_loops(fn, partial(_plan_for_types, Budget(fn, MAX_COST)))


def _plan_for_types(budget: Budget, loop: Loop) -> Edit | None:
    candidates = tested_phis(loop)
    if not candidates:
        return None
    header = loop.header
    fn = header.fn
    entering = header.incoming(loop.preheader).items()
    known = {phi: value for phi, value in entering if phi.ty.is_int}
    steady = [steady_trip(loop, {phi: known[phi] for phi in candidates})]  # By trips peeled.
    while len(steady) <= MAX_TRIPS and not all(phi in steady[-1].start for phi in candidates):
        known = run_trip(loop, known).end
        steady.append(steady_trip(loop, known))
    gains = [_gain(trip) for trip in steady]
    trips = gains.index(max(gains))
    cost = copy_cost(loop.blocks)

    if len(steady) > 1 and cost <= SMALL and not loop.children and not calls_or_allocates(loop):
        late = _settling_late(loop, candidates, steady[1], max(gains))
        if late is not None and budget.spend(cost):
            return partial(_peel_until, loop, *late)
    settled = steady[trips].start
    tags = [phi for phi in candidates if phi.ty is I8]
    if not gains[trips] or (trips and tags and not any(tag in settled for tag in tags)):
        return None  # While the types keep changing, a settled payload or flag is worth little.
    if trips == 1 and cost <= MAX_COST_BY_TWO and (found := counter(loop)) and found.trips:
        trips = 2  # An even count stays even, for vectors and for `unroll_by_two`.
    if trips * cost > MAX_COST or not budget.spend(trips * cost):
        fn.note(
            loop.origin, "loop", "too large to peel, so a variable's type is tested on each trip"
        )
        return None
    return partial(_peel_trips, loop, trips, settled)


def _gain(trip: Trip) -> int:
    """How many tests in innermost loops are decided."""
    around = [loops(test.home.fn).of(test.home) for test in trip.decided]
    return sum(loop is not None and not loop.children for loop in around)


def _settling_late(
    loop: Loop, candidates: list[Value], second: Trip, to_beat: int
) -> tuple[Value, Known] | None:
    """The best tag that keeps some value once it has it, and all that is known from then on."""
    best = None
    for tag in candidates:
        if tag.ty is I8 and tag not in second.start:
            for constant in incoming_constants(loop, tag):
                trip = steady_trip(loop, {**second.start, tag: constant})
                branches = [test for test in trip.decided if test.op is ops.BRANCH]
                saves_branch = any(test not in second.decided for test in branches)
                if tag in trip.start and saves_branch and len(trip.decided) > to_beat:
                    best, to_beat = (tag, trip.start), len(trip.decided)
    return best


def _peel_trips(loop: Loop, trips: int, settled: Known) -> None:
    if trips:
        cloner = Cloner(loop.blocks)
        for _ in range(trips):
            if _is_entered(loop):
                peel_trip(cloner, loop)
        merge_compares(cloner.finish())
        what = "the first trip" if trips == 1 else f"the first {trips} trips"
        cloner.fn.note(loop.origin, "loop", f"peeled {what}, after which types and flags are fixed")
    _settle(loop, settled)


def _peel_until(loop: Loop, tag: Value, settled: Known) -> None:
    header, latch = loop.header, loop.latch
    cloner = Cloner(loop.blocks)
    copy = cloner.copy([loop.preheader], closed=True)
    merge_compares(cloner.finish())

    first = copy.blocks[header]
    fork = split_edge(copy.blocks[latch], first)
    again = split_edge(fork, first)
    carried = first.phi_args(again)
    onward = cloner.fn.new_block()
    onward.jump(header)
    for phi, value in zip(header.phis, carried, strict=True):
        phi.add_arg(value)
    at = Builder(fork, origin=loop.origin)
    test = at.emit(ops.EQ, carried[header.phis.index(tag)], settled[tag])
    fork.terminate(at.fn.new(ops.BRANCH, [test], origin=loop.origin), onward, again)
    at.fn.note(loop.origin, "loop", "split in two: before and after a variable changes its type")
    _settle(loop, settled)


def _is_entered(loop: Loop) -> bool:
    return any(pred not in loop for pred in loop.header.preds)


def _settle(loop: Loop, settled: Known) -> None:
    if _is_entered(loop):
        for phi, value in settled.items():
            phi.replace_with(value)


def peel_invariant_exits(fn: Func) -> int:
    return reshape_loops(fn, _plan_for_exits)


def _plan_for_exits(loop: Loop) -> Edit | None:
    if loop.children or copy_cost(loop.blocks) > SMALL or calls_or_allocates(loop):
        return None
    fn = loop.header.fn
    written = loop.writes()
    invariant: set[Value] = set()
    checks = []
    exits = []

    def is_invariant(value: Value) -> bool:
        return all(arg in invariant or not loop.defines(arg) for arg in value.args)

    for block in filter(loop.runs_every_trip, loop.blocks):
        for value in block.values:
            op = value.op
            if not (op.flags & ops.EFFECT or op.reads & written) and is_invariant(value):
                invariant.add(value)
                if op.flags & ops.DEOPTS and not fn.may_hoist(value.origin):
                    checks.append(value)
        if any(succ not in loop for succ in block.succs) and is_invariant(block.terminator):
            exits.append(block)
    return partial(_peel_exits, loop, checks, exits) if checks or exits else None


def _peel_exits(loop: Loop, checks: list[Value], exits: list[Block]) -> None:
    copy = peel_loop(loop)
    loop.header.fn.note(loop.origin, "loop", "peeled the first trip, to make invariant tests once")
    if not _is_entered(loop):
        return
    for check in checks:
        if check.users:
            check.replace_uses(copy.values[check])
        check.remove()
    for block in exits:
        block.jump(block.succs[block.succs[0] not in loop])
