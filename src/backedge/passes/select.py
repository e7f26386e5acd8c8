"""Replace a small, unpredictable diamond by selects (row P3).

    before                                  after
    fork: branch %c -> yes, join            fork: %t = fadd %s, %x
    yes:  %t = fadd %s, %x                        %r = select %c, %t, %s
          jump -> join
    join: %r = phi yes: %t, fork: %s

Legal when the arms are pure: running both then changes nothing, and each select gives the very
value that its phi did. It pays when the branch would often be mispredicted and the arms are cheap,
or when nothing in the loop waits for the result. What only frame states use is free, because it
is later computed on the way out. The limits follow the conditional moves of HotSpot's C2.
"""

from __future__ import annotations

from backedge.analysis.loops import Loop, loops
from backedge.analysis.states import state_at_end
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.dominators import dominators
from backedge.ir.edit import remove_unreachable
from backedge.ir.graph import Func, Value
from backedge.ir.types import I1, I64, PTR
from backedge.passes.dce import is_needed
from backedge.passes.hoist import mark_speculated
from backedge.passes.simplify_cfg import Diamond, diamond_at

COST_LIMIT = 5  # A select costs 1, and so does each op in an arm.
UNPREDICTABLE = 0.18  # How often the rarer side is taken, at least.
EVER_TAKEN = 0.001

_CHECKED = (ops.ADD_OVF, ops.SUB_OVF, ops.MUL_OVF)
_SLOW = (ops.FDIV, ops.FSQRT)


def form_selects(fn: Func) -> int:
    remove_unreachable(fn)
    changes = 0
    chooser = None
    for block in reversed(fn.blocks):  # Inner diamonds first: they may be arms of outer ones.
        diamond = diamond_at(block) if len(block.succs) == 2 else None
        if diamond is None or not all(_may_run_anyway(fn, v) for v in diamond.values()):
            continue
        state = (
            state_at_end(dominators(fn), block) if any(v.state for v in diamond.values()) else None
        )
        if any(value.state not in (None, state) for value in diamond.values()):
            continue
        chooser = chooser or _Chooser(fn)
        if chooser.pays(diamond):
            chooser.computed.update(_convert(diamond, chooser.computed))
            changes += 1
    remove_unreachable(fn)
    return changes


def _may_run_anyway(fn: Func, value: Value) -> bool:
    """An overflow check may, on the bet that the arm which is not taken does not overflow."""
    return value.op.pure or (
        value.op in _CHECKED and value.ty is I64 and fn.may_hoist(value.origin)
    )


class _Chooser:
    def __init__(self, fn: Func) -> None:
        self.forest = loops(fn)
        # What the code itself needs, as against what only its states name.
        work = [value for value in fn.values() if is_needed(value)]
        self.computed = set(work)
        for value in work:
            for arg in value.args:
                if arg not in self.computed:
                    self.computed.add(arg)
                    work.append(arg)

    def pays(self, diamond: Diamond) -> bool:
        columns = zip(diamond.join.phis, diamond.operands(0), diamond.operands(1), strict=True)
        phis = [phi for phi, yes, no in columns if yes is not no]
        if any(phi.ty is PTR for phi in phis):  # It would hide which array an access is to.
            return False
        phis = [phi for phi in phis if phi in self.computed]
        work = [value for value in diamond.values() if value in self.computed]
        branch = diamond.fork.terminator
        rarer = 0.5 if branch.attr is None else min(branch.attr, 1 - branch.attr)
        if any(value.op in _SLOW for value in work) or (phis and rarer < EVER_TAKEN):
            return False
        if not phis:
            return True
        loop = self.forest.of(diamond.fork)
        phis = [phi for phi in phis if loop is None or self.is_awaited(phi, loop)]
        if not phis:
            return len(work) < COST_LIMIT
        (test,) = branch.args
        if rarer < UNPREDICTABLE or (len(phis) > 1 and test.args and test.args[0].ty.is_float):
            return False
        chained = any(arg in work and arg.ty.is_float for value in work for arg in value.args)
        tested = any(self.is_branched_on(phi) for phi in phis)
        return not (chained or tested) and len(phis) + len(work) < COST_LIMIT

    def is_awaited(self, phi: Value, loop: Loop) -> bool:
        """Whether the loop does more with a result than carry it round to the same choice."""
        carriers = [phi]
        for carrier in carriers:
            for user in carrier.users:
                if user in self.computed and loop.defines(user) and user not in carriers:
                    if user.op is not ops.PHI:
                        return True
                    carriers.append(user)
        return False

    def is_branched_on(self, phi: Value) -> bool:
        """Whether a branch follows anyway. A select would only make it harder to predict."""
        tests = [phi, *(user for user in phi.users if user.ty is I1)]
        return any(user.op is ops.BRANCH for test in tests for user in test.users)


def _convert(diamond: Diamond, computed: set[Value]) -> list[Value]:
    """Returns the new values that stand for computed ones."""
    fork, join = diamond.fork, diamond.join
    (test,) = fork.terminator.args
    for value in diamond.values():
        value.move_to(fork)
        mark_speculated(value)
        if value.state is not None:
            value.origin = value.origin._replace(hoisted=True)
    build = Builder(fork, origin=fork.terminator.origin)
    operands = [
        yes if yes is no else build.emit(ops.SELECT, test, yes, no)
        for yes, no in zip(diamond.operands(0), diamond.operands(1), strict=True)
    ]
    needed = [new for phi, new in zip(join.phis, operands, strict=True) if phi in computed]
    diamond.collapse(operands)
    if len(join.preds) == 1:
        for phi in list(join.phis):
            phi.replace_with(phi.args[0])
    return needed
