"""The parts of a function that run less often than the code that leads to them.

A block is *doomed* if no return can be reached from it: every path ends in a raise or another
exit. As in ART's code sinking, that makes it cold. So does a branch that is almost never taken.
"""

from __future__ import annotations

from backedge.analysis.loops import Loop, loops
from backedge.ir import ops
from backedge.ir.dominators import dominators
from backedge.ir.graph import Block, Func, Value

RARE = 0.001


class Regions:
    """Tables are indexed by block id."""

    def __init__(self, fn: Func) -> None:
        self.tree = tree = dominators(fn)
        self.forest = loops(fn)
        self._needed_at: dict[Value, Block | None] = {}
        returns = bytearray(fn.block_count)
        work = [block for block in fn.blocks if block.terminator.op is ops.RETURN]
        for block in work:
            if not returns[block.id]:
                returns[block.id] = True
                work += block.preds
        # The nearest dominator that begins a cold region, and the nearest that leaves a loop.
        self.cold_entry: list[Block | None] = [None] * fn.block_count
        self._loop_exit: list[Block | None] = [None] * fn.block_count
        for block in tree.preorder[1:]:
            parent = tree.parent[block.id]
            around = self.forest.of(parent)
            leaves = around is not None and block not in around
            # The one way out of a long loop is seldom taken, but what follows it is not cold.
            cold = returns[parent.id] > returns[block.id] or (not leaves and _is_rare(block))
            self.cold_entry[block.id] = block if cold else self.cold_entry[parent.id]
            self._loop_exit[block.id] = block if leaves else self._loop_exit[parent.id]

    def entry(self, home: Block, use: Block) -> Block | None:
        """The first block of a region that holds `use`, and runs less often than `home`.

        That is the way out of the loops round `home`, or else a cold region. `home` dominates
        `use`.
        """
        loop = self.forest.of(home)
        if loop is not None and use not in loop:
            while loop.parent is not None and use not in loop.parent:
                loop = loop.parent
            return self._way_out(loop, use)
        widest = None
        found = self.cold_entry[use.id]
        while found is not None and found is not self.cold_entry[home.id]:
            if self.forest.of(found) is loop:
                widest = found
            found = self.cold_entry[self.tree.parent[found.id].id]
        return widest

    def _way_out(self, loop: Loop, use: Block) -> Block:
        while True:
            found = self._loop_exit[use.id]
            assert found is not None
            use = self.tree.parent[found.id]
            if use in loop:
                return found

    def place(self, entry: Block, uses: list[Block]) -> Block:
        """The last block that all of a region's `uses` come after, outside the region's loops."""
        target = uses[0]
        for use in uses:
            target = self.tree.common(target, use)
        while self.forest.of(target) is not self.forest.of(entry) and target is not entry:
            target = self.tree.parent[target.id]
        return target

    def needed_at(self, floating: Value) -> Block | None:
        """The nearest block that dominates all users of a state or recipe, if it has any."""
        if floating not in self._needed_at:
            found = None
            for user in floating.users:
                block = user.block or self.needed_at(user)
                if block is not None:
                    found = block if found is None else self.tree.common(found, block)
            self._needed_at[floating] = found
        return self._needed_at[floating]

    def is_dead_end(self, entry: Block) -> bool:
        """Whether `entry` dominates all that can run after it."""
        work = [entry]
        for block in work:
            work += self.tree.children[block.id]
            if any(succ is entry or not self.tree.dominates(entry, succ) for succ in block.succs):
                return False
        return True


def _is_rare(block: Block) -> bool:
    if len(block.preds) != 1:
        return False
    (pred,) = block.preds
    chance = pred.terminator.attr if pred.terminator.op is ops.BRANCH else None
    return chance is not None and (chance if block is pred.succs[0] else 1 - chance) < RARE
