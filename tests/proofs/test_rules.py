"""Z3 proves each integer rule for all operands and constants.

The results are built by `rewrite.instantiate`, the code that builds them in the compiler. What the
ops mean to Z3 is checked against the evaluators of the op table, and the matcher by running it.
"""

import contextlib
import functools
import itertools
from typing import Any, NamedTuple

import pytest

from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Func
from backedge.ir.interpreter import Departure, Interpreter
from backedge.ir.semantics import Miss
from backedge.ir.types import I1, I8, I16, I64, I128, Ty
from backedge.ir.verify import verify
from backedge.passes.int_rules import RULES
from backedge.passes.rewrite import (
    CONSTANTS,
    CONVERSIONS,
    VARIABLES,
    Draft,
    apply_rules,
    instantiate,
    literal,
    parse_rule,
)

z3 = pytest.importorskip("z3")


class Bits(NamedTuple):
    ty: Ty
    formula: Any


def widened(item, bits):
    """The number that `item` stands for: signed, except that an i1 is 0 or 1."""
    extend = z3.ZeroExt if item.ty is I1 else z3.SignExt
    return extend(bits - item.ty.bits, item.formula)


def truth(condition):
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def meaning(name, ty, args):
    """An op's result, and the condition under which it has one."""
    x, y = args[0].formula, args[-1].formula
    base, _, kind = name.partition(".")
    size = max(ty.bits, args[-1].ty.bits) * (2 if base == "mul" else 1) + 1
    a, b = widened(args[0], size), widened(args[-1], size)

    def fitted(number):
        low = Bits(ty, z3.Extract(ty.bits - 1, 0, number))
        return low.formula, widened(low, size) == number

    if base in ("add", "sub", "mul"):
        do = getattr(type(x), f"__{base}__")
        return do(x, y), fitted(do(a, b))[1] if kind else True
    if name in ("floordiv", "floormod"):
        quotient, fits = fitted((a - a % b) / b)  # Z3's `%` takes the sign of the divisor.
        return (
            (quotient, z3.And(b != 0, fits)) if name == "floordiv" else (fitted(a % b)[0], b != 0)
        )
    if name in ("udiv", "umod"):
        return (z3.UDiv if name == "udiv" else z3.URem)(x, y), y != 0
    if name == "narrow":
        return fitted(a)
    if name == "log2":
        count = z3.BitVecVal(0, ty.bits)
        for bit in range(1, ty.bits):
            count = z3.If(x == 1 << bit, z3.BitVecVal(bit, ty.bits), count)
        return count, z3.And(a > 0, x & (x - 1) == 0)
    return {
        "and": lambda: x & y,
        "or": lambda: x | y,
        "xor": lambda: x ^ y,
        "shl": lambda: x << (y & ty.bits - 1),
        "sar": lambda: x >> (y & ty.bits - 1),
        "shr": lambda: z3.LShR(x, y & ty.bits - 1),
        "min": lambda: z3.If(a < b, x, y),
        "max": lambda: z3.If(a < b, y, x),
        "eq": lambda: truth(x == y),
        "ne": lambda: truth(x != y),
        "lt": lambda: truth(a < b),
        "le": lambda: truth(a <= b),
        "ult": lambda: truth(z3.ULT(x, y)),
        "ule": lambda: truth(z3.ULE(x, y)),
        "sext": lambda: widened(args[0], ty.bits),
        "zext": lambda: z3.ZeroExt(ty.bits - args[0].ty.bits, x),
        "trunc": lambda: z3.Extract(ty.bits - 1, 0, x),
        "select": lambda: z3.If(x == 1, args[1].formula, y),
        "wide": lambda: z3.BitVecVal(1, 1),
    }[name](), True


class Formulas:
    """Builds terms for Z3, and records (op, condition) for each op, innermost first."""

    def __init__(self):
        self.conditions = []

    def number(self, ty, number):
        return Bits(ty, z3.BitVecVal(number, ty.bits))

    def apply(self, name, ty, args):
        formula, condition = meaning(name, ty, args)
        self.conditions.append((name, condition))
        return Bits(ty, formula)


def typings(term, ty, types):
    """Each way to give types to a pattern, as a tree of (type, word) or (type, op, operands...)."""
    if not isinstance(term, tuple):
        if term != "p" or ty is I1:
            yield ty, term
        return
    name, *parts = term
    choices = [ty]
    if name in CONVERSIONS:
        choices = [t for t in types if t is not ty and (t.bits > ty.bits) == (name == "trunc")]
        choices = [t for t in choices if t is not I1 or name != "sext"]
    elif ops.OPS[name].result is I1:
        choices = types if ty is I1 else []
    for shared in choices:
        wanted = [I1 if name == "select" and i == 0 else shared for i in range(len(parts))]
        each = [list(typings(part, t, types)) for part, t in zip(parts, wanted, strict=True)]
        for operands in itertools.product(*each):
            yield ty, name, *operands


def build(tree, algebra, variable, bound):
    ty, word, *operands = tree
    if operands:
        return algebra.apply(word, ty, [build(t, algebra, variable, bound) for t in operands])
    if word not in VARIABLES:
        return algebra.number(ty, literal(word, ty))
    if word not in bound:
        bound[word] = variable(word, ty)
    if bound[word].ty is not ty:
        raise Miss
    return bound[word]


