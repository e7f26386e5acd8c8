"""`for` over ranges, arrays and tuples, and `enumerate`, `zip` and `reversed` of them."""

import numpy as np
import pytest

from tests.rules.sweep import assert_native, check_settles, define, grid, sweep
from tests.support import Interpreted, check, check_sabotaged, hooks

LIMITS = [-(2**63), -(2**63) + 2, -7, 0, 8, 2**63 - 3, 2**63 - 1]


@pytest.mark.parametrize(
    ("failed", "ranges"),
    [
        ((), ["range(x, y, z)", "range(x, y)", "range(y, x, -1)"]),
        (["step-sign"], ["range(x, y, z)"]),
        (["step-sign"] * 2, ["range(x, y, z)"]),
    ],
)
def test_ranges_at_the_limits(failed, ranges):
    loops = [
        f"n, i = 0, None\nfor i in {iterable}:\n    n += 1\n    if n == 20: break\nreturn n, i"
        for r in ranges
        for iterable in (r, f"reversed({r})")
    ]
    pieces = [*loops, "len(range(x, y, z))", "r = range(x, y, z); return r.start, r.stop, r.step"]
    runs = sweep(pieces, grid(LIMITS, LIMITS, [-(2**63), -2, 0, 1, 3, 2**63 - 1]), failed=failed)
    steps = [(1, 3), (-2,), (-2, 1, 3)][len(failed)]  # Up, then down, then either way.
    assert_native(runs, lambda x, y, z: max(abs(x), abs(y)) < 9 and z in steps)


def test_range_takes_whatever_has_an_index():
    bounds = [True, np.uint8(200), np.int8(-3), np.uint64(3), np.True_, 2.0, None]
    loop = "i = None\nfor i in range(x, y): pass\nreturn i"
    runs = sweep([loop], [*grid(bounds, bounds), (2**64, 2**64 + 2)], "always", interpreted=True)
    assert_native(runs, lambda *xy: all(isinstance(n, bool | np.integer) for n in xy))


ITERABLES = {
    "a": "x",
    "reversed(a)": "x",
    "a[::-2]": "x",
    "(1, 2.5, n)": "x",
    "reversed((1, 2, n))": "x",
    "m": "(x, y)",
    "reversed(m.T)": "(x, y, z)",
    "enumerate(a)": "(y, x)",
    "enumerate(reversed(a), n)": "(y, x)",
    "enumerate(range(n, 9, 2), start=-2)": "(y, x)",
    "zip(a)": "(x,)",
    "zip(a, range(n))": "(x, y)",
    "zip(reversed(range(n)), a[1:], strict=False)": "(x, y)",
    "zip(a, m, (4, 5, 6))": "(x, (y, z), w)",
    "enumerate(zip(a, reversed(a)))": "(z, (x, y))",
}


@pytest.mark.parametrize("iterable", ITERABLES)
def test_iterators_are_native_and_can_be_rebuilt(iterable):
    function = define(
        "def f(a, m, n, out):\n"
        "    k = x = y = 0\n"
        f"    for {ITERABLES[iterable]} in {iterable}:\n"
        "        out[k] = x\n"
        "        a[-1] += y\n"
        "        k += 1\n"
        "    return x, y, k\n"
    )
    arguments = np.arange(5.0), np.arange(6).reshape(3, 2), 3
    check_settles(function, (*arguments, np.zeros(5)), warm_up=1)
    with hooks(program=Interpreted):
        assert check_sabotaged(function, (*arguments, np.zeros(2)), skip="all") > 2


def test_empty_and_wrong_iterables():
    iterables = [
        "x",
        "reversed(x)",
        "enumerate(x)",
        "zip(x, range(2))",
        "zip(x, x[1:], strict=True)",
    ]
    loops = [f"n = 0\nfor _ in {iterable}: n += 1\nreturn n" for iterable in iterables]
    runs = sweep(loops, grid([np.zeros(0), np.zeros((0, 2)), np.zeros((2, 0)), np.array(1.0), 3]))
    assert_native([run for run in runs if "strict" not in run.code])


def test_a_count_may_outgrow_64_bits():
    def last_count(a, start):
        for count, _ in enumerate(a, start):
            a[0] += count & 1
        return count

    check(last_count, *[(np.zeros(4), 2**63 - 2)] * 3, (np.zeros(4), 2**64))


def test_rows_that_escape_from_a_loop():
    def rows(m):
        found = []
        for i, row in enumerate(m):
            found.append((i, row))
        return found

    check(rows, (np.arange(6).reshape(3, 2),))
