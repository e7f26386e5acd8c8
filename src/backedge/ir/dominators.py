"""The dominator tree, by Cooper, Harvey and Kennedy's iteration over reverse postorder."""

from __future__ import annotations

from backedge.ir.edit import reverse_postorder
from backedge.ir.graph import Block, Func


class Dominators:
    """Tables are indexed by block id, and cover the reachable blocks."""

    def __init__(self, fn: Func) -> None:
        order = reverse_postorder(fn)
        self._rank = [-1] * fn.block_count
        for rank, block in enumerate(order):
            self._rank[block.id] = rank
        self.parent = [fn.entry] * fn.block_count  # The entry is its own parent.
        known = bytearray(fn.block_count)
        known[fn.entry.id] = changed = True
        while changed:
            changed = False
            for block in order[1:]:
                parent, *others = [pred for pred in block.preds if known[pred.id]]
                for pred in others:
                    parent = self.common(parent, pred)
                changed |= bool(known[block.id]) and self.parent[block.id] is not parent
                changed |= not known[block.id] and len(others) + 1 < len(block.preds)
                self.parent[block.id] = parent
                known[block.id] = True

        self.children: list[list[Block]] = [[] for _ in range(fn.block_count)]
        self._size = [1] * fn.block_count
        for block in order[1:]:
            self.children[self.parent[block.id].id].append(block)
        for block in reversed(order[1:]):
            self._size[self.parent[block.id].id] += self._size[block.id]
        self.preorder: list[Block] = []
        self._position = [-1] * fn.block_count
        stack = [fn.entry]
        while stack:
            block = stack.pop()
            self._position[block.id] = len(self.preorder)
            self.preorder.append(block)
            stack += reversed(self.children[block.id])

    def dominates(self, a: Block, b: Block) -> bool:
        """Whether every path to `b` passes through `a`. A block dominates itself."""
        return 0 <= self._position[b.id] - self._position[a.id] < self._size[a.id]

    def common(self, a: Block, b: Block) -> Block:
        """The nearest block that dominates both."""
        rank, parent = self._rank, self.parent
        while a is not b:
            if rank[a.id] > rank[b.id]:
                a = parent[a.id]
            else:
                b = parent[b.id]
        return a


def dominators(fn: Func) -> Dominators:
    found: Dominators | None = fn.analyses.get(dominators)
    if found is None:
        found = fn.analyses[dominators] = Dominators(fn)
    return found