def counterexamples(text, types):
    """For each typing that the rule applies to, a model in which it is wrong, or None."""
    rule = parse_rule(text)
    for tree in [tree for ty in types for tree in typings(rule.pattern, ty, types)]:
        old, new, bound = Formulas(), Formulas(), {}
        try:
            before = build(tree, old, lambda name, ty: Bits(ty, z3.BitVec(name, ty.bits)), bound)
            allowed = instantiate(rule.condition, I1, bound, new).formula == 1
            after = instantiate(rule.result, before.ty, bound, new)
        except Miss:
            continue

        # The pattern's operands have been computed, so their conditions hold. A check at its root
        # may fail, and the result's must then fail too. The result's other checks are on constants.
        def passes(term, algebra):
            is_check = isinstance(term, tuple) and term[0].endswith(".ovf")
            return algebra.conditions.pop()[1] if is_check else z3.BoolVal(True)

        old_passes, new_passes = passes(rule.pattern, old), passes(rule.result, new)
        given = [allowed, *(condition for _, condition in old.conditions)]
        owed = [old_passes == new_passes, z3.Implies(old_passes, before.formula == after.formula)]
        for name, condition in new.conditions:
            (given if name.endswith(".ovf") or name not in ops.OPS else owed).append(condition)
        solver = z3.SolverFor("QF_BV")
        solver.add(*given, z3.Not(z3.And(*owed)))
        verdict = solver.check()
        assert verdict != z3.unknown
        yield solver.model() if verdict == z3.sat else None


I2, I4 = Ty("i2", 2), Ty("i4", 4)


def types_for(text):
    """Products and quotients are too much for a solver at full width. Nothing in them needs it."""
    if any(word in text for word in ("mul", "div", "mod")):
        return I1, I2, I4, I8
    return (I1, I8, I64, I128) if any(word in text for word in CONVERSIONS) else (I1, I8, I64)


@pytest.mark.parametrize("text", RULES)
def test_rule_is_proved(text):
    results = list(counterexamples(text, types_for(text)))
    assert results and results == [None] * len(results)


@pytest.mark.parametrize(
    "text",
    [
        "sub.ovf x c => add.ovf x (sub 0 c)",
        "add.ovf (add x c) d => add.ovf x (add.ovf c d)",
        "add.exact (add x c) d => add.exact x (add.ovf c d)",
        "sub.ovf (add x y) y => x",
        "floordiv x c => shr x (log2 c)",
        "lt (add x c) d => lt x (sub d c)",
        "lt (sext x) c => lt x (trunc c)",
    ],
)
def test_wrong_rule_is_refuted(text):
    assert any(model is not None for model in counterexamples(text, types_for(text)))


def samples(ty):
    return sorted({ty.wrap(n) for n in (0, 1, -1, 2, -3, 8, ty.min, ty.max, ty.max - 1)})


def words_in(term):
    if isinstance(term, tuple):
        yield term[0], len(term) - 1
        for part in term[1:]:
            yield from words_in(part)


OPERATORS = sorted({w for text in RULES for term in parse_rule(text) for w in words_in(term)})


@pytest.mark.parametrize(("name", "arity"), [row for row in OPERATORS if row[0] != "wide"])
def test_ops_mean_to_z3_what_they_compute(name, arity):
    shapes = [(I8, I16), (I1, I8)] if name in ("trunc", "narrow") else [(I8, I8), (I1, I1)]
    if name in ("sext", "zext"):
        shapes = [(I16, I8)]
    elif name in ops.OPS and ops.OPS[name].result is I1:
        shapes = [(I1, I8), (I1, I1)]
    for ty, source in shapes:
        types = [I1, ty, ty] if name == "select" else [source] * arity
        for numbers in itertools.product(*map(samples, types)):
            fn = Func("f")
            try:
                computed = Draft(fn).apply(name, ty, list(map(fn.const, types, numbers))).attr
            except Miss:
                computed = None
            formula, defined = meaning(name, ty, list(map(Formulas().number, types, numbers)))
            if z3.is_true(z3.simplify(z3.And(defined))):
                assert computed == ty.wrap(z3.simplify(formula).as_long())
            elif not name.endswith((".exact", "floordiv")):  # These promise it, and do not check.
                assert computed is None


class Placed(Builder):
    """Builds terms as IR, without folding."""

    def number(self, ty, number):
        return self.fn.const(ty, number)

    def apply(self, name, ty, args):
        op = ops.OPS[name]
        state = self.fn.new_state("s", ()) if op.flags & ops.DEOPTS else None
        return self.block.insert(self.fn.new(op, args, ty, state=state))


def results_of(fn):
    def run(args):
        result = Interpreter().run(fn, args)
        return None if isinstance(result, Departure) else result

    return [run(args) for args in itertools.product(*[[1, 0] for _ in fn.params])]


@pytest.mark.parametrize("text", RULES)
def test_rule_is_applied(text):
    def variable(fn, constant, name, ty):
        return fn.const(ty, ty.wrap(constant)) if name in CONSTANTS else fn.new_param(ty)

    types = (I1, I8, I64, I128)
    applied = 0
    for tree in [t for ty in types for t in typings(parse_rule(text).pattern, ty, types)]:
        fn = Func("f")
        with contextlib.suppress(Miss):
            constant = 1 if text.count("(zext p)") else 4
            root = build(tree, Placed(fn.entry), functools.partial(variable, fn, constant), {})
            fn.entry.terminate(fn.new(ops.RETURN, [root]))
            if root.args[-1].ty is I1 and any(w in text for w in (".exact", ".ovf", "div", "mod")):
                continue
            expected = results_of(fn)
            found = apply_rules(root)
            if found is not None:
                root.replace_with(found)
                verify(fn)
                assert results_of(fn) == expected
                applied += 1
    assert applied
