"""Z3 proves the range arithmetic, and the steps that the prover takes.

The functions of `analysis.intervals` are not modelled: they run, on symbols, once for each path
through them. What an op means is shared with the proofs of the rewrite rules.
"""

import itertools
import operator

import pytest

from backedge.analysis import intervals
from backedge.analysis.facts import Facts
from backedge.analysis.forms import Form
from backedge.analysis.intervals import Range
from backedge.analysis.prover import Prover, eliminate, reduced
from backedge.ir import ops
from backedge.ir.graph import Func
from backedge.ir.text import parse_func
from backedge.ir.types import I1, I8, I16, I64, Ty
from tests.proofs.test_rules import Bits, meaning, widened

z3 = pytest.importorskip("z3")


class Paths:
    """Runs a function again and again, until each test of a symbol has gone both ways."""

    def __init__(self, width):
        self.width = width  # Enough for the arithmetic never to wrap.
        self.solver = z3.SolverFor("QF_BV")

    def decide(self, condition):
        if len(self.taken) == len(self.script):
            can = [self.solver.check(c) == z3.sat for c in (condition, z3.Not(condition))]
            if all(can):
                self.pending.append([*self.taken, False])
            self.script.append(can[0])
        self.taken.append(self.script[len(self.taken)])
        self.solver.add(condition if self.taken[-1] else z3.Not(condition))
        return self.taken[-1]

    def counterexample(self, claim):
        self.pending = [[]]
        while self.pending:
            self.script, self.taken = self.pending.pop(), []
            self.solver.push()
            holds = claim()
            assert self.solver.check() == z3.sat
            if self.solver.check(z3.Not(holds)) != z3.unsat:
                return self.solver.model()
            self.solver.pop()
        return None

    def formula(self, number):
        return number.formula if isinstance(number, Symbol) else z3.BitVecVal(number, self.width)

    def contains(self, known, number):
        lo, hi, zeros, ones = map(self.formula, known)
        return z3.And(lo <= number, number <= hi, number & zeros == 0, number & ones == ones)

    def operand(self, name, ty):
        """Any range of a type, and any member of it."""
        member = Bits(ty, z3.BitVec(name, ty.bits))
        ends = [widened(Bits(ty, z3.BitVec(name + end, ty.bits)), self.width) for end in "<>"]
        size = ty.bits + 2  # Masks may know more than the type holds.
        masks = [z3.SignExt(self.width - size, z3.BitVec(name + bit, size)) for bit in "01"]
        known = Range(*(Symbol(self, formula) for formula in ends + masks))
        self.solver.add(self.contains(known, widened(member, self.width)))
        return known, member


class Symbol:
    """Stands for a Python integer."""

    def __init__(self, paths, formula):
        self.paths, self.formula = paths, formula

    def __bool__(self):
        return self.paths.decide(self.formula != 0)

    def __neg__(self):
        return Symbol(self.paths, -self.formula)

    def __invert__(self):
        return Symbol(self.paths, ~self.formula)

    def __floordiv__(self, other):
        a, b = self.formula, self.paths.formula(other)
        assert not self.paths.decide(b == 0)
        return Symbol(self.paths, (a - a % b) / b)

    def __rfloordiv__(self, other):
        return Symbol(self.paths, self.paths.formula(other)) // self

    def bit_length(self):
        assert self >= 0
        length = self.paths.formula(0)
        for bit in range(self.paths.width - 1):
            length = z3.If(self.formula >= 1 << bit, bit + 1, length)
        return Symbol(self.paths, length)


def arithmetic(do, flipped):
    def method(self, other):
        pair = (self.formula, self.paths.formula(other))
        return Symbol(self.paths, do(*(pair[::-1] if flipped else pair)))

    return method


def comparing(do):
    return lambda self, other: self.paths.decide(do(self.formula, self.paths.formula(other)))


for word in ("add", "sub", "mul", "and", "or", "xor", "lshift", "rshift"):
    setattr(Symbol, f"__{word}__", arithmetic(getattr(operator, f"__{word}__"), False))
    setattr(Symbol, f"__r{word}__", arithmetic(getattr(operator, f"__{word}__"), True))
