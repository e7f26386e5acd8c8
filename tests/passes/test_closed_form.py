"""Last values, and loops that are deleted."""

import numpy as np
import pytest

from backedge.passes.closed_form import close_forms
from tests.passes.around import around, function, loop_count
from tests.passes.text_ir import named
from tests.support import check_sabotaged, jit

CALLS = [(9, 4), (0, 4), (1, -7), (2, 5), (-3, 1), (40, 2**63 - 50), (6, -(2**63))]


def looping(lines, result="k"):
    body = "\n    ".join(lines.split("\n"))
    return function(f"def f(n, k):\n    p, x, y = 1, 0.5, 2.5\n    {body}\n    return {result}\n")


DELETED = {
    "i12-linear": ("for i in range(n):\n    k += 3", "k"),
    "i12-loop-variable": ("for i in range(2, n, 3):\n    k -= p", "i, k"),
    "i12-while": ("while p <= n:\n    p += 4", "p"),
    "i12-polynomial": ("for i in range(n):\n    t = 3 * i + 2\n    k += t", "k"),
    "i12-parabola": ("for i in range(n):\n    k += 9 - i", "k"),
    "i12-geometric": ("for i in range(50):\n    k *= -2", "k"),
    "i12-dividing": ("for i in range(50):\n    k //= 2\n    n >>= 9", "k, n"),
    "i12-wrap-around": ("for i in range(n):\n    k = p\n    p = 50 - i", "k, p"),
    "i12-remainder": ("for i in range(n):\n    k %= 7", "k"),
    "i12-parity": ("for i in range(n):\n    p = 1 - p\n    k ^= 5", "k, p"),
    "i12-floats-rotate": ("for i in range(n):\n    x, y = y, x", "x, y"),
    "i12-rotation": ("for i in range(500):\n    k, p, n = p, n, k", "k, p, n"),
    "i12-temporary": ("for i in range(n):\n    x = y * (i & 3)", "x"),
    "i13-empty": ("for i in range(n):\n    pass", "k"),
    "i13-inequality": ("if p <= n:\n    while p != n:\n        p += 1", "p"),
}


@pytest.mark.parametrize("row", DELETED)
def test_a_loop_with_last_values_is_deleted(row):
    result = around(close_forms, looping(*DELETED[row]), *CALLS)
    assert (loop_count(result.before), loop_count(result.after)) == (1, 0)


KEPT = {
    "i12-break": "for i in range(n):\n    k += 3\n    if k % 7 == 0:\n        break",
    "i12-float-sum": "for i in range(n):\n    x += 0.1\nk = x",
    "i12-unknown-power": "for i in range(n):\n    k *= 3",
    "i12-conditional": "for i in range(n):\n    if i % 3:\n        k += 1",
    "i13-may-not-end": "n = 2 * abs(n) + 1\nwhile p != n:\n    p += 2",
}


@pytest.mark.parametrize("row", KEPT)
def test_a_loop_without_last_values_stays(row):
    assert loop_count(around(close_forms, looping(KEPT[row]), *CALLS).after) == 1


def test_i12_a_loop_that_stays_loses_a_cycle_that_only_counts():
    def f(a):
        k = 0
        for i in range(len(a)):
            a[i] = 1.0
            k += 3
        return k

    result = around(close_forms, f, (np.zeros(5),), (np.zeros(0),))
    assert loop_count(result.after) == 1
    assert len(named(result.after, "phi")) == len(named(result.before, "phi")) - 1


def total(n):
    s = 0
    for i in range(n):
        t = 3 * i + 2
        s += t
    return s


def total_until(n):
    s = i = 0
    while i != n:
        s += 3 * i + 2
        i += 1
    return s


@pytest.mark.parametrize("f", [total, total_until])
@pytest.mark.parametrize("threshold", [0, 50])
def test_i13_a_sum_takes_constant_time_and_is_right_past_64_bits(f, threshold):
    jitted = jit(f, threshold)
    for n in (10**9, 10**12, 10**15, 10**18, 7):  # Run trip by trip, these would never finish.
        assert jitted(n) == 3 * n * (n - 1) // 2 + 2 * n


def test_i12_a_parabola_may_leave_64_bits_and_come_back():
    def f(n, step):
        k = 0
        for _ in range(n):
            k += step
            step -= 2**58
        return k

    assert loop_count(around(close_forms, f, (3, 1), (33, 2**62)).after) == 0


def test_i12_the_loop_variable_stays_unbound_without_trips():
    def f(n):
        for i in range(n):  # noqa: B007
            pass
        return i

    assert loop_count(around(close_forms, f, (5,), (0,), (1,)).after) == 0


def test_i13_every_guard_of_a_closed_form_can_fail():
    assert check_sabotaged(total, (9,), (0,)) > 0


def test_i13_a_loop_entered_in_mid_run_knows_the_step_that_its_source_gives():
    def f(n):
        s = 0
        for i in range(n, 0, -2):
            s += i
        return s

    assert jit(f, 50)(10**15) == 10**15 // 2 * (10**15 // 2 + 1)
