"""The scalar passes, in any order, on random graphs that are full of flags and small constants."""

import random

import pytest

from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import remove_unreachable
from backedge.ir.graph import Func, Origin
from backedge.ir.interpreter import Departure, Interpreter
from backedge.ir.types import I1, I64
from backedge.ir.verify import verify
from backedge.passes import strip_mine as strip_mining
from backedge.passes.dce import dce
from backedge.passes.gvn import gvn
from backedge.passes.hoist import hoist
from backedge.passes.select import form_selects
from backedge.passes.simplify import simplify
from backedge.passes.split_if import split_if
from backedge.passes.split_phi import split_phi

PASSES = (simplify, gvn, dce, hoist, split_phi, split_if, form_selects, strip_mining.strip_mine)
ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.XOR, ops.MIN, ops.ADD_OVF, ops.MUL_OVF)
CALLS = [(0, 0, 0), (1, 2, 3), (3, 0, -1), (2, 2, 1), (-1, 40, I64.max)]


class Generator:
    """Builds a structured program over three integers and two flags, with a phi for each."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.fn = fn = Func("f")
        self.build = Builder(fn.entry)
        self.variables = [fn.new_param(I64) for _ in range(3)] + [fn.const(I1, 0)] * 2
        self.loops = []
        self.suite(3, 6)
        total = fn.i64(0)
        for value in self.variables[:3]:
            total = self.emit(ops.ADD, self.emit(ops.MUL, total, fn.i64(1001)), value)
        self.build.block.terminate(fn.new(ops.RETURN, [total]))
        remove_unreachable(fn)

    def emit(self, op, *args):
        state = self.fn.new_state("s", self.variables) if op.flags & ops.DEOPTS else None
        origin = Origin(check="type", site=self.fn.value_count)
        return self.build.emit(op, *args, state=state, origin=origin)

    def number(self):
        choose = self.random.choice
        small = self.fn.i64(choose([0, 0, 1, 1, 2, -1]))
        return choose([small, choose(self.variables[:3]), choose(self.fn.params)])

    def test(self):
        choose = self.random.choice
        kind = self.random.randrange(6)
        if kind < 2:
            return choose(self.variables[3:])
        if kind == 2:
            return self.emit(choose([ops.AND, ops.OR]), self.test(), self.build.negate(self.test()))
        return self.emit(choose([ops.EQ, ops.NE, ops.LT, ops.LE]), self.number(), self.number())

    def suite(self, depth, length=3):
        for _ in range(self.random.randint(1, length)):
            kind, index = self.random.randrange(12 if depth else 7), self.random.randrange(3)
            if kind < 2:
                self.variables[index] = self.number()
            elif kind < 4:
                op = self.random.choice(ARITHMETIC)
                self.variables[index] = self.emit(op, self.number(), self.number())
            elif kind == 4:
                self.variables[3 + index % 2] = self.test()
            elif kind == 5:
                self.variables[3 + index % 2] = self.fn.const(I1, self.random.randrange(2))
            elif kind == 6 and index == 0:
                divisor = self.emit(ops.AND, self.number(), self.fn.i64(7))
                self.emit(ops.GUARD, self.emit(ops.NE, divisor, self.fn.i64(2)))
                divisor = self.emit(ops.SUB, divisor, self.fn.i64(2))
                dividend = self.emit(ops.SAR, self.number(), self.fn.i64(1))
                self.variables[0] = self.emit(ops.FLOORDIV, dividend, divisor)
            elif kind > 6:
                (self.loop if kind == 11 else self.conditional)(depth - 1)

    def join(self):
        block = self.fn.new_block()
        for value in self.variables:
            block.add_phi(value.ty)
        return block

    def jump(self, target, *extra):
        self.build.block.jump(target)
        for phi, value in zip(target.phis, [*self.variables, *extra], strict=True):
            phi.add_arg(value)

    def enter(self, block):
        self.build, self.variables = Builder(block), block.phis[:5]

    def fork(self, test):
        arms = self.fn.new_block(), self.fn.new_block()
        self.build.block.terminate(self.fn.new(ops.BRANCH, [test]), *arms)
        return arms

    def conditional(self, depth):
        join, before = self.join(), list(self.variables)
        for side, arm in enumerate(self.fork(self.test())):
            self.build, self.variables = Builder(arm), list(before)
            self.suite(depth, 2)
            leaves = side and self.loops and self.random.random() < 0.3
            self.jump(*(self.random.choice(self.loops[-1]) if leaves else [join]))
        self.enter(join)

    def loop(self, depth):
        head, done = self.join(), self.join()
        counter = head.add_phi(I64)
        bound = self.emit(ops.MIN, self.number(), self.fn.i64(5 if self.loops else 40))
        self.jump(head, self.fn.i64(0))
        self.enter(head)
        self.emit(ops.POLL, self.fn.i64(16))
        body, out = self.fork(self.emit(ops.LT, counter, bound))
        self.build = Builder(out)
        self.jump(done)
        self.build = Builder(body)
        following = self.emit(ops.ADD_EXACT, counter, self.fn.i64(1))
        self.loops.append([[done], [head, following]])
        self.suite(depth)
        self.loops.pop()
        self.jump(head, following)
        self.enter(done)


def check_program(seed):
    fn = Generator(seed).fn
    verify(fn)
    expected = [Interpreter().run(fn, args) for args in CALLS]
    for run_pass in random.Random(seed).choices(PASSES, k=10):
        run_pass(fn)
        verify(fn)
    for args, before in zip(CALLS, expected, strict=True):
        result = Interpreter().run(fn, args)
        if not isinstance(result, Departure):
            assert result == before
        else:
            assert result.at.origin.hoisted or isinstance(before, Departure)


@pytest.mark.parametrize("seed", range(100))
def test_random_program(seed, monkeypatch):
    monkeypatch.setattr(strip_mining, "STRIP_COST", 600)
    check_program(seed)
