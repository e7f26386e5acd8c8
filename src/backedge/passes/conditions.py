"""What the guards and branches above a block say about conditions."""

from __future__ import annotations

from collections.abc import Hashable

from backedge.analysis.induction import OPPOSITE, strip_negations
from backedge.ir import ops
from backedge.ir.dominators import Dominators
from backedge.ir.graph import Block, Value
from backedge.ir.semantics import NULL


def _question(test: Value) -> tuple[Hashable, bool]:
    """A key that is shared by a condition and its opposite, and whether this is the opposite."""
    test, holds = strip_negations(test, True)
    if test.op is ops.IS and test.args[1].op is ops.CONST and test.args[1].attr is NULL:
        return (ops.IS, test.args[0]), not holds
    if test.op not in OPPOSITE:
        return test, not holds
    op, (a, b) = test.op, test.args
    if op in (ops.NE, ops.LE, ops.ULE):
        op, a, b, holds = OPPOSITE[op], b, a, not holds
    return _equality(a, b) if op is ops.EQ else (op, a, b), not holds


def _equality(a: Value, b: Value) -> Hashable:
    return (ops.EQ, a, b) if a.id < b.id else (ops.EQ, b, a)


class Conditions:
    """Follows a walk of the dominator tree in preorder."""

    def __init__(self, tree: Dominators) -> None:
        self._tree = tree
        self._block = tree.preorder[0]
        self._answers: dict[Hashable, tuple[bool, Block]] = {}  # With the block they hold from.
        self._numbers: dict[Value, tuple[Value, Block]] = {}  # Values known to equal a constant.

    def enter(self, block: Block) -> None:
        self._block = block
        if len(block.preds) == 1 and len(block.preds[0].succs) == 2:
            (pred,) = block.preds
            self.assume(pred.terminator.args[0], block is pred.succs[0])

    def assume(self, test: Value, truth: bool) -> None:
        """Record an outcome that holds from here on."""
        work = [test]
        while work:
            test = work.pop()
            key, negated = _question(test)
            if test.block is None or self._answer(key) is not None:
                continue
            if test.op is (ops.AND if truth else ops.OR):
                work += test.args
            self._answers[key] = (truth != negated, self._block)
            if test.op is (ops.EQ if truth else ops.NE) and test.args[1].op is ops.CONST:
                self._numbers[test.args[0]] = (test.args[1], self._block)

    def assume_present(self, obj: Value) -> None:
        """Record that an object is not null from here on."""
        if self._answer((ops.IS, obj)) is None:
            self._answers[ops.IS, obj] = (False, self._block)

    def truth(self, test: Value) -> bool | None:
        """The outcome of a condition here, if it is not a constant but is known all the same."""
        key, negated = _question(test)
        answer = self._answer(key)
        if answer is None and isinstance(key, tuple) and key[0] is not ops.IS:
            answer = self._infer(*key)
        return None if answer is None else answer != negated

    def truth_on_edge(self, test: Value, succ: Block) -> bool | None:
        """The same, on the way from the end of this block to `succ`."""
        block = self._block
        if len(block.succs) == 2 and block.terminator.args[0] is test and test.block:
            return succ is block.succs[0]
        return self.truth(test)

    def _answer(self, key: Hashable) -> bool | None:
        found = self._answers.get(key)
        return found[0] if found and self._tree.dominates(found[1], self._block) else None

    def _infer(self, op: ops.Op, a: Value, b: Value) -> bool | None:
        """`a < b`, `a == b` and `b < a` exclude each other, and a value has one number."""
        if op is not ops.EQ:
            return False if self._answer((op, b, a)) or self._answer(_equality(a, b)) else None
        if self._answer((ops.LT, a, b)) or self._answer((ops.LT, b, a)):
            return False
        value, number = (b, a) if a.op is ops.CONST else (a, b)
        known = self._numbers.get(value)
        if known and number.op is ops.CONST and self._tree.dominates(known[1], self._block):
            return known[0] is number
        return None
