"""Test once, ahead of a nest, that the arrays it writes are apart from the others that it uses.

    before                          after
                                    pre:  guard (%a_end <= %b_start or %b_end <= %a_start) [entry]
    body: %x = load (a + 8*%j)      body: %x = load (a + 8*%j) {(0, (1,))}
          store (b + 8*%j), %x            store (b + 8*%j), %x {(1, (0,))}

Every access is within its array's extent, since its checks passed. So with the extents apart,
accesses get scopes that tell LLVM and `loads` so: values stay in registers across stores, and a
vector loop needs no tests of its own each time that it starts. A lone loop gains nothing over
those tests, and is left to LLVM.

The guard is a bet like any hoisted check. It is lost to arrays that are the same, or interleaved,
and the nest is then compiled without scopes: no second copy waits for that case.

A scope holds for all runs of its accesses. So the nest must be outermost, or a call-out, which no
access moves across, must separate one run of it from the next.
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import combinations

from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func, Value

MAX_PAIRS = 8


def separate_arrays(fn: Func) -> int:
    forest = canonical_loops(fn)
    work = [loop for loop in forest.outer_first if loop.parent is None]
    changes = 0
    for loop in work:
        if not loop.children:
            continue
        calls = [v for block in loop.blocks for v in block.values if v.op.flags & ops.RAISES]
        if not calls:
            changes += _separate(fn, loop)
        elif any(loop.runs_every_trip(call.home) for call in calls):
            work += loop.children
    return changes


def _separate(fn: Func, loop: Loop) -> bool:
    origin = loop.origin._replace(check="apart")
    if loop.poll is None or not fn.may_hoist(origin):
        return False
    accesses: dict[Value, list[Value]] = {}  # By the `array.data` that they start from.
    for access in loop.values():
        if access.op is ops.LOAD or access.op is ops.STORE:
            data = access.args[0]
            while data.op is ops.OFFSET:
                data = data.args[0]
            known = data.op is ops.ARRAY_DATA and data.args[0].op is ops.CHECK_ARRAY
            if known and not loop.defines(data) and access.attr is None:
                accesses.setdefault(data, []).append(access)
    pairs = [pair for pair in combinations(accesses, 2) if _may_conflict(*pair, accesses)]
    if not 0 < len(pairs) <= MAX_PAIRS:
        return False

    extents = {
        data: _extent(data, accesses[data][0]) for data in accesses if _partners(data, pairs)
    }
    at = Builder(loop.preheader, None, origin._replace(hoisted=True))
    apart = []
    for a, b in pairs:
        (a_start, a_end), (b_start, b_end) = extents[a], extents[b]
        below, above = at.emit(ops.ULE, a_end, b_start), at.emit(ops.ULE, b_end, a_start)
        apart.append(at.emit(ops.OR, below, above))
    at.emit(ops.GUARD, reduce(partial(at.emit, ops.AND), apart), state=loop.entry_state())
    scopes = {data: start.id for data, (start, _) in extents.items()}  # New, so this nest's own.
    for data, scope in scopes.items():
        for access in accesses[data]:
            access.attr = (scope, tuple(scopes[other] for other in _partners(data, pairs)))
    fn.note(loop.origin, "loop", "its arrays are tested for overlap once, ahead of it")
    return True


def _may_conflict(a: Value, b: Value, accesses: dict[Value, list[Value]]) -> bool:
    one_array = a.args[0].args[0] is b.args[0].args[0]
    return not one_array and any(access.op is ops.STORE for access in accesses[a] + accesses[b])


def _partners(data: Value, pairs: list[tuple[Value, Value]]) -> list[Value]:
    return [b if a is data else a for a, b in pairs if data in (a, b)]


def _extent(data: Value, access: Value) -> tuple[Value, Value]:
    """The addresses from the first byte of an array to past its last. Strides may be negative."""
    fn, (header,) = data.home.fn, data.args
    at = Builder(data.home, data.home.values.index(data) + 1, data.origin)
    size = (access.args[1] if access.op is ops.STORE else access).ty.bits // 8
    start = at.emit(ops.ADDRESS, data)
    end = at.emit(ops.ADD, start, fn.i64(size))
    _, rank, unit_stride = header.attr
    for axis in range(rank):
        last = at.emit(ops.ADD, at.emit(ops.ARRAY_DIM, header, attr=axis), fn.i64(-1))
        if unit_stride and axis == rank - 1:
            end = at.emit(ops.ADD, end, at.emit(ops.MUL, last, fn.i64(size)))
            continue
        reach = at.emit(ops.MUL, last, at.emit(ops.ARRAY_STRIDE, header, attr=axis))
        start = at.emit(ops.ADD, start, at.emit(ops.MIN, reach, fn.i64(0)))
        end = at.emit(ops.ADD, end, at.emit(ops.MAX, reach, fn.i64(0)))
    return start, end
