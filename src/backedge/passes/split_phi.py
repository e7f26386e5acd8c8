"""Compute an op of phis in the predecessors, where it folds away (rows P1 and P2).

    before                                      after
    join: %d = phi b1: i64 0, b2: i64 1         join: %k = phi b1: i64 0, b2: %m
          %k = mul.ovf %d, %m [s]

The op's operands must be phis of its own block or come from above it, so each edge knows them. An
edge *wins* if there the op is a constant, one of its operands, or a value that exists already. The
other edges get a copy. A check is copied only if no effect precedes it in the block; its state is
then valid on the edge too, once the phis in it are replaced by that edge's operands.

Loop headers are left alone: splitting there would hide the counters from the loop passes. This is
split-through-phi from HotSpot's C2.
"""

from __future__ import annotations

from backedge.analysis.forms import EXACT
from backedge.ir import ops
from backedge.ir.dominators import dominators
from backedge.ir.edit import remove_unreachable, split_edge, substitute
from backedge.ir.graph import Block, Func, Value
from backedge.ir.types import PTR, VOID
from backedge.passes.gvn import expression
from backedge.passes.hoist import mark_speculated
from backedge.passes.peephole import simpler
from backedge.passes.simplify_cfg import loop_headers
from backedge.passes.split_if import MAX_VALUES

MAX_EDGES = 8

_FIXED = ops.EFFECT | ops.PINNED | ops.ALLOCATES | ops.RAISES


def split_phi(fn: Func) -> int:
    remove_unreachable(fn)
    headers = loop_headers(fn)
    joins = [b for b in fn.blocks if b.phis and 1 < len(b.preds) <= MAX_EDGES and b not in headers]
    if not joins or sum(len(block.values) for block in fn.blocks) > MAX_VALUES:
        return 0
    splitter = _Splitter(fn)
    return sum(splitter.visit(block) for block in joins)


def _is_candidate(value: Value, block: Block) -> bool:
    local = [arg for arg in value.args if arg.block is block]
    if not local or value.op.flags & _FIXED or value.op.reads:
        return False
    if value.ty is PTR:  # A phi of addresses would hide which array an access is to.
        return False
    if block.terminator in value.users:  # Split-if takes the branch along.
        return False
    return all(
        arg.op is ops.PHI and all(source.op is not ops.UNDEF for source in arg.args)
        for arg in local
    )


class _Splitter:
    def __init__(self, fn: Func) -> None:
        self.fn = fn
        self.tree = dominators(fn)
        self.known_blocks = fn.block_count  # Later ones split edges, and the tree lacks them.

    def visit(self, block: Block) -> int:
        changes = 0
        may_check, after_check = True, False
        for value in list(block.values):
            flags = value.op.flags
            if _is_candidate(value, block) and self.split(value, block, may_check):
                changes += 1
                # An earlier check may be why an exact op fits: none on the edges may rely on that.
                may_check &= not (after_check and value.op in EXACT)
            else:
                may_check &= not flags & ops.EFFECT
                after_check |= bool(flags & ops.DEOPTS)
        return changes

    def split(self, value: Value, block: Block, may_check: bool) -> bool:
        edges = [block.incoming(p) for p in block.preds]
        results = [self.win(value, p, edge) for p, edge in zip(block.preds, edges, strict=True)]
        losses = results.count(None)
        if len(results) - losses <= (len(results) + 1) // 4:
            return False
        if losses and value.state is not None and not (may_check and _suits_edges(value, block)):
            return False
        args = [
            result or self.copy_to_edge(value, pred, edge)
            for result, pred, edge in zip(results, list(block.preds), edges, strict=True)
        ]
        if value.ty is not VOID:
            value.replace_uses(block.add_phi(value.ty, args, value.origin))
        value.remove()
        return True

    def win(self, value: Value, pred: Block, edge: dict[Value, Value]) -> Value | None:
        """What the op comes to on an edge, if that costs nothing."""
        args = [edge.get(arg, arg) for arg in value.args]
        if value.op is ops.GUARD:
            return args[0] if args[0].int_value == 1 else None
        count = len(pred.values)
        trial = pred.insert(self.fn.new(value.op, args, value.ty, value.attr))
        found = simpler(self.fn, trial) or self.existing(trial, pred)
        for scratch in reversed(pred.values[count:]):
            found = None if found is scratch else found
            scratch.remove()
        return found

    def existing(self, trial: Value, pred: Block) -> Value | None:
        while pred.id >= self.known_blocks:
            (pred,) = pred.preds
        key = expression(trial)
        operand = next((arg for arg in trial.args if arg.block is not None), trial)
        for user in operand.users:
            home = user.block
            if home is None or home.id >= self.known_blocks or user is trial:
                continue
            if user.op is trial.op and expression(user) == key and self.tree.dominates(home, pred):
                return user
        return None

    def copy_to_edge(self, value: Value, pred: Block, edge: dict[Value, Value]) -> Value:
        if len(pred.succs) > 1:
            pred = split_edge(pred, value.home)
        args = [edge.get(arg, arg) for arg in value.args]
        state = value.state and substitute(self.fn, value.state, edge)
        copy = pred.insert(self.fn.new(value.op, args, value.ty, value.attr, state, value.origin))
        mark_speculated(copy)
        return copy


def _suits_edges(check: Value, block: Block) -> bool:
    """Whether the edges know all that a check's state names, and are none the worse for it."""
    if any(arg.block is block and arg.op is not ops.PHI for arg in check.inputs()):
        return False
    # An overflow check in an arm would stop a small diamond from becoming a select.
    arms = [pred for pred in block.preds if len(pred.succs) == 1]
    is_small = len(block.preds) == 2 and all(v.op.pure for arm in arms for v in arm.values)
    return not (is_small and check.ty.is_int and check.args[0].ty.is_int)
