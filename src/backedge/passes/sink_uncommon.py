"""Take off the hot path what only cold paths and frame states need (ART's code sinking).

    before                              after
    body:  %m = fmul %x, %y             body:  guard %ok [state (recipe fadd (recipe fmul ..))]
           %t = fadd %m, %z                    branch %bad -> cold, next
           guard %ok [state %t]         cold:  %m = fmul %x, %y
           branch %bad -> cold, next           %t = fadd %m, %z
    cold:  callout .. %t                       callout .. %t

A value moves into the cold region that holds all its uses. One that is used only after its loop is
copied to each way out, as in HotSpot's C2. ART blanks the frame-state slots that are left behind;
a traceback would show that, so here they get a recipe, which is computed on the way out.

Legal because only values without effects or checks move, and only to blocks that their old place
dominates: the operands are the same there, and so is whatever made the operation safe.
"""

from __future__ import annotations

from backedge.analysis.loops import canonical_loops
from backedge.analysis.regions import Regions
from backedge.ir import ops
from backedge.ir.edit import reverse_postorder, use_blocks
from backedge.ir.graph import Block, Func, Value
from backedge.passes.escape import remove_allocations

MAX_COPIES = 4
MAX_RECIPE_DEPTH = 8
MAX_RECIPE_STATES = 32  # Each exit holds its own code for the recipes that it needs.
MAX_KEPT_ALIVE = 2  # Values that a recipe may hold in registers, in place of its one result.

Use = tuple[Value, Block]


def sink_uncommon(fn: Func) -> int:
    changes = remove_allocations(fn)
    if len(fn.blocks) == 1:
        return changes
    canonical_loops(fn)
    sinker = _Sinker(fn)
    for block in reversed(reverse_postorder(fn)):  # Users before their operands.
        for value in block.values[::-1]:
            if _can_move(value):
                changes += sinker.sink(value)
    return changes


def _can_move(value: Value) -> bool:
    op = value.op
    return not (op.flags & ~(ops.COMMUTES | ops.PINNED) or op.reads)


class _Sinker:
    def __init__(self, fn: Func) -> None:
        self.fn = fn
        self.regions = Regions(fn)
        self._kept_alive: dict[Value, int] = {}
        self._recipe_cost: dict[Value, tuple[int, int]] = {}

    def sink(self, value: Value) -> bool:
        home = value.home
        groups: dict[Block, list[Use]] = {}
        users = list(dict.fromkeys(value.users))
        for user in users:
            if user.block is not None:
                for block in use_blocks(user, value):
                    entry = self.regions.entry(home, block)
                    if entry is None:
                        return False
                    groups.setdefault(entry, []).append((user, block))
        loop = self.regions.forest.of(home)
        inside = [entry for entry in groups if loop is None or entry in loop]
        if len(inside) > 1 or len(groups) > MAX_COPIES:
            return False

        left: list[Value] = []  # The states and recipes that no copy serves.
        for user in users:
            needed = self.regions.needed_at(user) if user.block is None else None
            if needed is not None:
                entry = self.regions.entry(home, needed)
                if entry is not None and entry in groups:
                    groups[entry].append((user, needed))
                else:
                    left.append(user)
        if not (self._is_good_recipe(value, left) if left else groups):
            return False
        for entry, uses in groups.items():
            self._copy_to(value, self.regions.place(entry, [block for _, block in uses]), uses)
        value.detach()
        if not value.users:
            value.unlink()
        return True

    def _copy_to(self, value: Value, target: Block, uses: list[Use]) -> None:
        copy = self.fn.new(value.op, value.args, value.ty, value.attr, origin=value.origin)
        target.insert(copy, _first_use(target, uses))
        for user, block in uses:
            for index, arg in enumerate(user.args):
                if arg is value and (user.op is not ops.PHI or user.home.preds[index] is block):
                    user.set_arg(index, copy)

    def _is_good_recipe(self, value: Value, users: list[Value]) -> bool:
        # Away from loops there is too little to gain for the code that recipes add.
        if not value.op.pure or not self._burdens_a_loop(value):
            return False
        costs = [self._recipe_cost.get(user, (0, 1)) for user in users]
        depth, states = 1 + max(cost[0] for cost in costs), sum(cost[1] for cost in costs)
        if depth > MAX_RECIPE_DEPTH or states > MAX_RECIPE_STATES:
            return False
        self._recipe_cost[value] = depth, states
        return self._operands_kept_alive(value, MAX_RECIPE_DEPTH) <= MAX_KEPT_ALIVE

    def _burdens_a_loop(self, value: Value) -> bool:
        """Whether a loop computes a value, or holds on to it for the sake of its states."""
        places = [value, *value.placed_users()]
        return any(self.regions.forest.of(place.home) for place in places)

    def _operands_kept_alive(self, value: Value, depth: int) -> int:
        """How many more values a trip holds on to, if this one is a recipe."""
        loop = self.regions.forest.of(value.home)
        if loop is None:
            return 0
        if value not in self._kept_alive:
            count = 0
            for arg in dict.fromkeys(value.args):
                # What comes from outside can wait on the stack, and locals are held anyway.
                if not loop.defines(arg) or any(user.op is ops.FRAME for user in arg.users):
                    continue
                follows = depth and arg.op.pure and len(arg.users) == 1
                count += min(1, self._operands_kept_alive(arg, depth - 1)) if follows else 1
            self._kept_alive[value] = count
        return self._kept_alive[value]


def _first_use(block: Block, uses: list[Use]) -> int | None:
    """Where in `block` the copy is first needed. So a compare stays next to its branch."""
    here = {user for user, needed in uses if needed is block}
    if any(user.block is None for user in here):
        return 0
    return next((index for index, value in enumerate(block.values) if value in here), None)
