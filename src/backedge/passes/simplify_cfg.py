"""Tidy the edges: merge blocks, flatten joins, and drop branches that decide nothing.

    b0: branch %c -> b1, b2          b0: ...b3's values
    b1: jump -> b3             ->
    b2: jump -> b3
    b3: ...

The empty blocks that `canonical_loops` makes (preheaders, latches and exits) are left alone, as is
any other that splits an edge. LLVM removes them for nothing.
"""

from __future__ import annotations

from backedge.ir import ops
from backedge.ir.edit import absorb_successor, remove_unreachable
from backedge.ir.graph import Block, Func


def simplify_cfg(fn: Func) -> int:
    """The blocks must be listed in reverse postorder, and are again afterwards."""
    headers = _loop_headers(fn)
    changes = 0
    for block in reversed(fn.blocks):
        if len(block.succs) == 2:
            changes += _drop_idle_branch(block)
    for block in fn.blocks:
        while len(block.succs) == 1 and len(block.succs[0].preds) == 1:
            absorb_successor(block)
            changes += 1
        only_joins = len(block.preds) > 1 and len(block.succs) == 1 and not block.values
        if only_joins and block not in headers and block.succs[0] not in headers:
            changes += _flatten_join(block)
    if changes:
        remove_unreachable(fn)
    return changes


def _loop_headers(fn: Func) -> set[Block]:
    seen, headers = set(), set()
    for block in fn.blocks:
        seen.add(block)
        for succ in block.succs:
            if succ in seen:
                headers.add(succ)
    return headers


def _drop_idle_branch(block: Block) -> bool:
    """Jump, if both arms do nothing on their way to the same place with the same values."""
    ends = []
    for arm in block.succs:
        source = block
        while len(arm.preds) == len(arm.succs) == 1 and not (arm.values or arm.phis):
            source, arm = arm, arm.succs[0]
        ends.append((source, arm))
    (left, join), (right, other) = ends
    if join is not other or join.phi_args(left) != join.phi_args(right):
        return False
    dropped = block.succs[1]
    block.jump(block.succs[0])
    while dropped is not join:
        (following,) = dropped.succs
        _retire(dropped)
        dropped = following
    return True


def _flatten_join(block: Block) -> bool:
    """Send the predecessors of a block that only feeds the phis of another join straight there."""
    (succ,) = block.succs
    if any(succ in pred.succs for pred in block.preds):
        return False
    index = succ.preds.index(block)
    passed = succ.phi_args(block)
    for phi in block.phis:
        if len(phi.users) != sum(user.args[index] is phi for user in succ.phis):
            return False
    for pred in list(block.preds):
        incoming = dict(zip(block.phis, block.phi_args(pred), strict=True))
        pred.redirect(block, succ, [incoming.get(arg, arg) for arg in passed])
    _retire(block)
    return True


def _retire(block: Block) -> None:
    """Cut the edges out of a block that nothing reaches any more."""
    block.terminate(block.fn.new(ops.JUMP))
