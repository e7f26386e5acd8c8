"""Work out what the last trip left in a dead local, instead of carrying it round the loop.

    before                                  after
    head: %k = phi %start, %next            head: %k = phi %start, %next
          %i = phi %old, %k                       poll [state (recipe select (eq %k, %start),
          poll [state %i]                                              %old, (sub %k, 1))]
          ...                                     ...
    out:  return %i                         out:  return (select (eq %k, %start), %old, (sub %k, 1))

Frames are exact, so the loop variable, each temporary and the tags that say whether they are bound
all have header phis that the loop never reads. Each costs a register and a move. C2 reads the old
counter as `next - stride` after the loop; the same goes for any pure function of counters, of
invariants, and of values that another phi carries anyway. States get that as a recipe, and code
after the loop gets a copy. If the trip computes a value only to carry it, its one varying operand
is carried instead, and the arithmetic leaves the loop.

An inner loop whose count is the same each time is compiled on the bet that this is not zero. What
it leaves then does not depend on what it found, so the loops around it need not carry that either.

Legal because on every trip but the first, a phi holds what its operand was on the trip before. A
counter that never wraps is at its start on the first trip only.
"""

from __future__ import annotations

from collections.abc import Callable

from backedge.analysis.forms import OPERATIONS, WRAPPING
from backedge.analysis.induction import Counter, Induction
from backedge.analysis.loops import Loop, canonical_loops
from backedge.analysis.regions import Regions
from backedge.analysis.sequences import Polynomial
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import use_blocks
from backedge.ir.graph import Block, Func, Value
from backedge.ir.types import OBJ, PTR
from backedge.passes.hoist import hoist_tail

MAX_SIZE = 8  # Ops in one recipe.
MAX_STATES = 32  # Each exit holds its own code for the recipes that it needs.


def recompute_last_trip(fn: Func) -> int:
    regions = None
    changes = 0
    for loop in canonical_loops(fn).inner_first:
        unread = [phi for phi in loop.header.phis if _is_unread(phi, loop)]
        if unread:
            regions = regions or Regions(fn)
            changes += _LastTrip(loop, regions, unread).run()
    return changes


def _is_unread(phi: Value, loop: Loop) -> bool:
    if phi.ty is OBJ or phi.ty is PTR or not 0 < len(phi.users) <= MAX_STATES:
        return False
    placed = [user for user in phi.users if user.block is not None]
    return not any(block in loop for user in placed for block in use_blocks(user, phi))


def _is_cheap(value: Value) -> bool:
    """Whether doing it again after each short loop costs less than a register in the loop."""
    op = value.op
    return op in OPERATIONS or (op.pure and op is not ops.FDIV and op is not ops.FSQRT)


def _bet_on_entering(loop: Loop, counter: Counter | None) -> bool:
    """Check, outside the loop around it, that an inner loop makes a trip before it ends."""
    parent, poll, preheader = loop.parent, loop.poll, loop.preheader
    if parent is None or poll is None or counter is None or not counter.only_exit:
        return False
    origin = poll.origin._replace(check="empty-loop")
    varies = any(parent.defines(atom) for atom in counter.span.atoms())
    if varies or not parent.runs_every_trip(preheader) or not preheader.fn.may_hoist(origin):
        return False
    start = len(preheader.values)
    build = Builder(preheader, origin=origin._replace(hoisted=True))
    entered = counter.emit_entered(build)
    if entered.int_value is None:
        build.emit(ops.GUARD, entered, state=loop.entry_state())
        hoist_tail(preheader, start, parent)
    return entered.int_value != 0