for word in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Symbol, f"__{word}__", comparing(getattr(operator, word)))


@pytest.fixture(autouse=True)
def choices_without_forks(monkeypatch):
    """`min` and `max` as formulas, which spares hundreds of paths."""

    def chooser(builtin, prefer):
        def choose(*numbers):
            best, *others = numbers if len(numbers) > 1 else numbers[0]
            for other in others:
                paths = next((n.paths for n in (best, other) if isinstance(n, Symbol)), None)
                if paths is None:
                    best = builtin(best, other)
                else:
                    a, b = paths.formula(best), paths.formula(other)
                    best = Symbol(paths, z3.If(prefer(b, a), b, a))
            return best

        return choose

    monkeypatch.setattr(intervals, "min", chooser(min, operator.lt), raising=False)
    monkeypatch.setattr(intervals, "max", chooser(max, operator.gt), raising=False)


def transfer_counterexample(name, source, target=None):
    op = ops.OPS[name]
    multiplies = name.startswith(("mul", "shl"))
    paths = Paths(max((target or source).bits, source.bits * (1 + multiplies)) + 4)
    operands = [paths.operand(letter, source) for letter in "xy"[: len(op.args)]]
    ranges, members = zip(*operands, strict=True)
    fn = Func("f")
    value = fn.new(op, [fn.undef(source)] * len(members), target)
    result, defined = meaning(name, value.ty, members)
    paths.solver.add(defined)

    def claim():
        wide = intervals.unbounded(value, list(ranges))
        if wide is not None:
            known = intervals.fitted(value, wide)
        elif op in intervals.RULES:
            known = intervals.RULES[op](value, *ranges)
        else:
            known = intervals.ANY[value.ty]
        lo, hi = paths.formula(known.lo), paths.formula(known.hi)
        inside = paths.contains(known, widened(Bits(value.ty, result), paths.width))
        return z3.And(inside, value.ty.min <= lo, hi <= value.ty.max)

    return paths.counterexample(claim)


COMPARISONS = ("eq", "ne", "lt", "le", "ult", "ule")
LINEAR = ("add", "sub", "add.ovf", "sub.exact", "min", "max", *COMPARISONS)
OTHERS = ("mul", "mul.ovf", "shl", "sar", "shr", "floordiv", "floormod", "udiv", "umod")
BITWISE = ("and", "or", "xor")


@pytest.mark.parametrize("name", LINEAR + BITWISE)
def test_a_result_is_in_its_range(name):
    assert transfer_counterexample(name, I8) is None


@pytest.mark.parametrize("name", OTHERS)
def test_a_product_or_quotient_is_in_its_range(name, monkeypatch):
    """The rules are the same at every width, and at 8 bits Z3 needs minutes for a product."""
    nibble = Ty("i4", 4)
    monkeypatch.setitem(intervals.ANY, nibble, Range(nibble.min, nibble.max))
    assert transfer_counterexample(name, nibble) is None


@pytest.mark.parametrize("name", ("min", "max", *COMPARISONS))
def test_a_64_bit_result_is_in_its_range(name):
    assert transfer_counterexample(name, I64) is None


@pytest.mark.parametrize("name", (*BITWISE, "add", "sub", "eq", "lt", "ult"))
def test_a_truth_value_is_in_its_range(name):
    assert transfer_counterexample(name, I1) is None


@pytest.mark.parametrize(
    "name, source, target",
    [("sext", I8, I64), ("zext", I8, I64), ("zext", I1, I8), ("trunc", I16, I8), ("trunc", I8, I1)],
)
def test_a_converted_value_is_in_its_range(name, source, target):
    assert transfer_counterexample(name, source, target) is None


def test_every_rule_is_proved():
    assert {op.name for op in intervals.RULES} <= {
        *LINEAR,
        *OTHERS,
        *BITWISE,
        "zext",
        "check.index",
    }


def test_a_wrong_rule_is_caught(monkeypatch):
    monkeypatch.setitem(intervals.RULES, ops.FLOORMOD, lambda v, a, b: Range(0, v.ty.max))
    assert transfer_counterexample("floormod", I8) is not None


