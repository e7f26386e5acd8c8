"""Built-in functions and `math`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from backedge.frontend.emitter import Emitter, NoRule
from backedge.frontend.predict import is_math
from backedge.frontend.rules import arrays, floats, ints, iterators, numpy_scalars, operators
from backedge.frontend.types import BOOL, COMPLEX, FLOAT, NP_FLOAT64, Array, Known
from backedge.frontend.values import Val, compound
from backedge.ir import ops
from backedge.ir.graph import Value
from backedge.ir.semantics import scalar_class

Rule = Callable[[Emitter, list[Val]], Val]


def _one(args: list[Val]) -> Val:
    if len(args) != 1:
        raise NoRule
    return args[0]


def _two(args: list[Val]) -> tuple[Val, Val]:
    if len(args) != 2 or not all(arg.scalar for arg in args):
        raise NoRule
    return args[0], args[1]


def _len(b: Emitter, args: list[Val]) -> Val:
    val = _one(args)
    if arrays.is_array(val):
        return ints.of(arrays.layout(b, val).dims[0])
    if val.form == "range":
        return ints.of(iterators.range_length(b, val))
    if val.form != "tuple":
        raise NoRule
    return b.integer(len(val.items))


def _extreme(better: str) -> Rule:
    """`min` and `max` keep the earlier argument unless the later is strictly better."""

    def rule(b: Emitter, args: list[Val]) -> Val:
        items = args[0].items if len(args) == 1 and args[0].form == "tuple" else args
        if (items is args and len(args) < 2) or not items or not all(v.scalar for v in items):
            raise NoRule

        def keep_better(best: Val, item: Val) -> Val:
            test = operators.compare(b, better, item, best).value
            if item.type == best.type and item.scalar and item.scalar.code == "i":
                op = ops.MIN if better == "lt" else ops.MAX
                return Val(best.type, [b.emit(op, best.value, item.value)])
            return b.select(test, item, best)

        result = items[0]
        for item in items[1:]:
            result = b.by_member(result, lambda best: keep_better(best, item))  # noqa: B023
        return result

    return rule


def _int(b: Emitter, args: list[Val]) -> Val:
    val = _one(args)
    return (
        floats.to_int(b, val.value) if val.scalar and val.scalar.code == "f" else ints.exact(b, val)
    )


def _whole(op: ops.Op) -> Rule:
    def rule(b: Emitter, args: list[Val]) -> Val:
        val = _one(args)
        if val.kind in (FLOAT, NP_FLOAT64):
            return floats.to_int(b, b.emit(op, val.value))
        if not ints.is_int(val):
            raise NoRule
        return ints.exact(b, val)

    return rule


def _float(b: Emitter, args: list[Val]) -> Val:
    val = _one(args)
    if (
        isinstance(val.kind, Known)
        and type(val.kind.obj) is str
        and val.kind.obj in ("inf", "-inf")
    ):
        return Val(FLOAT, [b.fn.const(FLOAT.ty, float(val.kind.obj))])
    return val if val.kind is FLOAT else Val(FLOAT, [floats.as_double(b, val)])


def _complex(b: Emitter, args: list[Val]) -> Val:
    pair = _two([*args, b.integer(0)] if len(args) == 1 else args)
    return Val(COMPLEX, [floats.as_double(b, arg) for arg in pair])


def _divmod(b: Emitter, args: list[Val]) -> Val:
    return compound(
        "tuple", [operators.binary(b, name, *_two(args)) for name in ("floordiv", "mod")]
    )


def _class(val: Val) -> type:
    if val.scalar or isinstance(val.kind, Array):
        cls: type = scalar_class(val.scalar.name if val.scalar else "np.ndarray")
        return cls
    if isinstance(val.kind, Known) and val.kind.obj is None:
        return type(None)
    if val.form != "tuple":
        raise NoRule
    return tuple


def _isinstance(b: Emitter, args: list[Val]) -> Val:
    if len(args) != 2:
        raise NoRule
    wanted = args[1].items if args[1].form == "tuple" else [args[1]]
    classes = tuple(val.kind.obj for val in wanted if isinstance(val.kind, Known))
    if len(classes) < len(wanted) or not all(type(cls) is type for cls in classes):
        raise NoRule
    return b.boolean(issubclass(_class(args[0]), classes))  # type: ignore[arg-type]


def _libm(name: str, arity: int = 1) -> Rule:
    """Every error of these shows as an infinity or a NaN, which CPython then sorts out."""

    def rule(b: Emitter, args: list[Val]) -> Val:
        if name == "log" and len(args) == 2:
            return floats.binary(b, "truediv", *[rule(b, [arg]) for arg in args])
        if len(args) != arity:
            raise NoRule
        values = [floats.as_double(b, arg) for arg in args]
        if name == "pow":
            result = floats.arithmetic(b, name, *values)
        else:
            result = b.emit(ops.LIBM, *values, attr=name)
        if name not in ("atan", "tanh", "erf", "erfc", "cbrt", "asinh"):
            b.guard(floats.is_finite(b, result), "rare")
        return Val(FLOAT, [result])

    return rule


def _on_double(compute: Callable[[Emitter, Value], Value]) -> Rule:
    def rule(b: Emitter, args: list[Val]) -> Val:
        result = compute(b, floats.as_double(b, _one(args)))
        return Val(FLOAT if result.ty.is_float else BOOL, [result])

    return rule


def _sqrt(b: Emitter, x: Value) -> Value:
    b.guard(b.negate(b.emit(ops.FLT, x, b.like(x, 0))), "domain")
    return b.emit(ops.FSQRT, x)


_LIBM = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p
log2 sin sinh tan tanh"""

