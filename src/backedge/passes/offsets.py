"""Add the invariant part of an address ahead of the loop (C2's re-association of addresses).

    before                              after
                                        pre:  %base = offset %data, %d, 8
    body: %j = add %d, %i               body: %p = offset %base, %i, 8
          %p = offset %data, %j, 8

Likewise for a subtraction, and for `a[i, j]` where only `i` varies. Legal because addresses wrap,
and the ones in between need not lie in the array. An index that is still checked is the result of
its check, so it stays whole. A constant stays last, where the machine adds it for nothing.

LLVM's strength reduction goes on from here, so this does only what saves an instruction outright.
`last_trip` does the other half of C2's reorganisation of offsets.
"""

from __future__ import annotations

from backedge.analysis.forms import OPERATIONS, WRAPPING
from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func, Value
from backedge.passes.last_trip import recompute_last_trip


def reorganise_offsets(fn: Func) -> int:
    changes = 0
    for loop in canonical_loops(fn).inner_first:
        for value in () if loop.children else loop.values():
            if value.op is ops.OFFSET and not loop.defines(value.args[2]):
                changes += _swap_axes(value, loop) or _split_index(value, loop)
    return changes + recompute_last_trip(fn)


def _swap_axes(address: Value, loop: Loop) -> bool:
    row, index, stride = address.args
    if row.op is not ops.OFFSET or not loop.defines(row) or len(row.users) > 1:
        return False
    base, varying, row_stride = row.args
    if index.op is ops.CONST or loop.defines(index) or loop.defines(base):
        return False
    column = Builder(loop.preheader, origin=address.origin).emit(ops.OFFSET, base, index, stride)
    address.set_args([column, varying, row_stride])
    return True


def _split_index(address: Value, loop: Loop) -> bool:
    base, index, stride = address.args
    if loop.defines(base) or not (index.op.pure and index.op in OPERATIONS and loop.defines(index)):
        return False
    op = WRAPPING[OPERATIONS[index.op]]
    fixed_first = not loop.defines(index.args[0])
    fixed, varying = index.args if fixed_first else index.args[::-1]
    if op is ops.MUL or loop.defines(fixed) or fixed.op is ops.CONST:
        return False
    if any(user.block is not None and user.op is not ops.OFFSET for user in index.users):
        return False
    ahead = Builder(loop.preheader, origin=address.origin)
    backwards = ahead.emit(ops.SUB, ahead.fn.i64(0), stride) if op is ops.SUB else stride
    fixed_stride, stride = (stride, backwards) if fixed_first else (backwards, stride)
    address.set_args([ahead.emit(ops.OFFSET, base, fixed, fixed_stride), varying, stride])
    return True