def test_a_checked_index_is_in_its_range():
    paths = Paths(68)
    (index, x), (length, n) = paths.operand("x", I64), paths.operand("n", I64)
    x, n = widened(x, 68), widened(n, 68)
    paths.solver.add(-n <= x, x < n)
    rule = intervals.RULES[ops.CHECK_INDEX]
    position = z3.If(x < 0, x + n, x)
    assert paths.counterexample(lambda: paths.contains(rule(None, index, length), position)) is None


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_true_comparison_narrows_its_operands_soundly(name):
    paths = Paths(20)
    (a, x), (b, y) = paths.operand("x", I16), paths.operand("y", I16)
    paths.solver.add(meaning(name, I1, [x, y])[0] == 1)

    def claim():
        narrowed = zip(intervals.assuming(ops.OPS[name], a, b), (x, y), strict=True)
        return z3.And([paths.contains(known, widened(item, 20)) for known, item in narrowed])

    assert paths.counterexample(claim) is None


def test_a_hull_holds_both_ranges():
    paths = Paths(68)
    (a, x), (b, y) = paths.operand("x", I64), paths.operand("y", I64)

    def claim():
        return z3.And([paths.contains(a.hull(b), widened(item, 68)) for item in (x, y)])

    assert paths.counterexample(claim) is None


# The prover


def evaluated(form, atoms):
    total = form.const
    for term, factor in form.terms.items():
        for atom in term:
            factor = factor * atoms[atom]
        total = total + factor
    return total


def is_valid(claim):
    return z3.Solver().check(z3.Not(claim)) == z3.unsat


@pytest.mark.parametrize("sign", [1, -1])
def test_eliminating_an_atom_keeps_the_goal_implied(sign):
    fn = Func("f")
    values = [fn.new_param(I64) for _ in range(3)]
    atoms = dict(zip(values, z3.Ints("x p q"), strict=True))
    x, p, q = map(Form.of, values)
    for weight, factor in itertools.product(range(1, 6), repeat=2):
        goal, fact = x * (sign * weight) + p, x * (sign * factor) + q
        rest = eliminate(goal, Form(weight), fact, factor)
        assert values[0] not in rest.atoms()
        goal, fact, rest = (evaluated(form, atoms) >= 0 for form in (goal, fact, rest))
        assert is_valid(z3.Implies(z3.And(fact, rest), goal))


def test_a_reduced_goal_is_the_same_goal():
    fn = Func("f")
    atoms = {fn.new_param(I64): z3.Int(name) for name in "xy"}
    x, y = map(Form.of, atoms)
    for const in range(-7, 8):
        goal = x * 6 - y * 9 + const
        assert reduced(goal) != goal
        assert is_valid((evaluated(goal, atoms) >= 0) == (evaluated(reduced(goal), atoms) >= 0))


@pytest.mark.parametrize("name", ["min", "max", "and", "sar", "shr", *OTHERS[-4:]])
def test_what_a_definition_says_is_true(name):
    stated = 0
    for left, right in itertools.product(("%x", "%px"), ("%y", "%py", "i8 3", "i8 -3", "i8 9")):
        fn = parse_func(f"""func f {{
            b0:
              %x: i8 = param {{0}}
              %y: i8 = param {{1}}
              %px: i8 = and %x, i8 127
              %py: i8 = and %y, i8 127
              %r: i8 = {name} {left}, {right}
              return %r
            }}""")
        terms, conditions = {}, []
        for value in fn.entry.values:
            args = [terms.get(a) or Bits(I8, z3.BitVecVal(a.attr, 8)) for a in value.args]
            formula, defined = (
                meaning(value.op.name, I8, args) if args else (z3.BitVec(str(value), 8), True)
            )
            terms[value] = Bits(I8, formula)
            conditions.append(defined)
        atoms = {value: widened(term, 20) for value, term in terms.items()}
        for fact in Prover(Facts(fn)).definition(fn.entry.values[-1]):
            stated += 1
            assert is_valid(z3.Implies(z3.And(conditions), evaluated(fact, atoms) >= 0)), fact
    assert stated
