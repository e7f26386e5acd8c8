"""Copy a region of the graph: the one mechanism behind peeling, unrolling, versioning and split-if.

    before                  `peel_loop`                 `version_loop`
    pre:  jump head         pre:   jump head'           pre:  branch %test head, head'
    head: ... -> body, out  head': ... -> body', out    head, body:   as before
    body: ... -> head       body': ... -> head          head', body': a loop of their own
    out:  use %x            head, body: as before       out:  use (phi %x, %x')
                            out:   use (phi %x, %x')

A region is a list of blocks in reverse postorder, entered only at the first. It may have any number
of exits. A copy does what the original does, so any edge into the region may go to a copy instead.
Inside a copy, what the region defines is replaced by its copy, in operands, states and recipes
alike, and everything else is shared. Uses after the region are then joined by `repair_ssa`.

This follows ART's superblock cloner, with HotSpot's treatment of several exits. No analysis is
needed or computed, so a pass may copy many disjoint loops of one forest: the `Loop` of a copied
loop, and of loops beside or inside it, keeps the right blocks. Those around it do not.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import fold
from backedge.ir.edit import remove_unreachable, reverse_postorder, split_edge, substitute
from backedge.ir.graph import Block, Func, Value
from backedge.ir.types import VOID
from backedge.passes.ssa_repair import merge_compares, repair_ssa


class Copy(NamedTuple):
    """From the region's blocks and values to what stands for them in one copy."""

    blocks: dict[Block, Block]
    values: dict[Value, Value]


class Cloner:
    """Makes any number of copies of one region. The IR is valid again after `finish`.

    If no edge is left into the original, the caller removes it with `remove_unreachable`.
    """

    verifying = False  # Tests switch this on.

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        self.entry = blocks[0]
        self.fn = self.entry.fn
        self.members = set(blocks)
        self.copies: list[Copy] = []
        self._settled = set(blocks)  # The region and its copies: their uses need no repair.
        rank = {block: index for index, block in enumerate(blocks)}
        self._headers = {b for b in blocks if any(rank.get(p, -1) >= rank[b] for p in b.preds)}

    def copy(
        self,
        entries: Sequence[Block],
        *,
        closed: bool = False,
        folding: bool = False,
        assume: Mapping[Value, Value] | None = None,
    ) -> Copy:
        """Copy the region, and send the edges from `entries` into it to the copy.

        The copy's back edges go to the original, or if `closed` to the copy. With one edge into
        the copy, the first block's phis become their operands. With `folding`, constants are
        folded on the way, and what they make unreachable is not copied. Values in `assume` are
        not copied either, but replaced as it says.
        """
        first = self.fn.new_block()
        first.preds += entries
        copy = Copy({self.entry: first}, dict(assume or {}))
        # For each edge into a copied block, in order, the operands of its phis.
        incoming = {self.entry: [self.entry.phi_args(pred) for pred in entries]}
        open_phis = []
        for block in self.blocks:
            if block not in copy.blocks:
                continue
            if block is self.entry:
                single = not closed and len(entries) == 1 and not self._carries(entries[0])
            else:
                single = folding and len(incoming[block]) == 1 and block not in self._headers
            for index, phi in enumerate(block.phis):
                if phi in copy.values:
                    continue
                if single:
                    copy.values[phi] = incoming[block][0][index]
                else:
                    copy.values[phi] = copy.blocks[block].add_phi(phi.ty, (), phi.origin)
                    open_phis.append((copy.values[phi], incoming[block], index))
            self._copy_values(block, copy, folding)
            for succ in self._copy_terminator(block, copy, folding):
                args = [copy.values.get(arg, arg) for arg in succ.phi_args(block)]
                target = succ
                if succ in self.members and (closed or succ is not self.entry):
                    if succ not in copy.blocks:
                        copy.blocks[succ] = self.fn.new_block()
                    target = copy.blocks[succ]
                    incoming.setdefault(succ, []).append(args)
                else:
                    for phi, arg in zip(succ.phis, args, strict=True):
                        phi.add_arg(arg)
                copy.blocks[block].succs.append(target)
                target.preds.append(copy.blocks[block])
        for phi, edges, index in open_phis:
            phi.set_args([args[index] for args in edges])
        for pred in entries:
            pred.succs[pred.succs.index(self.entry)] = first
            self.entry.drop_pred(pred)
        self.copies.append(copy)
        self._settled.update(copy.blocks.values())
        return copy

    def finish(self) -> list[Value]:
        """Give each use after the region the value from whichever copy ran last, by these phis."""
        definitions = {}
        for block in self.blocks:
            copies = [copy for copy in self.copies if block in copy.blocks]
            for value in (*block.phis, *block.values):
                if value.users and copies:
                    sites = {copy.blocks[block]: copy.values[value] for copy in copies}
                    definitions[value] = {block: value, **sites}
        phis = repair_ssa(definitions, self._settled)
        if self.verifying:
            self._verify()
        return phis

    def _carries(self, pred: Block) -> bool:
        """Whether an edge brings the region's own values back to it, by way of other blocks.

        Those operands need repair, so they must stay operands of phis.
        """
        args = self.entry.phi_args(pred)
        return pred not in self._settled and any(arg.block in self.members for arg in args)

    def _copy_values(self, block: Block, copy: Copy, folding: bool) -> None:
        fn, values, twin = self.fn, copy.values, copy.blocks[block]
        for value in block.values:
            if value in values:
                continue
            args = [values.get(arg, arg) for arg in value.args]
            if folding and value.op is ops.GUARD and args[0].int_value == 1:
                continue
            new = fn.new(value.op, args, value.ty, value.attr, None, value.origin)
            constant = fold(fn, new) if folding else None
            if constant is not None:
                new.unlink()
                values[value] = constant
                continue
            if value.state is not None:
                new.set_state(substitute(fn, value.state, values))
            values[value] = twin.insert(new)

    def _copy_terminator(self, block: Block, copy: Copy, folding: bool) -> list[Block]:
        """End the copy of a block, without edges yet. Returns the successors that it can take."""
        fn, end, succs = self.fn, block.terminator, block.succs
        args = [copy.values.get(arg, arg) for arg in end.args]
        if folding and end.op is ops.BRANCH and args[0].op is ops.CONST:
            new = fn.new(ops.JUMP, origin=end.origin)
            succs = [succs[0 if args[0].attr else 1]]
        else:
            state = end.state and substitute(fn, end.state, copy.values)
            new = fn.new(end.op, args, VOID, end.attr, state, end.origin)
        copy.blocks[block].terminate(new)
        copy.values[end] = new
        return succs

    def _verify(self) -> None:
        """Check that each copy is connected like the original, and uses only its own values."""
        from backedge.ir.verify import InvalidIR, verify  # Users need not wait for this import.

        name = self.fn.name
        if any(pred not in self.members for block in self.blocks[1:] for pred in block.preds):
            raise InvalidIR(f"{name}: the region at {self.entry} has a second entry")
        for copy in self.copies:
            passed_in = [copy.values[phi] for phi in self.entry.phis if phi in copy.values]
            for block, twin in copy.blocks.items():
                if not twin.preds or self.members.intersection(twin.succs) - {self.entry}:
                    raise InvalidIR(f"{name}: {twin} is not connected as {block} is")
                for value in (*twin.values, twin.terminator):
                    for arg in value.inputs():
                        if arg.block in self.members and arg not in passed_in:
                            raise InvalidIR(f"{name}: {value} in {twin} uses the original {arg}")
        if len(reverse_postorder(self.fn)) == len(self.fn.blocks):
            verify(self.fn)


