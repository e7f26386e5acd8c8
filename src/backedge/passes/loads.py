"""Reuse array elements that are already in a register, and drop stores that change nothing.

    before                          after
    yes:  store %p, %x              yes:  store %p, %x
          jump join                       jump join
    no:   %y = load %p              no:   %y = load %p
          jump join                       jump join
    join: %z = load %p              join: %z = phi yes: %x, no: %y

One walk in reverse postorder keeps a table of the elements whose contents are known, as LLVM's
EarlyCSE does. A store strikes out what it may overlap; a poll or a call-out strikes out everything.
A load in a join is looked up in each predecessor's table, which is C2's split through phi.
`carry` does the same for the back edge.

A store goes if the element holds that value already, or if it is overwritten before anything can
read it. A check can: CPython takes over when it fails.
"""

from __future__ import annotations

from collections.abc import Hashable

from backedge.analysis.aliasing import Access, Addresses, content, may_overlap
from backedge.analysis.loops import Loop, canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import reverse_postorder, split_edge
from backedge.ir.graph import Block, Func, Value
from backedge.passes.carry import carry_loads, copy_across_edge, may_vectorize

MAX_KNOWN = 32

Table = dict[Hashable, tuple[Access, Value]]


def optimize_loads(fn: Func) -> int:
    if not any(v.op is ops.LOAD or v.op is ops.STORE for b in fn.blocks for v in b.values):
        return 0
    return _Walk(fn).run() + carry_loads(fn)


def _without(table: Table, access: Access) -> Table:
    return {key: entry for key, entry in table.items() if not may_overlap(entry[0], access)}


def _remember(table: Table, access: Access, value: Value) -> None:
    table[access.key] = access, value
    if len(table) > MAX_KNOWN:
        del table[next(iter(table))]


class _Walk:
    def __init__(self, fn: Func) -> None:
        self.fn = fn
        self.forest = canonical_loops(fn)
        self.addresses = Addresses()
        self.ahead = Addresses()  # Of stores whose operands are yet to be visited.
        self.at_end: dict[Block, Table] = {}
        self.vectorizes: dict[Loop, bool] = {}
        self.changes = 0

    def run(self) -> int:
        for block in reverse_postorder(self.fn):
            loop = self.forest.of(block)
            if loop is not None and block is loop.header:
                self._visit(block, self._through_every_trip(loop), False)
            else:
                self._visit(block, self._on_every_edge(block), len(block.preds) > 1)
        return self.changes

    def _on_every_edge(self, block: Block) -> Table:
        first, *others = [self.at_end[pred] for pred in block.preds] or [{}]
        return {key: e for key, e in first.items() if all(t.get(key) is e for t in others)}

    def _through_every_trip(self, loop: Loop) -> Table:
        known = dict(self.at_end[loop.preheader])
        for block in loop.blocks if known else ():
            for value in block.values:
                if value.op is ops.STORE:
                    known = _without(known, self.ahead.access(value))
                elif value.op.writes & ops.DATA:
                    return {}
        return known

    def _visit(self, block: Block, known: Table, splits: bool) -> None:
        unread: Table = {}  # Stores of this block.
        stored: list[Access] = []
        certain = True  # Whether each path into the block gets this far.
        for value in list(block.values):
            op = value.op
            if op is not ops.LOAD and op is not ops.STORE:
                if op.flags & ops.EXITS or op.reads & ops.DATA:
                    unread, certain = {}, False
                if op.writes & ops.DATA:
                    known, splits = {}, False
                continue
            access = self.addresses.access(value)
            _, held = known.get(access.key, (None, None))
            if op is ops.LOAD:
                if held is None:
                    unread = _without(unread, access)
                    if splits and not any(may_overlap(access, other) for other in stored):
                        held = self._split(value, access, certain)
                    _remember(known, access, held or value)
                if held is not None:
                    value.replace_with(held)
                    self.changes += 1
            elif held is content(value):
                value.remove()
                self.changes += 1
            else:
                if access.key in unread:
                    unread[access.key][1].remove()
                    self.changes += 1
                known = _without(known, access)
                _remember(known, access, content(value))
                _remember(unread, access, value)
                stored.append(access)
                splits &= len(stored) < MAX_KNOWN
        self.at_end[block] = known

    def _split(self, load: Value, access: Access, certain: bool) -> Value | None:
        """A phi that stands for a load in a join, if enough predecessors know the element."""
        join = load.home
        if any(atom.block is join and atom.op is not ops.PHI for atom in access.address.atoms()):
            return None
        edges = [join.incoming(pred) for pred in join.preds]
        entries = [
            self.at_end[pred].get(self.addresses.across_edge(access, incoming).key)
            for pred, incoming in zip(join.preds, edges, strict=True)
        ]
        missing = entries.count(None)
        if missing > 1 or (missing and not (certain and self._may_add_load(join))):
            return None
        found = []
        for pred, incoming, entry in zip(list(join.preds), edges, entries, strict=True):
            if entry is not None:
                found.append(entry[1])
                continue
            if len(pred.succs) > 1:
                table, pred = self.at_end[pred], split_edge(pred, join)
                self.at_end[pred] = table
            at = Builder(pred, origin=load.origin)
            address = copy_across_edge(load.args[0], {join}, incoming, at)
            if address is None:
                return None
            found.append(at.emit(ops.LOAD, address, ty=load.ty, attr=load.attr))
        return join.add_phi(load.ty, found, load.origin)

    def _may_add_load(self, join: Block) -> bool:
        """A load on one arm only would need a mask in a vector loop."""
        loop = self.forest.of(join)
        if loop is not None and loop not in self.vectorizes:
            self.vectorizes[loop] = may_vectorize(loop)
        return loop is None or not self.vectorizes[loop]
