"""Statements and control flow, entered at a call and in the middle of a loop, and left anywhere."""

import contextlib
import sys

import numpy as np
import pytest

from tests.support import check, compare, jit

A = np.arange(12.0) - 3
M = np.arange(12).reshape(3, 4)


def loop_else(n, stop):
    found = 0
    for i in range(n):
        j = 0
        while j < i:
            j += 1
            if i * j == stop:
                break
            if j % 3:
                continue
            found += j
        else:
            if i == 7:
                break
            continue
        found += 1000
    else:
        found = -found
    return found


def short_circuits(n, x):
    total = 0
    for i in range(n):
        total += (i and x) or -1
        total += 1 if 2 < i <= x < 100 else (0 < i < 3) + 0.5
        if not (i % 2 or i > 6) and (x if i else 0):
            total += (k := i * 2) + k
    return total


def swaps(a, n):
    p, q = 0, 1
    for i in range(n):
        p, q = q, p + q
        (a[i], r), s = (a[-1 - i], i), a[i]
        a[-1 - i] = u = s + r
        a[i] //= u
    return p, q


def iterators(a, m):
    total = 0.0
    for i, (x, row) in enumerate(zip(reversed(a), m, strict=False), 5):
        total += i * x + row[1]
    for i, (x, y) in enumerate(zip(a, range(3, 40, 4)), start=-2):  # noqa: B905
        total += i * x - y
    for k in reversed(range(2, len(a), 3)):
        for factor in (1, 2.5, k):
            total += a[k] * factor
    for row in reversed(m):
        for x in row[::-1]:
            total = total / 2 + x
    return total


def shared_iterator(a):
    items = iter(a)
    total = 0.0
    for x, y in zip(items, items):  # noqa: B905
        total += x * y - next(items, 0)
    return total


def maybe_unbound(n, flag):
    for i in range(n):
        if i == flag:
            late = i * 0.5
        if i == 9:
            del late
    return late


def optional(a):
    best = None
    for i in range(len(a)):
        if best is None or a[i] < best[1]:
            best = i, a[i]
    return best


def raises_and_asserts(n, bad):
    total = 0
    for i in range(n):
        assert i != bad, f"reached {i} with {total}"
        total += i
        if total > 50:
            raise ValueError(total, i)
    return total


def handlers(a, n):
    total = 0
    for i in range(n):
        try:
            total += 100 // (i % 4)
            a[i] = total
        except ZeroDivisionError:
            total += 1
            continue
        except IndexError as error:
            raise KeyError(i) from error
        else:
            total -= 2
        finally:
            a[0] += 1
    return total


def finally_decides(log, n):
    for i in range(n):
        try:
            try:
                for j in range(3):
                    if i + j == 9:
                        return i, j
                    if i == 2:
                        break
                if i == 4:
                    continue
            finally:
                log[0] += i
                if i == 7:
                    continue  # noqa: B012
        finally:
            for j in range(2):
                log[1] += log[j]
    return None


def returns_through_finally(a, n):
    try:
        for i in range(n):
            if i == 12:
                return a[0] * i
    finally:
        a[0] = 7


class Recorder:
    def __init__(self, log, swallow):
        self.log, self.swallow = log, swallow

    def __enter__(self):
        self.log.append("enter")
        return 3

    def __exit__(self, cls, error, traceback):
        self.log.append((cls, traceback and traceback.tb_lineno))
        return self.swallow


def under_with(log, a, n, swallow):
    total = 0.0
    with Recorder(log, swallow) as step, contextlib.nullcontext():
        for i in range(0, n, step):
            for j in range(4):
                total += a[i] * j
            if total > 1e6:
                return total
    return total, i


