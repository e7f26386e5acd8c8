"""Checks that become guards ahead of their loops, and bets that are not made."""

import numpy as np
import pytest

from backedge.passes.predicate import hoist_range_checks
from tests.passes.around import around, checks, function
from tests.support import check, check_sabotaged, compare


def looping(lines):
    body = "\n    ".join(lines.split("\n"))
    return function(f"def f(a, n, m):\n    k = 0\n    {body}\n    return k\n")


def calls():
    """In range, with no trips, and out of range after some stores."""
    sizes = [(40, 6, 2), (0, 0, 3), (0, -4, 1), (5, 9, 2), (5, 5, 9)]
    return [(np.arange(size, dtype=np.int16) % 5, n, m) for size, n, m in sizes]


HOISTED = {
    "plain": "for i in range(n):\n    a[i] = 1",
    "stencil": "for i in range(1, n - 1):\n    a[i] = a[i - 1] + a[i + 1]",
    "unknown-start": "for i in range(m, n):\n    a[i] = 1",
    "downwards": "for i in range(n - 1, -1, -1):\n    a[i] = 1",
    "stride": "for i in range(0, n, 2):\n    a[i] = a[i + 1]",
    "invariant-stride": "for i in range(0, n, m):\n    a[i] = 1",
    "blocks": "for i in range(0, n, m):\n    for j in range(i, i + m):\n        a[j] = 1",
    "ring": "for i in range(n):\n    a[i % m] = 1",
    "second-counter": "for i in range(n):\n    a[k] = 1\n    k += 3",
    "nest": "for i in range(n):\n    for j in range(m):\n        a[i * m + j] = 1",
    "triangle": "for i in range(n):\n    for j in range(i + 1, n):\n        a[j] = a[i]",
    "clamp": "for i in range(n):\n    a[max(0, min(i + 5, n - 1))] = 1",
    "early-exit": "for i in range(n):\n    if a[i] > 3:\n        break\n    a[i] = 1",
    "test-of-data": "for i in range(n):\n    if a[0] > 3:\n        a[i] = 1",
    "either-end": "for i in range(n):\n    a[i] = a[i - 1]",
    "count": "k = m\nfor i in range(n):\n    if a[i] > 1:\n        k += 1",
    "sum": "for i in range(n):\n    k += int(a[i]) * m",
    "squares": "for i in range(n):\n    k += i * i\n    a[0] = 1",
}


@pytest.mark.parametrize("name", HOISTED)
def test_i11_checks_leave_the_nest(name):
    result = around(hoist_range_checks, looping(HOISTED[name]), *calls())
    assert checks(result.before)
    assert checks(result.after) == []
    assert "hoisted" in [note.topic for note in result.notes]


LEFT = {
    "conditional": ("for i in range(n):\n    if i < m:\n        a[i] = 1", "bounds"),
    "offset": ("for i in range(n):\n    a[i + m] = 1", "bounds"),
    "past-the-end": ("for i in range(len(a)):\n    a[i + 1] = 1", "bounds"),
    "data": ("for i in range(n):\n    a[a[0]] = i & 1", "bounds"),
    "sentinel": ("for i in range(10**12):\n    if a[i] > 3:\n        break", "bounds"),
    "compaction": (
        "for i in range(n):\n    if a[0] < i:\n        a[k] = 1\n        k += 1",
        "bounds",
    ),
    "hash": ("for i in range(n):\n    k = k * 31 + i", "overflow"),
}


@pytest.mark.parametrize("name", LEFT)
def test_i11_an_unlikely_bet_is_not_made(name):
    text, left = LEFT[name]
    assert left in checks(around(hoist_range_checks, looping(text), *calls()).after)


@pytest.mark.parametrize("name", ["stride", "nest", "sum"])
def test_i11_every_hoisted_guard_can_fail(name):
    assert check_sabotaged(looping(HOISTED[name]), calls()[0], limit=40) > 0


def test_i11_a_loop_without_trips_passes_its_guards():
    empty = np.zeros(0, np.int16)
    runs = calls()[0], (empty, 5, 0), (empty, 0, 5)
    jitted = check(looping(HOISTED["nest"]), *runs, skip="offsets")  # That bets on a first trip.
    assert jitted.stats().deopts == 0


def test_i11_a_guard_stops_below_the_loop_that_changes_its_array():
    def f(a, b, n):
        for _ in range(n):
            for i in range(1, n):
                b[i] = a[i - 1]
            a, b = b, a

    call = (np.arange(6.0), np.zeros(7), 6)
    assert checks(around(hoist_range_checks, f, call).after) == ["bounds"] * 2
    assert check(f, call).stats().deopts == 0


def test_i8_an_inequality_is_counted_after_a_test_of_the_order():
    f = looping("while m != n:\n    a[m] = 1\n    m += 1")
    result = around(hoist_range_checks, f, *calls())
    assert "bounds" in checks(result.before)
    assert checks(result.after) == []


def test_i11_a_lost_bet_is_not_made_again():
    f = looping(HOISTED["early-exit"])
    call = (np.arange(6, dtype=np.int16), 100, 0)
    jitted = check(f, *[call] * 6)
    deopts = jitted.stats().deopts
    compare(f, jitted, *[call] * 6)
    assert jitted.stats().deopts == deopts > 0


NO_BETS = {
    "uncounted-index": "while a[k] < 4:\n    k += m",
    "uncounted": "j = 0\nwhile a[j] < 4:\n    k += m\n    j += 1",
    "uncounted-product": "j = 0\nwhile a[j] < 4:\n    k += m * j\n    j += 1",
    "invariant-stride": "for i in range(0, n, m):\n    a[i] = i * m - n",
    "closed-inner-loop": "for i in range(n):\n    a[i] = 1\n    for j in range(n):\n        k += j",
}


@pytest.mark.parametrize("threshold", [0, 2])
@pytest.mark.parametrize("name", NO_BETS)
def test_i11_no_bet_is_that_a_sum_stands_still_or_a_loop_is_empty(name, threshold):
    call = (np.arange(400) // 99, 300, 2)
    assert check(looping(NO_BETS[name]), call, threshold=threshold).stats().deopts == 0


def test_i11_a_negated_index_is_not_bet_to_count_from_the_front():
    f = looping("for i in range(m, n):\n    a[-i] = a[-i - 1]")
    assert checks(around(hoist_range_checks, f, *calls()).after) == []
    assert check(f, calls()[0]).stats().deopts == 0


def test_i8_a_range_is_counted_downwards_once_its_step_has_been_negative():
    f = looping("for i in range(n - 1, -1, m):\n    a[i] = 1")
    down, up = (np.zeros(9), 9, -2), (np.zeros(9), -8, 2)
    jitted = check(f, *[down] * 4)
    assert jitted.stats().deopts == 1
    compare(f, jitted, *[up, down] * 4)
    deopts = jitted.stats().deopts
    compare(f, jitted, *[up, down] * 4)
    assert jitted.stats().deopts == deopts
