"""Edits that span blocks or frame states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from backedge.ir import ops
from backedge.ir.graph import Block, Func, Value


def substitute(fn: Func, value: Value, mapping: dict[Value, Value]) -> Value:
    """`value` as seen through `mapping`.

    A state or recipe that reaches a mapped value is copied, parents first, and the original is left
    alone for its other users. Copies are added to `mapping`, so that they are shared in turn.
    """
    found = mapping.get(value)
    if found is not None:
        return found
    if value.block is not None or not (value.args or value.state):
        return value
    parent = value.state and substitute(fn, value.state, mapping)
    args = [substitute(fn, arg, mapping) for arg in value.args]
    found = value
    if parent is not value.state or args != value.args:
        found = fn.new(value.op, args, value.ty, value.attr, parent, value.origin)
    mapping[value] = found
    return found


def rewrite_inputs(user: Value, mapping: dict[Value, Value]) -> None:
    """Apply `mapping` to one placed value's operands and state, and to no other user's."""
    fn = user.home.fn
    user.set_args([substitute(fn, arg, mapping) for arg in user.args])
    if user.state is not None:
        user.set_state(substitute(fn, user.state, mapping))


def use_blocks(user: Value, value: Value) -> list[Block]:
    """Where `user` needs `value`: a phi needs it at the end of the predecessors that supply it."""
    block = user.home
    if user.op is not ops.PHI:
        return [block]
    return [pred for pred, arg in zip(block.preds, user.args, strict=True) if arg is value]


def split_edge(pred: Block, succ: Block) -> Block:
    """Put an empty block on an edge."""
    fn = pred.fn
    middle = fn.new_block()
    middle.terminate(fn.new(ops.JUMP))
    middle.preds, middle.succs = [pred], [succ]
    pred.succs[pred.succs.index(succ)] = middle
    succ.preds[succ.preds.index(pred)] = middle
    return middle


def split_block(block: Block, index: int) -> Block:
    """Move `values[index:]` and the terminator to a new block, which `block` then jumps to."""
    rest = block.fn.new_block()
    rest.values, block.values = block.values[index:], block.values[:index]
    for value in rest.values:
        value.block = rest
    _take_ending(rest, block)
    block.jump(rest)
    return rest


def absorb_successor(block: Block) -> None:
    """Append the block that `block` alone jumps to. That one is left empty and unreachable."""
    (succ,) = block.succs
    for phi in list(succ.phis):
        phi.replace_with(phi.args[0])
    moved, succ.values, succ.preds = succ.values, [], []
    for value in moved:
        block.insert(value)
    _take_ending(block, succ)
    succ.terminate(block.fn.new(ops.JUMP))


def _take_ending(block: Block, source: Block) -> None:
    block.terminator, block.succs, source.succs = source.terminator, source.succs, []
    del source.terminator
    for succ in block.succs:
        succ.preds[succ.preds.index(source)] = block
    block.terminator.block = block


def merge_edges(block: Block, preds: Sequence[Block]) -> Block:
    """Give some of a block's predecessors a join of their own, which then jumps to the block."""
    join = block.fn.new_block()
    columns = list(zip(*[block.phi_args(pred) for pred in preds], strict=True))
    join.jump(block)
    for phi, column in zip(block.phis, columns, strict=True):
        same = all(arg is column[0] for arg in column)
        phi.add_arg(column[0] if same else join.add_phi(phi.ty, column, phi.origin))
    for pred in preds:
        pred.succs[pred.succs.index(block)] = join
        join.preds.append(pred)
        block.drop_pred(pred)
    return join


def reverse_postorder(fn: Func) -> list[Block]:
    """The reachable blocks, each before its successors except along back edges. Do not edit it."""
    order: list[Block] | None = fn.analyses.get(reverse_postorder)
    if order is None:
        order = []
        seen = bytearray(fn.block_count)
        seen[fn.entry.id] = True
        stack = [(fn.entry, reversed(fn.entry.succs))]
        while stack:
            for succ in stack[-1][1]:
                if not seen[succ.id]:
                    seen[succ.id] = True
                    stack.append((succ, reversed(succ.succs)))
                    break
            else:
                order.append(stack.pop()[0])
        order.reverse()
        fn.analyses[reverse_postorder] = order
    return order


def remove_unreachable(fn: Func) -> int:
    """Delete the blocks that the entry does not reach, and list the rest in reverse postorder."""
    order = reverse_postorder(fn)
    dead = len(fn.blocks) - len(order)
    if dead:
        reachable = set(order)
        discard(block for block in fn.blocks if block not in reachable)
    fn.blocks = list(order)
    return dead


def discard(blocks: Iterable[Block]) -> None:
    """Cut the links from blocks that nothing else reaches or uses. They may be unfinished."""
    values: list[Value] = []
    for block in blocks:
        for succ in block.succs:
            succ.drop_pred(block)
        values += block.phis + block.values
        if hasattr(block, "terminator"):
            values.append(block.terminator)
    for value in values:
        value.unlink()
    for value in values:
        value.block = None


def remove_all(fn: Func, is_dead: Callable[[Value], bool]) -> int:
    """Remove many values in one sweep. Only they may use each other."""
    dead = [v for block in fn.blocks for v in (*block.phis, *block.values) if is_dead(v)]
    touched = dict.fromkeys(value.home for value in dead)
    for value in reversed(dead):
        value.unlink()
    for value in dead:
        value.block = None
    for block in touched:
        block.phis = [phi for phi in block.phis if phi.block is not None]
        block.values = [value for value in block.values if value.block is not None]
    return len(dead)
