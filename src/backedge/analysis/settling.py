"""Which of a loop's header phis stop changing after its first trips, and which tests that decides.

    head: %tag = phi i8 0, i8 1      after one trip %tag is 1, and a trip that starts so ends so
          %int = eq %tag, i8 0       so from then on this is false

Constants are propagated through one trip at a time, along the edges that they leave open, as in
Wegman and Zadeck's conditional constant propagation. Values from outside the loop are followed in
the same way: a phi that ends every trip as one of them is invariant from the second trip on.
"""

from __future__ import annotations

from typing import NamedTuple

from backedge.analysis.loops import Loop
from backedge.ir import ops
from backedge.ir.graph import Block, Value
from backedge.ir.types import I1

Known = dict[Value, Value]  # To a constant, or to a value from outside the loop.

_TESTS = (ops.BRANCH, ops.GUARD)


class Trip(NamedTuple):
    """What follows from knowing some of the header's phis at the top of a trip."""

    start: Known
    end: Known  # The phis at the top of the next trip.
    decided: list[Value]  # The branches and guards whose outcome is constant or invariant.


def tested_phis(loop: Loop) -> list[Value]:
    """The header phis that might settle and might then decide a test. States do not count."""
    header = loop.header
    found = []
    for phi, update in header.incoming(loop.latch).items():
        # Tags and flags are also computed from each other. Wider values that are, keep changing.
        passed_on = update.op is ops.PHI or update.op is ops.SELECT or not loop.defines(update)
        if phi.ty.is_int and (passed_on or phi.ty.bits <= 8) and _reaches_test(loop, phi):
            found.append(phi)
    return found


def _reaches_test(loop: Loop, phi: Value) -> bool:
    seen = {phi}
    work = [phi]
    for value in work:
        for user in value.users:
            if user.block in loop.members and user not in seen:
                if user.op in _TESTS:
                    return True
                if user.op is ops.PHI or (user.op.pure and user.ty.is_int):
                    seen.add(user)
                    work.append(user)
    return False


def incoming_constants(loop: Loop, phi: Value) -> list[Value]:
    """The constants that reach a header phi round the back edge, through other phis."""
    work = [phi.args[loop.header.preds.index(loop.latch)]]
    seen = {phi, *work}
    for value in work:
        if value is not phi and value.op in (ops.PHI, ops.SELECT) and loop.defines(value):
            for arg in value.args[value.op is ops.SELECT :]:
                if arg not in seen:
                    seen.add(arg)
                    work.append(arg)
    constants = [value for value in work if value.op is ops.CONST]
    if any(value.op is ops.ZEXT and value.args[0].ty is I1 for value in work):
        constants += [loop.header.fn.const(phi.ty, bit) for bit in (0, 1)]
    return list(dict.fromkeys(constants))


def steady_trip(loop: Loop, start: Known) -> Trip:
    """The trip from as much of `start` as every later trip starts with too."""
    while start:
        trip = run_trip(loop, start)
        kept = {phi: value for phi, value in start.items() if trip.end.get(phi) is value}
        if len(kept) == len(start):
            return trip
        start = kept
    return Trip({}, {}, [])


def run_trip(loop: Loop, start: Known) -> Trip:
    """Follow one trip. An inner loop's tags are taken to keep their first value until disproved."""
    varying: set[Value] = set()
    while True:
        walk = _Walk(loop, start, varying)
        wrong = [phi for phi in walk.guessed if walk.merged(phi) is not walk.known[phi]]
        if not wrong:
            break
        varying.update(wrong)
    end = {}
    if (loop.latch, loop.header) in walk.edges:
        for phi, update in loop.header.incoming(loop.latch).items():
            value = walk.get(update)
            if value is not None:
                end[phi] = value
    return Trip(start, end, walk.decided)


class _Walk:
    """One pass over a loop's blocks."""

    def __init__(self, loop: Loop, start: Known, varying: set[Value]) -> None:
        self.members = loop.members
        self.known = dict(start)
        self.invariant: set[Value] = set()  # Computed from `start` and invariants; not constant.
        self.edges: set[tuple[Block, Block]] = set()
        self.guessed: list[Value] = []
        self.decided: list[Value] = []
        passed: set[Block] = set()
        reached = {loop.header}
        for block in loop.blocks:
            if block in reached:
                if block is not loop.header:
                    self._merge(block, not passed.issuperset(block.preds), varying)
                for value in block.values:
                    self._evaluate(value)
                for succ in self._successors(block):
                    self.edges.add((block, succ))
                    reached.add(succ)
            passed.add(block)

    def get(self, value: Value) -> Value | None:
        return self.known.get(value) if value.block in self.members else value

    def merged(self, phi: Value) -> Value | None:
        """The one value that all open edges bring."""
        block = phi.home
        pairs = zip(block.preds, phi.args, strict=True)
        first, *others = [self.get(arg) for pred, arg in pairs if (pred, block) in self.edges]
        return first if all(other is first for other in others) else None

    def _merge(self, block: Block, is_header: bool, varying: set[Value]) -> None:
        for phi in block.phis:
            if phi.ty.is_int and not (is_header and (phi.ty.bits > 8 or phi in varying)):
                value = self.merged(phi)
                if value is not None:
                    self.known[phi] = value
                    if is_header:
                        self.guessed.append(phi)

    def _evaluate(self, value: Value) -> None:
        op = value.op
        if op is ops.GUARD:
            self._test(value)
        elif op.pure and value.ty.is_int and any(map(self._is_settled, value.args)):
            args = [self.get(arg) for arg in value.args]
            numbers = [arg and arg.int_value for arg in args]
            if op.evaluate is not None and None not in numbers:
                self.known[value] = value.home.fn.const(value.ty, op.evaluate(value, *numbers))
            elif op is ops.SELECT and (numbers[0] is not None or args[1] is args[2]):
                chosen = args[1 if numbers[0] else 2]
                if chosen is not None:
                    self.known[value] = chosen
            elif all(self.get(arg) or arg in self.invariant for arg in value.args):
                self.invariant.add(value)

    def _is_settled(self, value: Value) -> bool:
        return value in self.known or value in self.invariant

    def _test(self, test: Value) -> int | None:
        condition = test.args[0]
        if self._is_settled(condition):
            self.decided.append(test)
        outcome = self.get(condition)
        return outcome.int_value if outcome else None

    def _successors(self, block: Block) -> list[Block]:
        outcome = self._test(block.terminator) if len(block.succs) == 2 else None
        return block.succs if outcome is None else [block.succs[1 - outcome]]
