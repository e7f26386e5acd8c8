"""Checks that the ranges prove, and their twins that must stay."""

import numpy as np
import pytest

from backedge.passes.ranges import prove_checks
from tests.passes.around import around, checks, function
from tests.passes.text_ir import named


def arrays():
    return [(np.arange(size) * 7 % 5 - 1.0,) for size in (6, 1, 0)]


def looping(lines):
    body = "\n    ".join(lines.split("\n"))
    return function(f"def f(a):\n    n = len(a)\n    s = 0.0\n    {body}\n    return s\n")


SEARCH = """lo, hi = 0, n
while lo {} hi:
    mid = (lo + hi) // 2
    if a[mid] < 9.0:
        lo = mid + 1
    else:
        hi = mid"""
SIFT = """root = 0
while 2 * root + 1 < n:
    s += a[2 * root + {}]
    root = 2 * root + 1"""
INSERT = """for i in range(1, n):
    j = i - 1
    while j >= 0 and a[j] > a[i]:
        s += a[j + {}]
        j -= 1"""
MEET = "i, j = 0, n - {}\nwhile i < j:\n    s += a[i] - a[j]\n    i += 1\n    j -= 1"

# A loop with a hole in it, what makes all its checks pass, and what does not.
TWINS = {
    "triangle": ("for i in range(n):\n    for j in range(i):\n        s += a[{}]", "j", "j + 2"),
    "previous": ("for i in range(1, n):\n    s += a[{}]", "i - 1", "i + 1"),
    "downwards": ("for i in range(n - {}, -1, -1):\n    s += a[i]", 1, 0),
    "mirrored": ("for i in range(n):\n    s += a[n - {} - i]", 1, 0),
    "from-the-end": ("for i in range(n):\n    s += a[-{} - i]", 1, 2),
    "either-end": ("for i in range(n):\n    s += a[i - {}]", 1, 2),
    "pairs": ("for i in range(n // 2):\n    s += a[2 * i + {}]", 1, 2),
    "branch": ("for i in range(n):\n    if i + 1 < n:\n        s += a[i + {}]", 1, 2),
    "all-but-last": ("for i in range(n):\n    if i != n - {}:\n        s += a[i + 1]", 1, 2),
    "clamp": ("for i in range(n):\n    s += a[max(0, min(i + 3, n - {}))]", 1, 0),
    "remainder": ("for i in range(n):\n    s += a[(i * 3) % {}]", "n", "(n + 1)"),
    "mask": ("if n > 3:\n    for i in range(n):\n        s += a[i & {}]", 3, "7 | 4"),
    "second-counter": (
        "k = 0\nfor i in range(n):\n    s += a[k]\n    if a[i] > 0:\n        k += {}",
        1,
        2,
    ),
    "wrap-around": ("p = 0\nfor i in range(n):\n    s += a[p]\n    p = i + {}", 0, 2),
    "periodic": (
        "if n > 1:\n    k = 0\n    for i in range(n):\n        s += a[k]\n        k = {} - k",
        1,
        2,
    ),
    "inequality": ("i = 0\nwhile i != n:\n    s += a[i]\n    i += {}", 1, 4),
    "search": (SEARCH, "<", "<="),
    "sift": (SIFT, 1, 2),
    "insertion": (INSERT, 1, 2),
    "meeting": (MEET, 1, 0),
}


@pytest.mark.parametrize("name", TWINS)
def test_i10_every_check_is_proved(name):
    text, safe, _ = TWINS[name]
    result = around(
        prove_checks, looping(text.format(safe)), *arrays(), skip=["peel"], native=False
    )
    assert "bounds" in checks(result.before)
    assert checks(result.after) == []
    assert "removed" in [note.topic for note in result.notes]


@pytest.mark.parametrize("name", TWINS)
def test_i10_a_check_that_can_fail_stays(name):
    text, _, unsafe = TWINS[name]
    assert "bounds" in checks(
        around(prove_checks, looping(text.format(unsafe)), *arrays(), skip=["peel"]).after
    )


@pytest.mark.parametrize("dtype, left", [(np.int16, []), (np.int64, ["overflow"])])
def test_i10_narrow_elements_cannot_overflow_a_product(dtype, left):
    def f(a, out):
        for i in range(min(len(a), len(out))):
            out[i] = float(int(a[i]) * int(a[i]))

    result = around(prove_checks, f, (np.array([-32768, 5, 32767], dtype), np.zeros(3)))
    assert "overflow" in checks(result.before)
    assert checks(result.after) == left


@pytest.mark.parametrize("dividend, op", [("i", "udiv"), ("(i - 2)", "floordiv")])
def test_i10_a_quotient_of_naturals_needs_no_rounding(dividend, op):
    f = looping(f"for i in range(n):\n    s += {dividend} // 3")
    result = around(prove_checks, f, *arrays(), skip=["peel"], native=False)
    assert named(result.before, "floordiv")
    assert [name for name in ("udiv", "floordiv") if named(result.after, name)] == [op]


@pytest.mark.parametrize("limit, left", [("n", 0), ("3", 1)])
def test_i10_a_minimum_that_is_decided_goes(limit, left):
    result = around(
        prove_checks,
        looping(f"for i in range(n):\n    s += min(i, {limit})"),
        *arrays(),
        skip=["peel"],
    )
    assert len(named(result.before, "min")) == 1
    assert len(named(result.after, "min")) == left
