"""Find a frame state for a place that has none of its own.

The state of a check stays valid up to the next side effect, since CPython merely does again what
lies between. So it is enough to look back for a check, and to give up at the first effect.
"""

from __future__ import annotations

from collections.abc import Container

from backedge.ir import ops
from backedge.ir.dominators import Dominators
from backedge.ir.graph import Block, Value
from backedge.ir.semantics import REJECT

MAX_BLOCKS = 32  # Between a block and its immediate dominator.


def state_at_end(tree: Dominators, block: Block, ignored: Container[Value] = ()) -> Value | None:
    """A state that is valid at the end of `block`, once the `ignored` effects are removed."""
    while True:
        for value in reversed(block.values):
            if value.op.flags & ops.DEOPTS:
                # Rejecting the arguments would not tell the runtime which check failed.
                return None if value.state and value.state.attr == REJECT else value.state
            if value.op.writes and value not in ignored:
                return None
        if not _is_reached_quietly(tree, block, ignored):
            return None
        block = tree.parent[block.id]


def state_at_top(tree: Dominators, block: Block, ignored: Container[Value] = ()) -> Value | None:
    if not _is_reached_quietly(tree, block, ignored):
        return None
    return state_at_end(tree, tree.parent[block.id], ignored)


def _is_reached_quietly(tree: Dominators, block: Block, ignored: Container[Value]) -> bool:
    """Whether no path to `block` from its immediate dominator has an effect."""
    seen = {tree.parent[block.id]}
    work = list(block.preds)
    for other in work:
        if other not in seen:
            seen.add(other)
            work += other.preds
            if len(seen) > MAX_BLOCKS or any(
                v.op.writes and v not in ignored for v in other.values
            ):
                return False
    return bool(work)
