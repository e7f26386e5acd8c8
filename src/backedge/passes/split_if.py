"""Send a predecessor straight to its side of a branch that its phi operands decide (row P5).

    before                                  after
    b1:   jump -> join                      b1:   ...join's values, with %r as -1
    b2:   jump -> join                            jump -> skip
    join: %r = phi b1: i64 -1, b2: %i       b2:   jump -> join
          ...                               join: ...
          branch (lt %r, 0) -> skip, use          branch (lt %i, 0) -> skip, use

The predecessors that decide the branch alike share one copy of the block, which does what the block
does and then jumps. Later uses get phis, so the next test of the same thing is decided in its turn.
That dissolves the tag tests after a join of unions, and the truth values that `and`, `or` and
inlined predicates make. A loop header is never copied, so the graph stays reducible.

This is the split-if of HotSpot's C2, known to LLVM as jump threading.
"""

from __future__ import annotations

from backedge.ir import ops
from backedge.ir.builder import fold
from backedge.ir.edit import absorb_successor, remove_unreachable
from backedge.ir.graph import Block, Func, Value
from backedge.passes.cloner import Cloner
from backedge.passes.simplify import fold_branch
from backedge.passes.simplify_cfg import loop_headers
from backedge.passes.simplify_phis import sole_operand

MAX_VALUES = 35_000  # In a function that is split at all.
MAX_BLOCK = 24  # Values in a block that is copied.
MAX_DEPTH = 3  # Ops between the phis and the branch.
MIN_BUDGET = 200  # Values that may be added; a large function may grow by half.


def split_if(fn: Func) -> int:
    remove_unreachable(fn)
    size = sum(len(block.phis) + len(block.values) + 1 for block in fn.blocks)
    budget = max(MIN_BUDGET, size // 2) if size <= MAX_VALUES else 0
    headers = loop_headers(fn)
    changes = 0
    work = [block for block in reversed(fn.blocks) if block not in headers]
    while work and budget > 0:
        block = work.pop()
        if not block.phis or len(block.preds) < 2:
            continue
        while len(block.succs) == 1 and len(block.succs[0].preds) == 1 and _is_small(block):
            absorb_successor(block)
        if len(block.succs) != 2 or block.terminator.args[0].block is not block:
            continue
        outcomes = [_on_edge(block.terminator.args[0], block, i) for i in range(len(block.preds))]
        decided = next((outcome for outcome in outcomes if outcome is not None), None)
        if decided is None:
            continue
        group = [p for p, outcome in zip(block.preds, outcomes, strict=True) if outcome is decided]
        if len(group) == len(block.preds):
            block.terminator.args[0].replace_with(decided)
        elif _is_small(block):
            count = fn.value_count
            work += _split_off(block, group, decided, None not in outcomes)
            budget -= fn.value_count - count
        else:
            continue
        changes += 1
    for block in fn.blocks if changes else ():
        if len(block.succs) == 2:
            fold_branch(block)
    remove_unreachable(fn)
    return changes


def _is_small(block: Block) -> bool:
    return len(block.values) <= MAX_BLOCK


def _on_edge(value: Value, block: Block, edge: int, depth: int = MAX_DEPTH) -> Value | None:
    """The constant that a value has when `block` is entered by its predecessor number `edge`."""
    if value.block is block and value.op is ops.PHI:
        value = value.args[edge]
    elif value.block is block and depth and value.args:
        args = [_on_edge(arg, block, edge, depth - 1) for arg in value.args]
        known = [arg for arg in args if arg is not None]
        if len(known) < len(args):
            return None
        trial = block.fn.new(value.op, known, value.ty, value.attr)
        constant = fold(block.fn, trial)
        trial.unlink()
        return constant
    return value if value.op is ops.CONST else None


def _split_off(block: Block, group: list[Block], outcome: Value, is_last: bool) -> list[Block]:
    """Give `group` a copy of the block. Returns the blocks that may now be split further.

    `is_last` says that the other predecessors all take the other side.
    """
    test = block.terminator.args[0]
    cloner = Cloner([block])
    copy = cloner.copy(group, folding=True, assume={test: outcome}).blocks[block]
    if is_last:  # Before the repair, which would put phis where the dead edge ends.
        block.jump(block.succs[outcome.attr])
    cloner.finish()
    if is_last:
        test.replace_with(block.fn.const(test.ty, not outcome.attr))
    for half in (block, copy):
        for phi in list(half.phis):
            found = sole_operand(phi)
            if found is not None:
                phi.replace_with(found)
    return [copy, block]
