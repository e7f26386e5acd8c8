"""Make a counted loop of one that tests its counter part of the way through a trip.

    before                      after
    while True:                 while i < n - 1:
        s += a[i]                   s += a[i]
        i += 1                      i += 1
        if i >= n: break            s *= x
        s *= x                  s += a[i]
                                i += 1

The test cuts the trip into a top and a bottom, and the top runs once more than the bottom. HotSpot
peels the *first* top, which moves the header to the cut. There CPython may have no place to resume
from, so the old state's values would have to be carried round in extra phis, along with all else
that crosses the cut. We peel the *last* top instead. The header stays, with its poll, its state and
its phis, and no value needs a new one.

That is legal because the test reads only the counter, so its outcome is known at the top of the
trip. `i + 1 < n` is `i < n - 1` unless something overflows: the sum keeps its check, and the
difference gets one ahead of the loop.
"""

from __future__ import annotations

from functools import partial

from backedge.analysis.induction import Counter, comparison, counter
from backedge.analysis.loops import Loop
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.dominators import dominators
from backedge.ir.edit import split_block
from backedge.ir.graph import Block, Func, Value
from backedge.ir.ops import Op
from backedge.passes.cloner import Cloner, Edit, calls_or_allocates, copy_cost, reshape_loops
from backedge.passes.ssa_repair import repair_ssa
from backedge.passes.unroll import outcome

MAX_COST = 120  # Of the top.


def partial_peel(fn: Func) -> int:
    return reshape_loops(fn, _plan)


def _plan(loop: Loop) -> Edit | None:
    header = loop.header
    if len(header.values) <= 2 and any(succ not in loop for succ in header.succs):
        return None  # Only a poll and a test, as in any `for` loop: it is not worth a closer look.
    found = counter(loop)
    if found is None or has_idle_top(loop, found):
        return None
    op = staying_op(found)
    return None if op is ops.NE else plan_test_at_top(loop, found, op)


def staying_op(found: Counter) -> Op:
    """The comparison that holds while the loop goes on."""
    block = found.block
    compared = comparison(block.terminator.args[0], block.succs[0] is found.body)
    assert compared is not None
    return compared[0]


def has_idle_top(loop: Loop, found: Counter) -> bool:
    """Whether a trip does none of its work before the test."""
    header = loop.header
    test = (loop.poll, found.tested, *header.terminator.args)
    return found.block is header and all(value in test for value in header.values)


def plan_test_at_top(loop: Loop, found: Counter, op: Op) -> Edit | None:
    """The edit that opens each trip with `op` of the counter's phi, and peels the last top.

    `op` must decide as the counter's own test does, with the lower operand first.
    """
    fn = loop.header.fn
    tree = dominators(fn)
    top = [block for block in loop.blocks if not tree.dominates(found.body, block)]
    if found.body is loop.header:
        top = loop.blocks
    if loop.poll is None or found.tested.ty is not found.phi.ty or calls_or_allocates(loop):
        return None
    if copy_cost(top) > MAX_COST or any(inner.header in top for inner in loop.children):
        return None
    ahead = found.first.const - (found.start.int_value or 0)  # `tested` less the phi.
    ty, bound = found.phi.ty, found.bound.int_value
    if not ty.fits(ahead) or (bound is not None and not ty.fits(bound - ahead)):
        return None
    if ahead and bound is None and not fn.may_hoist(found.tested.origin):
        return None
    return partial(_test_at_top, loop, found, top, op, ahead)


def _test_at_top(loop: Loop, found: Counter, top: list[Block], op: Op, ahead: int) -> None:
    header = loop.header
    fn = header.fn
    origin = found.block.terminator.origin
    fn.note(loop.origin, "loop", "made a counted loop, by peeling the last trip up to its test")
    bound = _less(loop, found, ahead)
    leaving = outcome(found, passes=False)
    ends_at_bound = staying_op(found) is ops.NE

    rest = split_block(header, 1)
    last = fn.new_block()
    last.jump(rest)
    operands = (found.phi, bound) if found.rising else (bound, found.phi)
    test = Builder(header, origin=origin).emit(op, *operands)
    header.terminate(fn.new(ops.BRANCH, [test], origin=origin), rest, last)

    cloner = Cloner([rest, *top[1:]])
    cloner.copy([last], folding=True, assume=leaving)
    (rest if found.block is header else found.block).jump(found.body)
    cloner.finish()
    if ends_at_bound:
        repair_ssa({found.phi: {header: found.phi, last: bound}})


def _less(loop: Loop, found: Counter, ahead: int) -> Value:
    """The bound less `ahead`, computed in the preheader."""
    bound = found.bound
    fn = loop.header.fn
    if not ahead:
        return bound
    if bound.int_value is not None:
        return fn.const(bound.ty, bound.int_value - ahead)
    at = Builder(
        loop.preheader, origin=found.tested.origin._replace(check="overflow", hoisted=True)
    )
    return at.emit(ops.SUB_OVF, bound, fn.const(bound.ty, ahead), state=loop.entry_state())
