"""P14, and the loads and stores of the supporting passes."""

import numpy as np
import pytest

from backedge.analysis.loops import loops
from backedge.passes.carry import carry_loads
from tests.passes.around import function
from tests.passes.text_ir import after, named
from tests.support import compare, compile_trace

A = np.arange(1.0, 10.0)
M = A.reshape(3, 3)


def per_trip(fn, op):
    """How many `op` the leanest of the deepest loops holds."""
    every = loops(fn).inner_first
    deepest = [loop for loop in every if loop.depth == max(other.depth for other in every)]
    return min(sum(value.op.name == op for value in loop.values()) for loop in deepest)


def counts(trace, op):
    return per_trip(trace.before("loads"), op), per_trip(trace.after("loads"), op)


def views(*slices):
    def make():
        base = np.arange(1.0, 20.0)
        return tuple(base[part] for part in slices)

    return make


def test_a_stored_or_loaded_element_is_not_loaded_again():
    def f(a):
        s = a[0]
        for i in range(len(a) - 1):
            a[i] = a[i] * a[i]
            a[i + 1] = s
            s += a[i]
        return s

    before, after = counts(compile_trace(f, (A,), sabotage=True), "load")
    assert before >= 2 and after <= 1


def test_a_store_to_another_array_may_change_it():
    def f(a, b):
        s = a[0]
        for i in range(len(a)):
            a[i] = s
            b[i] = 2.0
            s += a[i]
        return s

    calls = (A, A + 1), views(slice(9), slice(9))
    assert counts(compile_trace(f, *calls, skip="version"), "load") == (1, 1)


def test_a_store_that_is_overwritten_goes():
    def f(a, x):
        for i in range(len(a)):
            a[i] = x
            a[i] += 1.0

    assert counts(compile_trace(f, (A, 0.5), sabotage=True), "store") == (2, 1)


def test_a_store_that_a_failed_check_would_show_stays():
    def f(a, x):
        for i in range(len(a)):
            a[i] = x
            a[i] = x / (4.0 - i)

    assert counts(compile_trace(f, (A[:3], 0.5), (A, 0.5), sabotage=True), "store") == (2, 2)


def test_p14_a_load_is_split_through_a_join():
    def f(a, b, x):
        s = x
        for i in range(len(a)):
            if b[i] > 4:
                a[i] = x
            else:
                a[i] = -a[i]
            s += a[i]
        return s

    assert counts(compile_trace(f, (A, A + 0, np.float64(2)), sabotage=True), "load") == (3, 2)


def test_p14_the_last_store_is_carried():
    def f(a, n, x, y):
        for i in range(1, n):
            a[i] = a[i - 1] * x + y

    calls = [(A, n, 0.5, 2.0) for n in (9, 2, 1, 0, 12)] + [(A[:0], 0, 0.5, 2.0)]
    assert counts(compile_trace(f, *calls, sabotage=True), "load") == (1, 0)


