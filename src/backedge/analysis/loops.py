"""The loop forest. Graphs are reducible: the front end makes them so, and passes keep them so."""

from __future__ import annotations

from backedge.ir import ops
from backedge.ir.dominators import dominators
from backedge.ir.edit import (
    merge_edges,
    remove_unreachable,
    reverse_postorder,
    split_edge,
    substitute,
)
from backedge.ir.graph import NOWHERE, Block, Func, Origin, Value


class Loop:
    """A natural loop. `preheader` and `latch` need the form that `canonical_loops` gives."""

    def __init__(self, header: Block) -> None:
        self.header = header
        self.parent: Loop | None = None
        self.children: list[Loop] = []
        self.blocks: list[Block] = []  # In reverse postorder, with those of inner loops.
        self.members: set[Block] = set()
        self.depth = 1

    def __repr__(self) -> str:
        return f"loop({self.header})"

    def __contains__(self, block: Block) -> bool:
        return block in self.members

    def defines(self, value: Value) -> bool:
        return value.block in self.members

    @property
    def preheader(self) -> Block:
        (block,) = [pred for pred in self.header.preds if pred not in self.members]
        return block

    @property
    def latch(self) -> Block:
        (block,) = [pred for pred in self.header.preds if pred in self.members]
        return block

    def exits(self) -> list[tuple[Block, Block]]:
        """The edges that leave the loop."""
        return [(b, succ) for b in self.blocks for succ in b.succs if succ not in self.members]

    def values(self) -> list[Value]:
        return [value for block in self.blocks for value in block]

    def size(self) -> int:
        return sum(len(block.values) + 1 for block in self.blocks)

    def writes(self) -> int:
        """The classes of memory that a trip may write."""
        classes = 0
        for block in self.blocks:
            for value in block.values:
                classes |= value.op.writes
        return classes

    def runs_every_trip(self, block: Block) -> bool:
        """Whether each trip that reaches the back edge has run `block`."""
        return dominators(block.fn).dominates(block, self.latch)

    @property
    def poll(self) -> Value | None:
        """The poll that opens the header, and whose state resumes at the top of a trip.

        Every loop has one until strip-mining.
        """
        values = self.header.values
        return values[0] if values and values[0].op is ops.POLL else None

    @property
    def origin(self) -> Origin:
        """Where the loop is in the source."""
        origins = [value.origin for value in (*self.header.values, self.header.terminator)]
        return next((origin for origin in origins if origin.line), NOWHERE)

    def entry_state(self) -> Value | None:
        """A new state, valid at the end of the preheader, that has CPython run the whole loop."""
        poll = self.poll
        if poll is None or poll.state is None:
            return None
        header = self.header
        first = header.incoming(self.preheader)
        return substitute(header.fn, poll.state, first)


class Loops:
    def __init__(self, fn: Func) -> None:
        order = reverse_postorder(fn)
        tree = dominators(fn)
        self.innermost: list[Loop | None] = [None] * fn.block_count  # By block id.
        self.inner_first: list[Loop] = []
        for header in reversed(order):
            latches = [pred for pred in header.preds if tree.dominates(header, pred)]
            if latches:
                self._collect(Loop(header), latches)
        self.outer_first = self.inner_first[::-1]
        for loop in self.outer_first:
            if loop.parent is not None:
                loop.parent.children.append(loop)
                loop.depth = loop.parent.depth + 1
        for block in order:
            around = self.innermost[block.id]
            while around is not None:
                around.blocks.append(block)
                around.members.add(block)
                around = around.parent

    def _collect(self, loop: Loop, work: list[Block]) -> None:
        """Walk back from the latches, stepping over the inner loops that are already known."""
        self.inner_first.append(loop)
        self.innermost[loop.header.id] = loop
        while work:
            block = work.pop()
            inner = self.innermost[block.id]
            if inner is None:
                self.innermost[block.id] = loop
                work += block.preds
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                work += inner.header.preds

    def of(self, block: Block) -> Loop | None:
        return self.innermost[block.id]

    def depth(self, block: Block) -> int:
        loop = self.innermost[block.id]
        return loop.depth if loop else 0


def loops(fn: Func) -> Loops:
    """The loops of a function that has no unreachable blocks."""
    found: Loops | None = fn.analyses.get(loops)
    if found is None:
        found = fn.analyses[loops] = Loops(fn)
    return found


def canonical_loops(fn: Func) -> Loops:
    """The loops, each given a preheader that only jumps to it, one latch, and exits of its own."""
    if canonical_loops not in fn.analyses:
        remove_unreachable(fn)
        for loop in loops(fn).inner_first:
            header = loop.header
            outside = [pred for pred in header.preds if pred not in loop]
            latches = [pred for pred in header.preds if pred in loop]
            if len(outside) > 1 or len(outside[0].succs) > 1:
                merge_edges(header, outside)
            if len(latches) > 1:
                merge_edges(header, latches)
        for loop in loops(fn).inner_first:
            for block in loop.blocks:
                for target in list(block.succs):
                    if len(block.succs) > 1 and target not in loop and len(target.preds) > 1:
                        split_edge(block, target)
        fn.analyses[canonical_loops] = True
    return loops(fn)