def peel_trip(cloner: Cloner, loop: Loop, assume: Mapping[Value, Value] | None = None) -> Copy:
    """Copy the loop's first trip ahead of it, without the poll. Leaves `finish` to the caller."""
    entries = [pred for pred in loop.header.preds if pred not in loop]
    copy = cloner.copy(entries, folding=True, assume=assume)
    if loop.poll is not None:
        copy.values.pop(loop.poll).remove()
    return copy


def peel_loop(loop: Loop) -> Copy:
    """Peel the first trip. If that never reaches the back edge, the loop becomes unreachable."""
    cloner = Cloner(loop.blocks)
    copy = peel_trip(cloner, loop)
    merge_compares(cloner.finish())
    return copy


def version_loop(loop: Loop, test: Value) -> Copy:
    """Run a canonical loop only if `test` holds in its preheader, and otherwise an exact copy.

    Each gets a new preheader. Their exits are shared until `canonical_loops` runs again.
    """
    fork, header = loop.preheader, loop.header
    fn = header.fn
    if_true = split_edge(fork, header)
    if_false = fn.new_block()
    if_false.jump(header)
    for phi, arg in header.incoming(if_true).items():
        phi.add_arg(arg)
    fork.terminate(fn.new(ops.BRANCH, [test], origin=loop.origin), if_true, if_false)
    cloner = Cloner(loop.blocks)
    copy = cloner.copy([if_false], closed=True)
    merge_compares(cloner.finish())
    return copy


Edit = Callable[[], None]


def reshape_loops(fn: Func, plan: Callable[[Loop], Edit | None]) -> int:
    """Ask `plan` about each loop, inner ones first, and make the edits that it returns.

    All loops that do not contain each other are planned from one analysis, so the forest is built
    once for each level of nesting, not for each loop. Later loops are edited first: a plan can
    name values of the loops before it, and those must be in place to be repaired. Loops that
    the edits make are left alone.
    """
    unplanned = {loop.header for loop in canonical_loops(fn).inner_first}
    count = 0
    waiting = True
    while waiting:
        waiting = False
        edits = []
        changing: set[Loop] = set()
        for loop in canonical_loops(fn).inner_first:
            if not changing.isdisjoint(loop.children):
                changing.add(loop)
                waiting = True
            elif loop.header in unplanned:
                unplanned.remove(loop.header)
                edit = plan(loop)
                if edit is not None:
                    changing.add(loop)
                    edits.append(edit)
        for edit in edits:
            edit()
        if edits:
            remove_unreachable(fn)
        count += len(edits)
    return count


def copy_cost(blocks: Sequence[Block]) -> int:
    """The ops in a copy of the blocks. Jumps are free."""
    return sum(len(block.values) + (len(block.succs) != 1) for block in blocks)


def calls_or_allocates(loop: Loop) -> bool:
    """Whether a trip does something beside which the loop's own overhead is nothing."""
    return any(
        value.op.flags & (ops.RAISES | ops.ALLOCATES) or value.op is ops.CALL_PURE
        for block in loop.blocks
        for value in block.values
    )


class Budget:
    """How many ops a pass may add to a function: a fixed allowance, and its own size again."""

    def __init__(self, fn: Func, allowance: int) -> None:
        self.left = allowance + copy_cost(fn.blocks)

    def spend(self, cost: int) -> bool:
        if cost > self.left:
            return False
        self.left -= cost
        return True
