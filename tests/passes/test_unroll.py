"""Unrolling, from Python source."""

import numpy as np

from backedge.analysis.loops import loops
from tests.support import compile_trace, ops_in

A = 1 / np.arange(1.0, 301.0)


def test_c7_three_trips_become_straight_code():
    def first_three(a):
        s = 0.0
        for j in range(3):
            s += a[j]
        return s, j

    trace = compile_trace(first_three, (A,), (A[:2],), sabotage=True)
    assert loops(trace.before("unroll")).inner_first
    assert not loops(trace.after("unroll")).inner_first
    assert len(ops_in(trace.final, "load")) == 3


def test_c7_not_hundreds_of_trips():
    def first_many(a):
        s = 0.0
        for j in range(299):
            s += a[j]
        return s

    assert not compile_trace(first_many, (A,)).changes["unroll"]


def test_c7_a_break_stays_in_each_trip():
    def first_below(a, x):
        for j in range(4):
            if a[j] < x:
                break
        else:
            j = -1
        return j

    trace = compile_trace(first_below, *[(A, x) for x in (0.3, 2.0, 0.4, 0.0)], sabotage=True)
    assert not loops(trace.after("unroll")).inner_first
    assert len(ops_in(trace.after("unroll"), "flt")) == 4


def test_c7_a_stencil_nest_ends_up_straight_and_of_one_type():
    def around(image, y, x):
        total = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                total += image[y + dy, x + dx]
        return total

    image = np.arange(20).reshape(4, 5)
    trace = compile_trace(around, (image, 1, 2), (image, 0, 0), (image, 3, 1), sabotage=True)
    assert len(ops_in(trace.final, "load")) == 9
    assert not ops_in(trace.final, "branch", "phi")


def test_c6_an_even_count_is_tested_every_other_trip():
    def first_64(a):
        s = 0.0
        for i in range(64):
            s += a[i]
        return s

    trace = compile_trace(first_64, (A,), (A[:9],), sabotage=True)
    before, after = trace.before("unroll"), trace.after("unroll")
    assert [len(ops_in(before, name, depth=1)) for name in ("load", "branch")] == [1, 1]
    assert [len(ops_in(after, name, depth=1)) for name in ("load", "branch")] == [2, 1]


def test_c6_not_an_odd_count():
    def first_63(a):
        s = 0.0
        for i in range(63):
            s += a[i]
        return s

    assert not compile_trace(first_63, (A,)).changes["unroll"]


def test_c6_not_a_loop_that_vectorises():
    def double(a):
        for i in range(64):
            a[i] *= 2.0

    assert not compile_trace(double, (A,)).changes["unroll"]


def test_c7_a_window_has_a_constant_count_wherever_it_starts():
    def window(a, i):
        s = 0.0
        for j in range(i - 1, i + 2):
            s += a[j]
        return s, j

    calls = [(A, i) for i in (5, 0, 299, 2**63 - 2, -(2**63))]
    trace = compile_trace(window, *calls, sabotage=True)
    assert not loops(trace.final).inner_first
    assert len(ops_in(trace.final, "load")) == 3


def test_c7_not_a_window_of_unknown_width():
    def window(a, i, n):
        s = 0.0
        for j in range(i - 1, i + n):
            s += a[j]
        return s

    assert not compile_trace(window, (A, 5, 2)).changes["unroll"]


def test_i13_a_loop_of_one_trip_is_flattened():
    def once(a, i):
        for j in range(i, i + 1):
            a[j] += 1.0
        return j

    trace = compile_trace(once, (A, 5), (A, 300), (A, 2**63 - 1), sabotage=True)
    assert loops(trace.before("unroll")).inner_first
    assert not loops(trace.after("unroll")).inner_first


def test_i13_not_a_loop_of_at_most_one_trip():
    def maybe(a, n):
        for j in range(n & 1):
            a[j] += 1.0

    assert loops(compile_trace(maybe, (A, 5), (A, 4)).final).inner_first
