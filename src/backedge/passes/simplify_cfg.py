"""Tidy the edges: merge blocks, flatten joins, and drop branches that decide nothing.

    b0: branch %c -> b1, b2          b0: ...b3's values
    b1: jump -> b3             ->
    b2: jump -> b3
    b3: ...

The empty blocks that `canonical_loops` makes (preheaders, latches and exits) are left alone, as is
any other that splits an edge. LLVM removes them for nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from backedge.ir import ops
from backedge.ir.edit import absorb_successor, remove_unreachable
from backedge.ir.graph import Block, Func, Value


def simplify_cfg(fn: Func) -> int:
    """The blocks must be listed in reverse postorder, and are again afterwards."""
    headers = loop_headers(fn)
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


def loop_headers(fn: Func) -> set[Block]:
    """The targets of back edges, given blocks in reverse postorder. It needs no dominators."""
    seen, headers = set(), set()
    for block in fn.blocks:
        seen.add(block)
        for succ in block.succs:
            if succ in seen:
                headers.add(succ)
    return headers


class Diamond(NamedTuple):
    """A branch whose two sides run straight to the same join."""

    fork: Block
    arms: tuple[list[Block], list[Block]]  # If true, and if false. One may have no blocks.
    join: Block

    def operands(self, side: int) -> list[Value]:
        """What the join's phis take from one side."""
        return self.join.phi_args([self.fork, *self.arms[side]][-1])

    def values(self) -> list[Value]:
        return [v for arm in self.arms for block in arm for v in (*block.phis, *block.values)]

    def collapse(self, operands: Sequence[Value]) -> None:
        """Jump from the fork to the join with these operands. The arms must have been emptied."""
        self.fork.jump(self.fork.succs[0])
        last = [self.fork, *self.arms[0]][-1]
        index = self.join.preds.index(last)
        for phi, operand in zip(self.join.phis, operands, strict=True):
            phi.set_arg(index, operand)
        for block in self.arms[1]:
            _retire(block)


def diamond_at(fork: Block) -> Diamond | None:
    arms: tuple[list[Block], list[Block]] = ([], [])
    ends = []
    for arm, block in zip(arms, fork.succs, strict=True):
        while len(block.preds) == len(block.succs) == 1:
            arm.append(block)
            (block,) = block.succs
        ends.append(block)
    return Diamond(fork, arms, ends[0]) if ends[0] is ends[1] else None


def _drop_idle_branch(block: Block) -> bool:
    """Jump, if both arms do nothing on their way to the same place with the same values."""
    diamond = diamond_at(block)
    if diamond is None or diamond.values() or diamond.operands(0) != diamond.operands(1):
        return False
    diamond.collapse(diamond.operands(0))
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
        incoming = block.incoming(pred)
        pred.redirect(block, succ, [incoming.get(arg, arg) for arg in passed])
    _retire(block)
    return True


def _retire(block: Block) -> None:
    """Cut the edges out of a block that nothing reaches any more."""
    block.terminate(block.fn.new(ops.JUMP))
