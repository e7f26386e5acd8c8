"""Do once, after a join, what each arm does last (from LLVM's SimplifyCFG).

    before                          after
    yes:  %t = fmul %x, 2.0         yes:  jump join
          store %p, %t              no:   jump join
          jump join                 join: %w = phi yes: %x, no: %y
    no:   %u = fmul %y, 2.0               %t = fmul %w, 2.0
          store %p, %u                    store %p, %t
          jump join

The arms are read backwards in step. A *row* holds one value from each, and a *column* holds what a
phi, or one operand of a row, receives from each. Every path still runs the same operations on the
same operands in the same order, so effects need no thought. Checks are merged only when they leave
through the very same state.

Nothing that leads to an address gets a phi: that would hide which array is meant, and turn a plain
vector access into a gather.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from backedge.ir import ops
from backedge.ir.dominators import dominators
from backedge.ir.edit import merge_edges, reverse_postorder
from backedge.ir.graph import Block, Func, Value
from backedge.ir.ops import Op
from backedge.ir.types import OBJ, PTR

MAX_ROWS = 64
EXIT_DISTANCE = 8  # With an exit this many blocks ahead, only the size of the code matters.

Column = tuple[Value, ...]

_WRAPPING = {ops.ADD_EXACT: ops.ADD, ops.SUB_EXACT: ops.SUB, ops.MUL_EXACT: ops.MUL}
_CHEAP_BY_A_CONSTANT = {
    *(ops.FLOORDIV, ops.FLOORMOD, ops.UDIV, ops.UMOD, ops.FDIV, ops.POW_OVF),
    *(ops.SHL, ops.SAR, ops.SHR),
}


class _Row:
    __slots__ = ("operands", "values")

    def __init__(self, values: Column) -> None:
        self.values = values
        model = values[0]
        self.operands: list[Column] = list(
            zip(*[_aligned_operands(value, model) for value in values], strict=True)
        )


def sink_common(fn: Func) -> int:
    tree = dominators(fn)
    joins = [
        block
        for block in reverse_postorder(fn)
        if len(block.preds) > 1 and not any(tree.dominates(block, pred) for pred in block.preds)
    ]
    return sum(_sink_into(join) for join in joins)


def _sink_into(join: Block) -> int:
    arms = _arms(join)
    if len(arms) < 2:
        return 0
    phis = _phi_columns(join, arms)
    rows = _affordable(_matching_rows(arms, phis), phis, _leaves_soon(join))
    if not rows:
        return 0
    if len(arms) < len(join.preds):
        # Another block costs a jump, and arithmetic alone is better turned into selects.
        if all(row.values[0].op.pure for row in rows):
            return 0
        join = merge_edges(join, arms)
    _commit(join, rows)
    return len(rows)


def _arms(join: Block) -> list[Block]:
    """The largest group of predecessors that only jump here, and that end alike."""
    groups: dict[Op, list[Block]] = {}
    for pred in join.preds:
        if pred.values and len(pred.succs) == 1:
            groups.setdefault(_plain(pred.values[-1].op), []).append(pred)
    return max(groups.values(), key=len, default=[])


def _phi_columns(join: Block, arms: Sequence[Block]) -> list[Column]:
    return list(zip(*[join.phi_args(arm) for arm in arms], strict=True))


def _matching_rows(arms: Sequence[Block], phis: list[Column]) -> list[_Row]:
    """The rows, last first, whose values are alike and are used only together."""
    rows: list[_Row] = []
    uses = Counter(phis)
    for values in zip(*[reversed(arm.values) for arm in arms], strict=False):
        if not all(
            _alike(value, values[0]) and len(value.users) == uses[values] for value in values
        ):
            break
        rows.append(_Row(values))
        uses.update(rows[-1].operands)
        if len(rows) == MAX_ROWS:
            break
    return rows


def _plain(op: Op) -> Op:
    return _WRAPPING.get(op, op)


def _alike(value: Value, model: Value) -> bool:
    op = value.op
    if _plain(op) is not _plain(model.op) or op is ops.POLL or op.reads & ops.RESULT:
        return False
    if value.state is not model.state or value.ty is not model.ty:
        return False
    if value.state is not None and value.origin != model.origin:
        # A failure is charged to one origin, and a failed bet must be charged to its own.
        own, other = value.origin, model.origin
        if own.hoisted or other.hoisted or own.check != other.check:
            return False
    same_attr = value.attr == model.attr or op is ops.LOAD or op is ops.STORE
    return same_attr and [arg.ty for arg in value.args] == [arg.ty for arg in model.args]


def _aligned_operands(value: Value, model: Value) -> list[Value]:
    args = value.args
    if value.op.flags & ops.COMMUTES and (args[0] is model.args[1] or args[1] is model.args[0]):
        return args if args == model.args else args[::-1]
    return args


def _affordable(rows: list[_Row], phis: list[Column], any_number: bool) -> list[_Row]:
    """Cut the run at the first row that needs too many phis, until none does."""
    existing = set(phis)
    while True:
        sinking = {row.values for row in rows}
        addressing: set[Column] = set()
        for count, row in enumerate(rows):
            varying = [c for c in row.operands if c not in sinking and _varies(c)]
            if row.values[0].ty is PTR or row.values in addressing:
                addressing.update(row.operands)
            if any(c in addressing or not _may_vary(row, c) for c in varying) or (
                not any_number and len(set(varying) - existing) > 1
            ):
                rows = rows[:count]
                break
        else:
            return rows


def _varies(column: Column) -> bool:
    return column.count(column[0]) < len(column)


def _may_vary(row: _Row, column: Column) -> bool:
    if column[0].ty is PTR or column[0].ty is OBJ:
        return False
    if row.values[0].op in _CHEAP_BY_A_CONSTANT and column == row.operands[1]:
        return all(value.op is not ops.CONST for value in column)
    return True


def _leaves_soon(block: Block) -> bool:
    for _ in range(EXIT_DISTANCE):
        if len(block.succs) != 1:
            break
        block = block.succs[0]
    return block.terminator.op is ops.EXIT


def _commit(join: Block, rows: list[_Row]) -> None:
    """Keep the first value of each row, in the join. Its predecessors are the arms, in order."""
    merged: dict[Column, Value] = {tuple(phi.args): phi for phi in join.phis}
    for index, row in enumerate(reversed(rows)):
        kept, *others = row.values
        for column in row.operands:
            if column not in merged:
                varies = _varies(column)
                phi = join.add_phi(column[0].ty, column, kept.origin) if varies else column[0]
                merged[column] = phi
        # What only some arms knew (no overflow, no overlap) does not hold for all.
        sure = all(value.op is kept.op and not value.origin.hoisted for value in row.values)
        op = kept.op if sure else _plain(kept.op)
        attr = kept.attr if all(other.attr == kept.attr for other in others) else None
        kept.become(op, [merged[column] for column in row.operands], attr)
        kept.move_to(join, index)
        merged[row.values] = kept
    for phi in list(join.phis):
        if phi.args[0].block is join:
            phi.replace_with(phi.args[0])
    for row in rows:
        for other in row.values[1:]:
            other.remove()
