"""Match the rules of `int_rules` against values, and build their results."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from backedge.ir import ops
from backedge.ir.builder import Builder, fold
from backedge.ir.graph import Func, Value
from backedge.ir.ops import Op
from backedge.ir.semantics import Miss, require
from backedge.ir.types import I1, I128, Ty
from backedge.passes.int_rules import RULES

Term = Any  # A word, or a tuple of an operator's name and the terms that it applies to.

CONSTANTS = ("c", "d", "e")
VARIABLES = ("x", "y", "p", *CONSTANTS)
CONVERSIONS = ("sext", "zext", "trunc")
RULED_OPS = frozenset(text.partition(" ")[0] for text in RULES)


class Rule(NamedTuple):
    pattern: Term
    result: Term
    condition: Term


def parse_rule(text: str) -> Rule:
    pattern, _, rest = text.partition(" => ")
    result, _, condition = rest.partition(" if ")
    return Rule(_parse_term(pattern), _parse_term(result), _parse_term(condition or "1"))


def _parse_term(text: str) -> Term:
    stack: list[list[Term]] = [[]]
    for word in text.replace("(", "( ").replace(")", " )").split():
        if word == "(":
            stack.append([])
        else:
            term = tuple(stack.pop()) if word == ")" else word
            stack[-1].append(term)
    return tuple(stack[0]) if len(stack[0]) > 1 else stack[0][0]


def literal(word: str, ty: Ty) -> int:
    return ty.min if word == "MIN" else ty.max if word == "MAX" else ty.wrap(int(word))


# Matching


@functools.cache
def _rules_for(op: Op) -> list[Rule]:
    prefix = op.name + " "
    return [parse_rule(text) for text in RULES if text.startswith(prefix)]


@functools.cache
def _candidates(op: Op, first: Op, last: Op) -> list[Rule]:
    """The rules that may match an op whose first and last operands come from these ops."""

    def allows(term: Term, source: Op) -> bool:
        if isinstance(term, tuple):
            return bool(term[0] == source.name)
        return source is ops.CONST or (term in VARIABLES and term not in CONSTANTS)

    rules = _rules_for(op)
    return [r for r in rules if allows(r.pattern[1], first) and allows(r.pattern[-1], last)]


def match(term: Term, value: Value, bound: dict[str, Value]) -> bool:
    """Whether `value` has the shape of `term`. Fills `bound` with what the variables stand for."""
    if isinstance(term, tuple):
        if term[0] != value.op.name:
            return False
        for part, arg in zip(term[1:], value.args, strict=True):  # noqa: SIM110
            if not match(part, arg, bound):
                return False
        return True
    if term not in VARIABLES:
        return value.op is ops.CONST and value.ty.is_int and value.attr == literal(term, value.ty)
    if (term == "p" and value.ty is not I1) or (term in CONSTANTS and value.int_value is None):
        return False
    return bound.setdefault(term, value) is value


# Building


class Algebra(Protocol):
    """What terms are made into: IR here, and formulas in the proofs. Its items have a `ty`."""

    def number(self, ty: Ty, number: int) -> Any: ...

    def apply(self, name: str, ty: Ty, args: Sequence[Any]) -> Any: ...


def instantiate(term: Term, ty: Ty, bound: Mapping[str, Any], algebra: Algebra) -> Any:
    """`term` as an item of type `ty`. Raises `Miss` if there is none."""
    if not isinstance(term, tuple):
        if term not in VARIABLES:
            return algebra.number(ty, literal(term, ty))
        require(bound[term].ty is ty)
        return bound[term]
    name, *parts = term
    types = [ty] * len(parts)
    if name == "select":
        types[0] = I1
    elif name != "log2" and (name not in ops.OPS or ops.OPS[name].result != ops.T):
        types = [_type_among(parts, bound)] * len(parts)
    args = [instantiate(part, t, bound, algebra) for part, t in zip(parts, types, strict=True)]
    if name in CONVERSIONS and types[0].bits >= ty.bits:
        return args[0] if types[0] is ty else algebra.apply("trunc", ty, args)
    return algebra.apply(name, ty, args)


def _type_among(terms: Sequence[Term], bound: Mapping[str, Any]) -> Ty:
    """The type of operands that share one: that of a variable among them, or just below them."""
    words = [*terms, *(part for term in terms if isinstance(term, tuple) for part in term[1:])]
    ty: Ty = next(bound[word].ty for word in words if word in VARIABLES)
    return ty


class Draft:
    """Values that are in no block yet, in the order that they are needed."""

    def __init__(self, fn: Func) -> None:
        self.fn = fn
        self.values: list[Value] = []

    def number(self, ty: Ty, number: int) -> Value:
        return self.fn.const(ty, number)

    def apply(self, name: str, ty: Ty, args: Sequence[Value]) -> Value:
        first = args[0]
        if name == "wide":
            return self.number(ty, first.ty is I128)
        if name == "narrow":
            require(ty.fits(first.attr))
            return self.number(ty, first.attr)
        if name == "log2":
            require(first.attr > 0 and first.attr.bit_count() == 1)
            return self.number(ty, first.attr.bit_length() - 1)
        value = self.fn.new(ops.OPS[name], args, ty)
        if any(arg.op is not ops.CONST for arg in args):
            self.values.append(value)
            return value
        constant = fold(self.fn, value)
        value.unlink()
        if constant is None:
            raise Miss
        return constant


def apply_rules(value: Value) -> Value | None:
    """What the first rule that applies makes of `value`. New values are put just before it."""
    for rule in _candidates(value.op, value.args[0].op, value.args[-1].op):
        bound: dict[str, Value] = {}
        if not match(rule.pattern, value, bound):
            continue
        draft = Draft(value.home.fn)
        try:
            require(instantiate(rule.condition, I1, bound, draft).attr)
            result: Value = instantiate(rule.result, value.ty, bound, draft)
        except Miss:
            for new in draft.values:
                new.unlink()
            continue
        for new in draft.values:
            new.origin = value.origin
            if new.op.flags & ops.DEOPTS:
                new.set_state(value.state)
            value.home.insert(new, Builder.before(value).index)
        return result
    return None