def test_p14_a_store_between_that_may_overlap_needs_a_bet():
    def f(a, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * 0.5
            b[i] = 7.0

    trace = compile_trace(f, (A, A + 1), skip="version")
    assert counts(trace, "load") == (1, 0)
    assert not trace.jitted.stats().deopts
    compare(f, trace.jitted, *[views(slice(9), slice(9))] * 30, views(slice(1, 9), slice(9)))
    assert 0 < trace.jitted.stats().deopts < 30


def test_p14_a_store_between_that_cannot_be_tested_stops_it():
    def f(a, b, where):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * 0.5
            b[where[i]] = 7.0

    trace = compile_trace(f, (A, A + 1, np.arange(9)), skip="version")
    assert counts(trace, "load") == (2, 2)


def test_p14_a_table_carries_its_left_and_diagonal_neighbours():
    def f(d):
        for i in range(1, d.shape[0]):
            for j in range(1, d.shape[1]):
                d[i, j] = d[i - 1, j] + d[i, j - 1] - d[i - 1, j - 1] * 0.5

    def one_row_thrice():
        return (np.lib.stride_tricks.as_strided(A.copy(), (3, 4), (0, 8)),)

    assert counts(compile_trace(f, (M,), one_row_thrice, sabotage=True), "load") == (3, 1)


def test_p14_a_stencil_is_left_to_the_vectoriser():
    def f(a, b):
        for i in range(1, len(a) - 1):
            b[i] = a[i - 1] + a[i] + a[i + 1]

    assert counts(compile_trace(f, (A, A + 1), views(slice(9), slice(9))), "load") == (3, 3)


def product(a, b, c, inner):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(inner):
                c[i, j] += a[i, k] * b[k, j]


def test_a_sum_stays_in_a_register_and_is_written_back():
    def in_place():
        m = M.copy()
        return m, m, m, 3

    calls = [(M, M + 1, M + 2, inner) for inner in (3, 1, 0, 4)]
    trace = compile_trace(product, *calls, in_place, sabotage=True)
    assert counts(trace, "load") == (3, 2) and counts(trace, "store") == (1, 0)


def test_a_sum_is_written_through_where_a_check_can_leave():
    def f(a, where, total):
        for k in range(len(where)):
            total[0] += a[where[k]]

    calls = [(A, np.array(where), np.zeros(1)) for where in ([1, 2, 3], [1, 2, 99, 3])]
    trace = compile_trace(f, *calls, sabotage=True)
    assert counts(trace, "load") == (3, 2) and counts(trace, "store") == (1, 1)


def test_an_invariant_load_waits_for_the_first_trip():
    def f(a, j, n, s):
        for _ in range(n):
            s = s * 0.5 + a[j]
        return s

    zero = np.float64(0)
    trace = compile_trace(f, (A, 2, 5, zero), (A, 2**40, 0, zero), sabotage=True)
    assert counts(trace, "load") == (1, 0)


def test_p14_no_bet_is_made_that_a_walk_misses_an_element_in_its_way():
    def f(a, b, k):
        for _ in range(2):
            for j in range(len(a)):
                b[j] += a[j]
                b[k] += a[j]

    def g(a, b):
        for j in range(len(a)):
            b[j] += a[j]
            b[0] += a[j]

    assert not compile_trace(f, (A, A + 1, 3)).jitted.stats().deopts
    assert not compile_trace(g, (A, A + 1)).jitted.stats().deopts


@pytest.mark.parametrize("others", ["i + 1, len(a)", "i", "i - 1, -1, -1"])
def test_p14_a_walk_that_keeps_to_one_side_of_an_element_is_bet_on(others):
    f = function(f"""
        def f(a, b):
            for i in range(len(a)):
                for j in range({others}):
                    b[i, 0] += a[j]
                    b[j, 0] -= 0.5
        """)
    trace = compile_trace(f, (A, np.ones((9, 2))), sabotage=True)
    assert counts(trace, "load") == (3, 2) and not trace.jitted.stats().deopts


@pytest.mark.parametrize("index", ["load %data", "ftoi %x"])
@pytest.mark.parametrize("checked, depth", [("%k", 1), ("%element", 0)])
def test_a_load_stays_below_a_check_that_may_keep_its_index_in_range(index, checked, depth):
    text = f"""
    func f {{
    b0:
      %data: ptr = param {{0}}
      %x: f64 = param {{1}}
      %k: i64 = {index}
      %place: ptr = offset %data, %k, i64 8
      jump -> head
    head:
      %i: i64 = phi b0: i64 0, head: %next
      %s: state = state %i {{'top'}}
      %walk: ptr = offset %data, %i, i64 8
      %element: i64 = load %walk
      %small: i1 = ult {checked}, i64 64
      guard %small [%s]
      %step: i32 = load %place
      %wide: i64 = sext %step
      %next: i64 = add %i, %wide
      jump -> head
    }}
    """
    fn = after(carry_loads, text)
    (load,) = [value for value in named(fn, "load") if value.ty.bits == 32]
    assert loops(fn).depth(load.block) == depth