_RULES: dict[Any, Rule] = {
    abs: lambda b, args: operators.unary(b, "abs", _one(args)),
    bool: lambda b, args: Val(BOOL, [operators.truth(b, _one(args))]),
    complex: _complex,
    divmod: _divmod,
    float: _float,
    int: _int,
    isinstance: _isinstance,
    len: _len,
    max: _extreme("gt"),
    min: _extreme("lt"),
    pow: lambda b, args: operators.binary(b, "pow", *_two(args)),
    range: iterators.make_range,
    round: _whole(ops.FRINT),
    type: lambda b, args: b.known(_class(_one(args))),
    **{getattr(math, name): _libm(name) for name in _LIBM.split()},
    **{getattr(math, name): _libm(name, 2) for name in ("atan2", "fmod", "pow")},
    math.ceil: _whole(ops.FCEIL),
    math.floor: _whole(ops.FFLOOR),
    math.trunc: _whole(ops.FTRUNC),
    math.copysign: lambda b, args: Val(
        FLOAT, [b.emit(ops.FCOPYSIGN, *[floats.as_double(b, arg) for arg in _two(args)])]
    ),
    math.degrees: _on_double(lambda b, x: b.emit(ops.FMUL, x, b.like(x, 180 / math.pi))),
    math.radians: _on_double(lambda b, x: b.emit(ops.FMUL, x, b.like(x, math.pi / 180))),
    math.fabs: _on_double(lambda b, x: b.emit(ops.FABS, x)),
    math.isfinite: _on_double(floats.is_finite),
    math.isinf: _on_double(lambda b, x: b.emit(ops.FEQ, b.emit(ops.FABS, x), b.like(x, math.inf))),
    math.isnan: _on_double(lambda b, x: b.emit(ops.FNE, x, x)),
    math.sqrt: _on_double(_sqrt),
}
_ITERATOR_RULES: dict[Any, Rule] = {
    enumerate: iterators.make_enumerate,
    reversed: iterators.make_reversed,
    zip: iterators.make_zip,
}


def _is_builtin(function: object) -> bool:
    """The tables were filled when the program could already have replaced a built-in."""
    is_class = type(function) is type and function.__module__ == "builtins"
    return is_class or type(function) is type(iter)


def call(
    b: Emitter, function: Any, args: list[Val], keywords: tuple[str, ...], iterated: bool
) -> Val:
    if keywords and (function is not enumerate or keywords != ("start",)):
        raise NoRule
    if not _is_builtin(function):
        return numpy_scalars.call(b, function, args)
    rule = _RULES.get(function) or (_ITERATOR_RULES.get(function) if iterated else None)
    if rule is None:
        raise NoRule
    return rule(b, args)


def is_pure(function: object, args: list[Val]) -> bool:
    """Whether this call can do nothing but return a number or raise."""
    if not all(arg.scalar for arg in args):
        return False
    if is_math(function):
        return function is not math.frexp and function is not math.modf
    of_numbers = _is_builtin(function) and function in (abs, complex, float, int, pow, round)
    return of_numbers and not any(arg.scalar and arg.scalar.numpy for arg in args)


def scalar_attribute(b: Emitter, val: Val, name: str) -> Val:
    if val.kind is COMPLEX and name in ("real", "imag"):
        return Val(FLOAT, [val.parts[name == "imag"]])
    if val.scalar and val.scalar.code != "b" and name in ("real", "imag"):
        return val if name == "real" else Val(val.kind, [b.like(val.value, 0)])
    if val.form == "range" and name in ("start", "stop", "step"):
        return val.items[("start", "stop", "step").index(name)]
    raise NoRule
