"""Restore SSA form after values have been given more definitions.

    before                              after
    b1: %x = ...; jump b3               b1: %x = ...; jump b3
    b2: %y = ...; jump b3   # also x    b2: %y = ...; jump b3
    b3: guard %c [state %x]             b3: %p = phi b1: %x, b2: %y
                                            guard %c [state %p]

The interface is that of LLVM's SSAUpdater. Phis are placed as Aycock and Horspool do: suppose one
in every block between the definitions and the uses, and strike out those that merge nothing. That
is minimal on a reducible graph, needs no dominators, and visits only blocks where a value is live.

A state is shared, so its users may need different definitions. It is edited in place when they
agree, and copied for each group of users when they do not.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping

from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import rewrite_inputs, use_blocks
from backedge.ir.graph import Block, Value
from backedge.ir.types import I1

Definitions = Mapping[Block, Value]


def repair_ssa(
    definitions: Mapping[Value, Definitions], settled: Container[Block] = ()
) -> list[Value]:
    """Make each use of a key use the definition that reaches it, through new phis where needed.

    A key maps to what stands for it at the end of each block that defines it, its own included. A
    use in such a block is taken to follow the definition. Uses in `settled` blocks are left alone;
    a phi's use counts in the predecessor. Where no definition reaches, the value is `undef`.
    A key may stand for another only in a block from which every use is reached through a join.
    Returns the new phis.
    """
    repair = _Repair(settled)
    uses = {value: list(dict.fromkeys(value.users)) for value in definitions}
    groups: dict[tuple[Block, ...], dict[Value, list[Block]]] = {}
    for value, sites in definitions.items():
        needed = repair.needed_in(value, uses[value])
        if needed:
            groups.setdefault(tuple(sites), {})[value] = needed
    variables = []
    for sites_key, group in groups.items():
        sources = _find_sources(sites_key, (block for needed in group.values() for block in needed))
        variables += [_Variable(value, definitions[value], sources) for value in group]
    repair.rewrite(variables, uses)
    return drop_redundant_phis([phi for variable in variables for phi in variable.phis])


def _find_sources(sites: Iterable[Block], needed: Iterable[Block]) -> dict[Block, Block]:
    """For each block on the way from `sites` to `needed`, whose definition or phi holds there."""
    source = {block: block for block in sites}
    undecided = []  # Predecessors first, cycles aside.
    for start in needed:
        if start in source:
            continue
        source[start] = start
        stack = [(start, iter(start.preds))]
        while stack:
            for pred in stack[-1][1]:
                if pred not in source:
                    source[pred] = pred
                    stack.append((pred, iter(pred.preds)))
                    break
            else:
                undecided.append(stack.pop()[0])

    def find(block: Block) -> Block:
        while source[block] is not block:
            source[block] = source[source[block]]
            block = source[block]
        return block

    while True:
        joins = []
        for block in undecided:
            incoming = {find(pred) for pred in block.preds} - {block}
            if len(incoming) == 1:
                source[block] = incoming.pop()
            else:
                joins.append(block)
        if len(joins) == len(undecided):
            return {block: find(block) for block in source}
        undecided = joins


class _Variable:
    """A value with several definitions. Its phis are made when first asked for."""

    def __init__(self, value: Value, sites: Definitions, sources: dict[Block, Block]) -> None:
        self.value = value
        self.known = dict(sites)
        self.sources = sources
        self.phis: list[Value] = []

    def at(self, block: Block) -> Value:
        source = self.sources[block]
        found = self.known.get(source)
        if found is None:
            if source.preds:
                found = source.add_phi(self.value.ty, (), self.value.origin)
                self.phis.append(found)
            else:
                found = source.fn.undef(self.value.ty)
            self.known[source] = found
        return found

    def fill_phis(self) -> None:
        for phi in self.phis:  # The list grows meanwhile.
            phi.set_args([self.at(pred) for pred in phi.home.preds])


class _Repair:
    def __init__(self, settled: Container[Block]) -> None:
        self.settled = settled
        self._placed: dict[Value, dict[Block, list[Value]]] = {}

    def placed(self, floating: Value) -> dict[Block, list[Value]]:
        """The placed users of a state or recipe, by block."""
        found = self._placed.get(floating)
        if found is None:
            found = self._placed[floating] = {}
            for user in floating.placed_users():
                found.setdefault(user.home, []).append(user)
        return found

    def needed_in(self, value: Value, users: list[Value]) -> list[Block]:
        blocks: list[Block] = []
        for user in users:
            blocks += self.placed(user) if user.block is None else use_blocks(user, value)
        return [block for block in blocks if block not in self.settled]

    def rewrite(self, variables: list[_Variable], uses: dict[Value, list[Value]]) -> None:
        edits: list[tuple[Value, int, Value]] = []
        private: dict[Value, dict[Value, Value]] = {}  # For users that disagree about a state.
        for variable in variables:
            value = variable.value
            for user in uses[value]:
                slots = [index for index, arg in enumerate(user.args) if arg is value]
                if user.block is not None:
                    for index in slots:
                        block = user.block.preds[index] if user.op is ops.PHI else user.block
                        edits.append((user, index, self._at(variable, block)))
                    continue
                wanted = {block: self._at(variable, block) for block in self.placed(user)}
                choices = list(dict.fromkeys(wanted.values()))
                if len(choices) == 1:
                    edits += [(user, index, choices[0]) for index in slots]
                    continue
                for block, new in wanted.items():
                    if new is not value:
                        for placed in self.placed(user)[block]:
                            private.setdefault(placed, {})[value] = new
        for variable in variables:
            variable.fill_phis()
        for user, index, new in edits:
            if user.args[index] is not new:
                user.set_arg(index, new)
        shared: dict[tuple[tuple[Value, Value], ...], dict[Value, Value]] = {}
        for user, mapping in private.items():
            rewrite_inputs(user, shared.setdefault(tuple(mapping.items()), mapping))

    def _at(self, variable: _Variable, block: Block) -> Value:
        return variable.value if block in self.settled else variable.at(block)


def drop_redundant_phis(phis: list[Value]) -> list[Value]:
    """Remove those that merge one value, or repeat another phi of their block. Returns the rest."""
    changed = True
    while changed:
        changed = False
        phis = [phi for phi in phis if phi.block is not None]
        candidates = set(phis)
        for block in dict.fromkeys(phi.home for phi in phis):
            seen: dict[tuple[Value, ...], Value] = {}
            for phi in list(block.phis):
                same = seen.setdefault(tuple(phi.args), phi)
                others = set(phi.args) - {phi}
                if len(others) == 1:
                    same = others.pop()
                if same is not phi and phi in candidates:
                    phi.replace_with(same)
                    changed = True
    return phis


def merge_compares(phis: list[Value]) -> None:
    """Turn each tested phi of like comparisons into one comparison of phis, as HotSpot does.

        %f = phi (lt %a, %n), (lt %b, %n)     becomes     %f = lt (phi %a, %b), %n

    The condition then stands beside its branch, where ranges and the code generator look for it.
    """
    for root in phis:
        tested = any(user.op is ops.BRANCH or user.op is ops.SELECT for user in root.users)
        if root.ty is not I1 or root.block is None or not tested:
            continue
        web = {root: None}
        work, leaves = [root], []
        for phi in work:
            for arg in phi.args:
                if arg.op is not ops.PHI:
                    leaves.append(arg)
                elif arg not in web:
                    web[arg] = None
                    work.append(arg)
        if not leaves or not all(_is_like(leaf, leaves[0]) for leaf in leaves):
            continue
        like, block = leaves[0], root.home
        if block.values and block.values[0].op is ops.POLL:  # Its state may name the phi.
            continue
        operands = {phi: [phi.home.add_phi(arg.ty) for arg in like.args] for phi in web}
        for phi, pair in operands.items():
            for side, operand in enumerate(pair):
                operand.set_args([operands.get(arg, arg.args)[side] for arg in phi.args])
        root.replace_with(Builder(block, 0, like.origin).emit(like.op, *operands[root]))
        drop_redundant_phis([operand for pair in operands.values() for operand in pair])


def _is_like(value: Value, other: Value) -> bool:
    compares = value.op is other.op and value.op.pure and value.op.result is I1
    return compares and value.args[0].ty is other.args[0].ty
