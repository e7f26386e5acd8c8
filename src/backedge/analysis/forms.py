"""Polynomials over the function's values, such as `2*%i*%m - %n + 1`.

A form describes unbounded integers. It can be too large for a machine word where the values that it
describes are not, so whoever turns one into code chooses a width and answers for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.graph import Value
from backedge.ir.ops import Op
from backedge.ir.types import I1, Ty

Term = tuple[Value, ...]  # A product of atoms, in order of id.
Arithmetic = tuple[Op, Op, Op]  # How to add, subtract and multiply.

WRAPPING: Arithmetic = (ops.ADD, ops.SUB, ops.MUL)
EXACT: Arithmetic = (ops.ADD_EXACT, ops.SUB_EXACT, ops.MUL_EXACT)
CHECKED: Arithmetic = (ops.ADD_OVF, ops.SUB_OVF, ops.MUL_OVF)

# Larger results stay atoms, which keeps every operation on forms constant in time.
_MAX_TERMS = 6
_MAX_DEGREE = 3
_MAX_FACTOR = 1 << 128


class Form:
    """A constant plus multiples of products of values, its *atoms*. Never changed once made."""

    __slots__ = ("const", "terms")

    def __init__(self, const: int = 0, terms: dict[Term, int] | None = None) -> None:
        self.const = const
        self.terms = terms or {}

    @staticmethod
    def of(value: Value) -> Form:
        return Form(value.attr) if value.op is ops.CONST else Form(0, {(value,): 1})

    @property
    def number(self) -> int | None:
        return None if self.terms else self.const

    def atoms(self) -> Iterator[Value]:
        return (atom for term in self.terms for atom in term)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and (self.const, self.terms) == (other.const, other.terms)

    def plus(self, other: Form, times: int) -> Form:
        """`self + other * times`."""
        terms = self.terms
        if other.terms and times:
            terms = terms.copy()
            for term, factor in other.terms.items():
                total = terms.get(term, 0) + factor * times
                if total:
                    terms[term] = total
                else:
                    del terms[term]
        return Form(self.const + other.const * times, terms)

    def __add__(self, other: Form | int) -> Form:
        if isinstance(other, Form):
            return self.plus(other, 1)
        return Form(self.const + other, self.terms)

    def __sub__(self, other: Form | int) -> Form:
        if isinstance(other, Form):
            return self.plus(other, -1)
        return Form(self.const - other, self.terms)

    def __neg__(self) -> Form:
        return ZERO.plus(self, -1)

    def __mul__(self, other: Form | int) -> Form:
        if not isinstance(other, Form):
            return self if other == 1 else ZERO.plus(self, other)
        product = self * other.const
        for right, factor in other.terms.items():
            terms = {_product(left, right): times for left, times in self.terms.items()}
            if self.const:
                terms[right] = self.const
            product = product.plus(Form(0, terms), factor)
        return product

    def split(self, atom: Value) -> tuple[Form, Form]:
        """`a` and `b` such that this is `a * atom + b`. Only `a` can still mention the atom."""
        inside: dict[Term, int] = {}
        outside: dict[Term, int] = {}
        for term, factor in self.terms.items():
            if atom in term:
                index = term.index(atom)
                inside[term[:index] + term[index + 1 :]] = factor
            else:
                outside[term] = factor
        return Form(inside.pop((), 0), inside), Form(self.const, outside)

    def substitute(self, mapping: dict[Value, Form]) -> Form:
        """With each atom in `mapping` replaced, all at once."""
        total = Form(self.const)
        for term, factor in self.terms.items():
            product = mapping.get(term[0]) or Form.of(term[0])
            for atom in term[1:]:
                product *= mapping.get(atom) or Form.of(atom)
            total = total.plus(product, factor)
        return total

    def emit(
        self, at: Builder, ty: Ty, arithmetic: Arithmetic = WRAPPING, state: Value | None = None
    ) -> Value:
        """Compute the form in `ty`. `CHECKED` arithmetic needs a state to leave through."""
        add, sub, mul = arithmetic
        total = None
        for term, factor in sorted(self.terms.items(), key=lambda item: item[1] < 0):
            product = convert(at, term[0], ty)
            for atom in term[1:]:
                product = at.emit(mul, product, convert(at, atom, ty), state=state)
            if abs(factor) != 1:
                product = at.emit(mul, product, at.fn.const(ty, ty.wrap(abs(factor))), state=state)
            if total is None and factor > 0:
                total = product
            else:
                total = total or at.fn.const(ty, 0)
                total = at.emit(add if factor > 0 else sub, total, product, state=state)
        const = at.fn.const(ty, ty.wrap(self.const))
        if total is None:
            return const
        return at.emit(add, total, const, state=state) if self.const else total

    def text(self, name: Callable[[Value], str] = repr) -> str:
        parts = [
            "*".join([str(factor)] * (factor != 1) + [name(atom) for atom in term])
            for term, factor in self.terms.items()
        ]
        if self.const or not parts:
            parts.append(str(self.const))
        return " + ".join(parts).replace("-1*", "-").replace("+ -", "- ")

    def __repr__(self) -> str:
        return self.text()


ZERO = Form()
ONE = Form(1)


def _product(left: Term, right: Term) -> Term:
    return tuple(sorted(left + right, key=lambda atom: atom.id))


def convert(at: Builder, value: Value, ty: Ty) -> Value:
    """An integer at another width. A `promised` value is computed first."""
    if value.block is None and value.args:
        value = at.emit(value.op, *value.args, ty=value.ty)
    if value.ty is ty:
        return value
    op = ops.TRUNC if ty.bits < value.ty.bits else ops.ZEXT if value.ty is I1 else ops.SEXT
    return at.emit(op, value, ty=ty)


def promised(like: Value, args: list[Value]) -> Form:
    """`like`'s op on other operands, as an atom that joins the function only if it is emitted."""
    assert like.op.evaluate is not None
    if all(arg.op is ops.CONST for arg in args):
        return Form(like.op.evaluate(like, *[arg.attr for arg in args]))
    return Form.of(Value(like.id, like.op, like.ty, args, None, like.origin))


_ADD, _SUB, _MUL = range(3)
OPERATIONS = {op: index for row in (WRAPPING, EXACT, CHECKED) for index, op in enumerate(row)}
NEVER_WRAP = frozenset((*EXACT, *CHECKED, ops.SEXT))


def unwrapped(value: Value, form_of: Callable[[Value], Form]) -> Form | None:
    """What an op would give if integers had no width, where that is a small polynomial."""
    op, args = value.op, value.args
    operation = OPERATIONS.get(op)
    if operation == _MUL:
        form = form_of(args[0]) * form_of(args[1])
    elif operation is not None:
        form = form_of(args[0]).plus(form_of(args[1]), 1 if operation == _ADD else -1)
        return form if len(form.terms) <= _MAX_TERMS else None
    elif op is ops.SEXT or op is ops.TRUNC:
        return form_of(args[0])
    elif op is ops.SHL and args[1].op is ops.CONST:
        form = form_of(args[0]) * (1 << args[1].attr % value.ty.bits)
    else:
        return None
    small = len(form.terms) <= _MAX_TERMS and abs(form.const) < _MAX_FACTOR
    for term, factor in form.terms.items():
        small &= len(term) <= _MAX_DEGREE and abs(factor) < _MAX_FACTOR
    return form if small else None
