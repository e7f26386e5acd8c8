"""Loops that test their counter in mid-trip, from Python source."""

import numpy as np

from backedge.analysis.induction import counter
from backedge.analysis.loops import canonical_loops
from tests.support import compile_trace, ops_in

A = np.arange(1.0, 9.0)


def only_loop(fn):
    (loop,) = canonical_loops(fn).inner_first
    return loop


def opens_with_its_test(fn):
    loop = only_loop(fn)
    found = counter(loop)
    return found is not None and [*loop.header.values] == [loop.poll, *loop.header.terminator.args]


def horner(a, n, x):
    s = 0.0
    i = 0
    while True:
        s += a[i]
        i += 1
        if i >= n:
            break
        s *= x
    return s, i


def test_p11_the_test_moves_to_the_top_and_the_checks_leave():
    trace = compile_trace(horner, *[(A, n, 0.5) for n in (8, 1, 0, 9, -(2**63))], sabotage=True)
    assert not opens_with_its_test(trace.before("partial-peel"))
    assert opens_with_its_test(trace.after("partial-peel"))
    assert not ops_in(trace.final, "check.index", "add.ovf", depth=1)


def test_p11_not_a_test_under_an_if():
    def sometimes(a, n):
        s = 0.0
        i = 0
        while True:
            s += a[i]
            i += 1
            if s > 4.0:  # noqa: SIM102
                if i >= n:
                    break
            s *= 0.9
        return s

    assert not compile_trace(sometimes, (A, 5)).changes["partial-peel"]


def test_p10_a_stride_of_two_up_to_a_length():
    def evens(a):
        s = 0.0
        i = 0
        while True:
            s += a[i]
            i += 2
            if i >= len(a):
                break
        return s, i

    trace = compile_trace(evens, (A,), (A[:7],), (A[:1],), (A[:0],), sabotage=True)
    assert not opens_with_its_test(trace.before("partial-peel"))
    assert counter(only_loop(trace.after("partial-peel"))).stride == 2
    assert not ops_in(trace.final, "check.index", depth=1)


def test_p10_not_a_counter_that_doubles():
    def powers(a):
        s = 0.0
        i = 1
        while True:
            s += a[i]
            i += i
            if i >= len(a):
                break
        return s

    assert not compile_trace(powers, (A,)).changes["partial-peel"]


def test_p12_values_that_cross_the_test_need_no_phis():
    def crossing(a, n, x, y):
        s = 0.0
        i = 0
        while True:
            t = x * y
            u = a[i]
            i += 1
            if i >= n:
                break
            s = t + u
            y *= 2.0
        return s, t, u

    trace = compile_trace(crossing, (A, 8, 0.5, 1.0), (A, 1, 0.5, 1.0), sabotage=True)
    before, after = trace.before("partial-peel"), trace.after("partial-peel")
    assert opens_with_its_test(after) and not opens_with_its_test(before)
    assert len(only_loop(after).header.phis) == len(only_loop(before).header.phis)


def test_i9_a_break_at_the_bound_becomes_a_count():
    def through(a, i, h):
        s = 0.0
        if i <= h:
            while True:
                s += a[i]
                if i == h:
                    break
                i += 1
        return s, i

    calls = [(A, 1, 6), (A, 3, 3), (A, 4, 2), (A, -3, 2), (A, 5, 8), (A, 0, True)]
    trace = compile_trace(through, *calls, sabotage=True)
    assert counter(only_loop(trace.before("break-loop"))) is None
    assert opens_with_its_test(trace.after("break-loop"))


def test_i9_counting_down_from_an_entry_that_ranges_prove():
    def backwards(a):
        s = 0.0
        i = len(a)
        while True:
            s += i
            if i == 0:
                break
            i -= 1
        return s

    trace = compile_trace(backwards, (A,), (A[:0],), sabotage=True)
    assert counter(only_loop(trace.after("break-loop"))).stride == -1
    assert trace.changes["break-loop"]


def test_i9_not_without_proof_of_entry():
    def through(a, i, h):
        s = 0.0
        while True:
            s += a[i]
            if i == h:
                break
            i += 1
        return s, i

    assert not compile_trace(through, (A, 1, 6), (A, 4, 2)).changes["break-loop"]