def with_in_loop(log, n):
    for i in range(n):
        with Recorder(log, True):
            if i % 3 == 0:
                continue
            if i == 8:
                break
            log.append(10 // (i - 5))
    return i


def not_a_manager(n):
    for i in range(n):
        if i == 5:
            with i:
                pass


def context_survives(a, n):
    def fails(i):
        try:
            return {}[i]
        except KeyError:
            return a[i]

    try:
        raise OSError("outer")
    except OSError:
        total = 0.0
    for i in range(n):
        total += fails(i) + (sys.exc_info()[0] is None)
    return total


def other_statements(n):
    import math as m

    class Box:
        size = n

    total = 0
    for i in range(n):
        first, *rest = [k * i for k in range(3)]
        table = {"a": i, **{"b": 2}}
        del table["a"]
        total += m.isqrt(i) + len(f"{first}{rest}") + len(table) + (i in {1, 5}) + Box.size
        match i:
            case 3 | 4:
                total += 100
    return total, Box.__qualname__


def multiline(a, n):
    total = 0.0
    # fmt: off
    for i in range(
        n
    ):
        total += (
            a
            [i]
            .real
            .is_integer(
                *[1] * (i == 13))
        )
    # fmt: on
    return total


PROGRAMS = [
    (loop_else, [(7, 12), (30, 12), (7, -1), (0, 0)]),
    (short_circuits, [(12, 5), (12, 0), (12, 2.5)]),
    (swaps, [(A, 6), (A, 13)]),
    (iterators, [(A, M), (A[:0], M), (A[::-2], M.T)]),
    (shared_iterator, [(np.arange(60.0),)]),
    (maybe_unbound, [(8, 3), (8, 9), (12, 3), (12, 11)]),
    (optional, [(A[::-1],), (A[:0],)]),
    (raises_and_asserts, [(8, -1), (8, 6), (20, -1)]),
    (handlers, [(A, 11), (A, 15)]),
    (finally_decides, [(np.zeros(2, int), 7), (np.zeros(2, int), 20)]),
    (returns_through_finally, [(A, 20)]),
    (under_with, [([], A, 12, False), ([], A, 30, False), ([], A, 30, True), ([], A * 1e6, 12, 0)]),
    (with_in_loop, [([], 7), ([], 20)]),
    (not_a_manager, [(5,), (9,)]),
    (context_survives, [(A, 12), (A, 13)]),
    (other_statements, [(8,)]),
    (multiline, [(A, 12), (A, 13), (np.arange(20.0), 20)]),
]
each_program = pytest.mark.parametrize(
    ("function", "calls"), PROGRAMS, ids=[function.__name__ for function, _ in PROGRAMS]
)


@each_program
def test_compiled_at_the_call_with_each_check_failing(function, calls):
    check(function, *calls, sabotage=True)


@each_program
@pytest.mark.parametrize("trips", [2, 5, 11])
def test_entered_while_running(function, calls, trips, impatient):
    jitted = jit(function, threshold=trips)
    compare(function, jitted, *calls, *calls)
    assert jitted.stats().compilations > 0


@pytest.mark.parametrize(
    ("function", "args"),
    [(loop_else, (30, 12)), (short_circuits, (12, 5)), (swaps, (A, 6)), (optional, (A,))],
)
def test_control_flow_needs_neither_cpython_nor_a_way_out(function, args):
    stats = check(function, args).stats()
    assert (stats.callouts, stats.deopts) == ([], 0)


def test_a_traceback_shows_every_local():
    def fails_late(a, n):
        for i in range(n):
            a[i] += 1
            product = a[i] * 2
            row = a[1:]
        return product, row

    def locals_at_error(function):
        with pytest.raises(IndexError) as caught:
            function(A.copy(), 13)
        variables = caught.traceback[-1].frame.f_locals
        return {name: repr(value) for name, value in variables.items() if name[0] != "."}

    jitted = jit(fails_late)
    assert locals_at_error(jitted) == locals_at_error(fails_late)
    assert jitted.stats().compilations > 0


def test_a_users_iterator_is_asked_for_itself_once(impatient):
    class Counted:
        def __init__(self):
            self.asked = self.position = 0

        def __iter__(self):
            self.asked += 1
            return self

        def __next__(self):
            self.position += 1
            if self.position > 30:
                raise StopIteration
            return 2**61 if self.position == 20 else self.position

    def consume(items):
        total = 0
        for x in items:
            total += x * 8
        return total

    check(consume, (Counted(),), sabotage=True)
    check(consume, (Counted(),), threshold=5)
