"""Fold constants, apply algebraic rules, and tidy the phis and branches that this settles.

    before                              after
    b0: %a = add %x, i64 1              b0: %b = add %x, i64 3
        %b = add %a, i64 2                  return %b
        %c = lt i64 1, i64 2
        branch %c -> b1, b2
    b1: jump -> b2
    b2: %r = phi b0: %x, b1: %b
        return %r

Each rewrite gives an equal value (`peephole` and `int_rules` say why), or drops an edge that is
never taken. A sweep goes in reverse postorder and cuts dead edges as it meets them, so a chain of
constant branches falls in one go. Later sweeps look only at the users of what has changed, like the
worklist of Graal's canonicalizer.
"""

from __future__ import annotations

from backedge.ir import ops
from backedge.ir.edit import remove_unreachable, split_block
from backedge.ir.graph import Block, Func, Value
from backedge.passes.peephole import simpler
from backedge.passes.simplify_cfg import simplify_cfg
from backedge.passes.simplify_phis import simplify_phis, sole_operand

MAX_ROUNDS = 8  # Only news that travels along a back edge needs another round.


def simplify(fn: Func) -> int:
    return _Simplifier(fn).run()


def fold_branch(block: Block) -> bool:
    """Turn a branch on a constant into a jump, and one on `not c` into one on `c`."""
    branch = block.terminator
    (test,) = branch.args
    if test.op is ops.CONST:
        block.jump(block.succs[0 if test.attr else 1])
        block.terminator.origin = branch.origin
        return True
    if test.op is ops.XOR and test.args[1].int_value == 1:
        branch.set_arg(0, test.args[0])
        branch.attr = None if branch.attr is None else 1 - branch.attr
        block.succs.reverse()
        block.fn.analyses.clear()
        return True
    return False


class _Simplifier:
    def __init__(self, fn: Func) -> None:
        self.fn = fn
        self.changes = 0
        self.settled: set[Value] = set()  # Looked at since their operands last changed.

    def run(self) -> int:
        fn = self.fn
        remove_unreachable(fn)
        for _ in range(MAX_ROUNDS):
            before = self.changes
            self.sweep()
            simplify_phis(fn, self.replace)
            self.changes += simplify_cfg(fn)
            if self.changes == before:
                break
        return self.changes

    def replace(self, value: Value, new: Value) -> None:
        self.settled.difference_update(value.users)
        value.replace_with(new)
        self.changes += 1

    def sweep(self) -> None:
        fn = self.fn
        reached = {fn.entry}
        for block in list(fn.blocks):
            if block not in reached:
                block.terminate(fn.new(ops.JUMP))
                continue
            for phi in list(block.phis):
                found = sole_operand(phi)
                if found is not None:
                    self.replace(phi, found)
            self.visit_values(block)
            if len(block.succs) == 2:
                self.changes += fold_branch(block)
            reached.update(block.succs)
        remove_unreachable(fn)

    def visit_values(self, block: Block) -> None:
        values, settled = block.values, self.settled
        index = 0
        while index < len(values):
            value = values[index]
            if value in settled:
                index += 1
            elif value.op is ops.GUARD and value.args[0].op is ops.CONST:
                self.changes += 1
                if not value.args[0].attr:
                    self.leave_at(value, index)
                    return
                value.remove()
            else:
                settled.add(value)
                found = simpler(self.fn, value)
                if found is None:
                    index += 1
                else:  # New values stand here now, and are looked at next.
                    self.replace(value, found)

    def leave_at(self, guard: Value, index: int) -> None:
        """End a block with an exit in place of a guard that always fails."""
        block = guard.home
        rest = split_block(block, index)
        block.terminate(self.fn.new(ops.EXIT, state=guard.state, origin=guard.origin))
        rest.terminate(self.fn.new(ops.JUMP))
