"""Apply last the operand that the previous trip is still computing.

    before                              after
    head: %left = phi %first, %best     head: %left = phi %first, %best
          %m = min %up, %left                 %m = min %up, %diagonal
          %best = min %m, %diagonal           %best = min %m, %left

Each trip then waits for one `min` of the last instead of two. Legal because these integer ops are
associative and commutative. It is the loop-carried counterpart of C2's putting invariants together,
and LLVM re-associates neither `min` nor `max`.
"""

from __future__ import annotations

from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func, Value


def regroup_recurrences(fn: Func) -> int:
    changes = 0
    for loop in canonical_loops(fn).inner_first:
        if not loop.children:
            for phi, update in loop.header.incoming(loop.latch).items():
                changes += update.op in (ops.MIN, ops.MAX) and _regroup(update, phi, loop)
    return changes


def _regroup(root: Value, phi: Value, loop: Loop) -> bool:
    waiting = _dependents(phi, loop)
    tree = [root]
    leaves: list[Value] = []
    for node in tree:
        for arg in node.args:
            is_inner = arg.op is root.op and arg.block is root.block and len(arg.users) == 1
            (tree if is_inner else leaves).append(arg)
    late = [leaf for leaf in leaves if leaf in waiting]
    if len(late) != 1 or late[0] in root.args:
        return False
    first, *others = [leaf for leaf in leaves if leaf is not late[0]]
    build = Builder.before(root)
    for leaf in others:
        first = build.emit(root.op, first, leaf)
    root.set_args([first, late[0]])
    return True


def _dependents(phi: Value, loop: Loop) -> set[Value]:
    found, work = {phi}, [phi]
    for value in work:
        for user in value.users:
            if user not in found and user.op is not ops.PHI and loop.defines(user):
                found.add(user)
                work.append(user)
    return found