class _LastTrip:
    def __init__(self, loop: Loop, regions: Regions, unread: list[Value]) -> None:
        self.loop = loop
        self.fn = loop.header.fn
        self.regions = regions
        induction = Induction(loop)
        self.starts, self.updates = induction.starts, induction.updates
        self.unread = dict.fromkeys(sorted(unread, key=lambda phi: self.updates[phi].id))
        self.steps: dict[Value, int] = {}
        # For a value of the loop, what gives the last trip's, and how many ops that takes.
        self.previous: dict[Value, tuple[Value, int]] = {}
        for phi, update in self.updates.items():
            if phi not in self.unread:
                self.previous[update] = phi, 0
                found = induction.sequence(phi)
                if isinstance(found, Polynomial) and found.degree == 1 and found.step.number:
                    self.steps[phi] = phi.ty.wrap(found.step.const)
        self.idle = self._find_idle()
        self.is_entered = _bet_on_entering(loop, induction.counter)

    def _find_idle(self) -> set[Value]:
        """The values that no trip needs, except in states."""
        idle = set(self.unread)
        members = self.loop.members
        for block in reversed(self.loop.blocks):
            for value in reversed(block.values):
                if value.op.pure and all(u in idle or u.block not in members for u in value.users):
                    idle.add(value)
        return idle

    def run(self) -> int:
        changes = 0
        selects = []
        for phi in self.unread:
            start, update = self.starts[phi], self.updates[phi]
            known = start.op is ops.UNDEF or self.steps
            leaves = self._leaves(update) if known and update.op is not ops.UNDEF else None
            if leaves is None or len(leaves) > 1 or leaves == [update]:
                self.previous.setdefault(update, (phi, 0))
                continue
            for leaf in leaves:
                args = [leaf if p in self.loop else self.fn.undef(leaf.ty) for p in phi.home.preds]
                self.previous[leaf] = phi.home.add_phi(leaf.ty, args, leaf.origin), 0
            recipe = after_a_trip = self._build(update)[0]
            if start.op is not ops.UNDEF:
                recipe = self.fn.new(ops.SELECT, [self._first(), start, recipe], origin=phi.origin)
                selects.append(recipe)
            self._replace(phi, recipe, after_a_trip if self.is_entered else recipe)
            changes += 1
        for recipe in [*selects, *(recipe for recipe, _ in self.previous.values())]:
            if recipe.block is None and not recipe.users:  # Only copies of it were needed.
                recipe.unlink()
        return changes

    def _leaves(self, root: Value) -> list[Value] | None:
        """What would have to be carried in order to recompute `root`. None if it takes too long."""
        leaves = self._missing(root, _is_cheap)
        return leaves if leaves == [] else self._missing(root, self.idle.__contains__)

    def _missing(self, root: Value, opens: Callable[[Value], bool]) -> list[Value] | None:
        leaves, size = [], 0
        work = [root]
        for value in work:
            if not self.loop.defines(value):
                continue
            if value in self.previous:
                size += self.previous[value][1]
            elif value in self.steps:
                size += 1
            elif value.op is not ops.PHI and opens(value):
                size += 1
                work += [arg for arg in dict.fromkeys(value.args) if arg not in work]
            elif value.ty is OBJ or value.ty is PTR:
                return None
            else:
                leaves.append(value)
            if size > MAX_SIZE:
                return None
        return leaves

    def _build(self, value: Value) -> tuple[Value, int]:
        """A recipe for what `value` was on the last trip, and its size."""
        if not self.loop.defines(value):
            return value, 0
        if value in self.previous:
            return self.previous[value]
        if value in self.steps:
            op, args, size = ops.SUB, [value, self.fn.const(value.ty, self.steps[value])], 1
        else:
            # Its check passed then, and on the first trip the result is not used.
            op = WRAPPING[OPERATIONS[value.op]] if value.op in OPERATIONS else value.op
            built = [self._build(arg) for arg in value.args]
            args, size = [arg for arg, _ in built], 1 + sum(size for _, size in built)
        self.previous[value] = self.fn.new(op, args, value.ty, value.attr, None, value.origin), size
        return self.previous[value]

    def _first(self) -> Value:
        phi = next(iter(self.steps))
        return self.fn.new(ops.EQ, [phi, self.starts[phi]])

    def _replace(self, phi: Value, recipe: Value, afterwards: Value) -> None:
        copies: dict[Block, Value] = {}
        for user in dict.fromkeys(phi.users):
            for index, arg in enumerate(user.args):
                if arg is not phi:
                    continue
                use = user.block or self.regions.needed_at(user)
                if user.op is ops.PHI:
                    use = user.home.preds[index]
                if use is None or use in self.loop:
                    user.set_arg(index, recipe)
                    continue
                entry = self.regions.entry(phi.home, use)
                assert entry is not None
                if entry not in copies:
                    copies[entry] = _place(afterwards, Builder(entry, 0, phi.origin), {})
                user.set_arg(index, copies[entry])
        phi.remove()


def _place(recipe: Value, at: Builder, placed: dict[Value, Value]) -> Value:
    if recipe.block is not None or not recipe.args:
        return recipe
    if recipe not in placed:
        args = [_place(arg, at, placed) for arg in recipe.args]
        placed[recipe] = at.emit(recipe.op, *args, ty=recipe.ty, attr=recipe.attr)
    return placed[recipe]
