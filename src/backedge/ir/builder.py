"""Emit values at a place in a block, folding those whose operands are all constants."""

from __future__ import annotations

from typing import Any

from backedge.ir import ops
from backedge.ir.graph import NOWHERE, Block, Func, Origin, Value
from backedge.ir.ops import Op
from backedge.ir.semantics import Miss
from backedge.ir.types import I1, OBJ, VOID, Ty

_NEVER_FOLDED = ops.EFFECT | ops.OWNED | ops.FLOATS


def fold(fn: Func, value: Value) -> Value | None:
    """The constant that a value always has, if its operands are constants."""
    op = value.op
    for arg in value.args:
        if arg.op is not ops.CONST:
            return None
    if op.evaluate is None or op.reads or op.flags & _NEVER_FOLDED or value.ty is VOID:
        return None
    try:
        return fn.const(value.ty, op.evaluate(value, *[arg.attr for arg in value.args]))
    except (Miss, ZeroDivisionError):  # It leaves, or it is under a guard that does.
        return None


class Builder:
    """Inserts before `block.values[index]`, or with no index at the end of the block."""

    def __init__(self, block: Block, index: int | None = None, origin: Origin = NOWHERE) -> None:
        self.fn = block.fn
        self.block = block
        self.index = index
        self.origin = origin

    @classmethod
    def before(cls, value: Value) -> Builder:
        block = value.home
        index = None if value is block.terminator else block.values.index(value)
        return cls(block, index, value.origin)

    def emit(
        self,
        op: Op,
        *args: Value,
        ty: Ty | None = None,
        attr: Any = None,
        state: Value | None = None,
        origin: Origin | None = None,
    ) -> Value:
        value = self.fn.new(op, args, ty, attr, None, origin or self.origin)
        constant = fold(self.fn, value)
        if constant is not None:
            value.unlink()
            return constant
        if state is not None:
            value.set_state(state)
        self.block.insert(value, self.index)
        if self.index is not None:
            self.index += 1
        return value

    def negate(self, test: Value) -> Value:
        return self.emit(ops.XOR, test, self.fn.const(I1, 1))

    def obj(self, item: object) -> Value:
        return self.fn.const(OBJ, item)
