"""Put many values through many small pieces of code, and compare each outcome with CPython's.

    runs = sweep(["x + y", "x //= y; return x"], grid(INTS, FLOATS))
    assert_native(runs, lambda x, y: abs(x) < 2**53)

All the pieces go in one function, which is compiled once for each combination of types. Failed
checks are noted but not learnt from, so that one odd value cannot turn a rule into a call-out and
hide it from the values after it.
"""

import contextlib
import itertools
import linecache
import math
import warnings
from collections import Counter, defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

from backedge.frontend.profile import type_of
from backedge.runtime.regions import Version
from tests.support import Interpreted, assert_compiled, compare, describe, hooks, jit

MODES = ("default", "error", "always", "raise")
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]

BOOLS = [False, True]
INTS = [0, 1, -1, 2, 3, -7, 63, 64, 300, 2**31, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)]
WIDE_INTS = [2**63, 2**64 - 1, 2**64, -(2**63) - 1, 3**50, -(3**70), 2**127 - 1, -(2**127)]
BIG_INTS = [2**127, -(2**127) - 1, 10**400]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 2.0, -2.5, 3.5, 2.0**53, 2.0**63, 1e308, 5e-324]
FLOATS += [math.inf, -math.inf, math.nan]
_PARTS = [0.0, -0.0, 1.5, -0.3, 1e308, math.inf, math.nan]
COMPLEXES = [complex(*parts) for parts in itertools.product(_PARTS, repeat=2)]

INTEGER_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
NUMPY_TYPES = [np.bool, *INTEGER_TYPES, np.longlong, np.ulonglong, np.float32, np.float64]


def edges(cls):
    """A few values of a NumPy scalar type, its extremes among them."""
    if cls is np.bool:
        return [np.False_, np.True_]
    if issubclass(cls, np.integer):
        info = np.iinfo(cls)
        return [*map(cls, (0, 1, 3, info.bits, info.max, *((info.min, -1) if info.min else ())))]
    info = np.finfo(cls)
    specials = info.max, info.smallest_subnormal, math.inf, math.nan
    return [*map(cls, (0.0, -0.0, 3.0, 0.1, -2.5, 300.5, *specials))]


def grid(*columns):
    return list(itertools.product(*columns))


_files = itertools.count()


def define(source):
    """The function `f` that this source defines, with that source where the compiler finds it."""
    file = f"<rules {next(_files)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"math": math, "np": np, "__name__": __name__}
    exec(compile(source, file, "exec"), namespace)
    return namespace["f"]


class Run(NamedTuple):
    code: str
    args: tuple
    raised: bool
    detour: str | None  # The check that it left through, or the kind of call that it made.


def sweep(pieces, calls, mode="default", interpreted=False, failed=(), skip=None):
    """A piece is an expression in `x`, `y` and `z`, or statements with a `return`.

    `failed` are checks to compile for as if they had failed already.
    """
    function, lines = _function_of(pieces, len(calls[0]))
    by_types = defaultdict(list)
    for args in calls:
        by_types[(*map(type_of, args),)].append(args)
    runs = []
    with _watch(interpreted, failed) as (slow_lines, exits), _warning_mode(mode) as caught:
        for group in by_types.values():
            jitted = jit(function, skip=("all" if interpreted else "") if skip is None else skip)
            slow_lines.clear()
            for (n, code), args in itertools.product(enumerate(pieces), group):
                if _is_enormous(code, args):
                    continue
                exits.clear()
                expected = _outcome(function, n, args, caught)
                actual = _outcome(jitted, n, args, caught)
                assert actual == expected, f"{code} on {args}: {actual}, not {expected}"
                detour = next(filter(None, [*map(slow_lines.get, lines[n]), *exits]), None)
                runs.append(Run(code, args, expected[0] == "raised", detour))
            assert_compiled(jitted)
    return runs


def _function_of(pieces, arity):
    """A function that finds a piece by bisection and runs it, and the lines that each is on."""
    source, lines = [f"def f(piece, {', '.join('xyz'[:arity])}):"], []

    def write(low, high, indent):
        if high - low > 1:
            middle = (low + high) // 2
            source.append(f"{indent}if piece < {middle}:")
            write(low, middle, indent + " ")
            source.append(f"{indent}else:")
            write(middle, high, indent + " ")
            return
        body = (pieces[low] if "return" in pieces[low] else f"return {pieces[low]}").splitlines()
        lines.append(range(len(source) + 1, len(source) + 1 + len(body)))
        source.extend(indent + line for line in body)

    write(0, len(pieces), " ")
    return define("\n".join(source) + "\n"), lines


def _is_enormous(code, args):
    """Whether CPython would spend minutes on it."""
    grows = any(form in code for form in ("** y", "**= y", "<< y", "<<= y", "pow(x, y)"))
    return grows and isinstance(args[0], int) and type(args[1]) is int and args[1] > 1000


def _outcome(function, piece, args, caught):
    args = [arg.copy() if type(arg) is np.ndarray and arg.flags.owndata else arg for arg in args]
    try:
        result = "returned", describe(function(piece, *args))
    except Exception as error:
        result = "raised", type(error), str(error)
    shown = [(w.category, str(w.message), w.filename, w.lineno) for w in caught or ()]
    if caught:
        caught.clear()
    return *result, shown, [describe(arg) for arg in args if isinstance(arg, np.ndarray)]


@contextlib.contextmanager
def _warning_mode(mode):
    """Gives the list of warnings shown, in the modes where they must all be there."""
    with (
        warnings.catch_warnings(record=True) as caught,
        np.errstate(all="raise") if mode == "raise" else contextlib.nullcontext(),
    ):
        warnings.resetwarnings()
        warnings.simplefilter(mode if mode in ("error", "always") else "ignore")
        yield caught if mode == "always" else None


@contextlib.contextmanager
def _watch(interpreted, failed):
    """Gives the lines that call CPython, and the checks that compiled code has left through."""
    slow_lines, exits = {}, []

    def observe(name, fn, changes):
        if name == "build" and not fn.owns_params:  # Not a loop that is entered again.
            slow_lines.update(_calls_of_cpython(fn))

    def failures(site, check):
        return list(failed).count(check)

    with (
        hooks(observe=observe, program=Interpreted if interpreted else None),
        mock.patch.object(Version, "record_exit", lambda _, at, *rest: exits.append(at.check)),
        mock.patch("backedge.frontend.profile.Site.failures", failures),
    ):
        yield slow_lines, exits


def _calls_of_cpython(fn):
    return {v.origin.line: v.op.name for v in fn.values() if v.op.name in ("callout", "call.pure")}


def assert_native(runs, when=lambda *args: True):
    """Each run that returned, if `when` is true of its arguments, called on CPython for nothing."""
    expected = [run for run in runs if not run.raised and when(*run.args)]
    assert expected
    detours = [run for run in expected if run.detour]
    assert not detours, (Counter((run.code, run.detour) for run in detours), detours[:5])


def check_settles(function, *calls, warm_up=6):
    """After a few calls in which to learn, the function neither leaves nor calls CPython."""
    built = []
    with hooks(observe=lambda name, fn, n: name == "build" and built.append(_calls_of_cpython(fn))):
        jitted = jit(function)
        compare(function, jitted, *calls * warm_up)
        before = jitted.stats()
        compare(function, jitted, *calls)
    assert_compiled(jitted)
    assert jitted.stats() == before
    assert not built[-1], built[-1]
    return jitted
