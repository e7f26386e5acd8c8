"""Peeling, and what it asks of the cloner, from Python source."""

import numpy as np
import pytest

from backedge.analysis.loops import loops
from backedge.ir.types import I1, I8
from tests.support import check, compile_trace, ops_in

A = np.arange(1.0, 9.0)
GRID = np.arange(12).reshape(3, 4)


def in_innermost_loops(fn, *names):
    forest = loops(fn)
    return [v for v in ops_in(fn, *names, depth=1) if not forest.of(v.block).children]


def tag_tests(fn):
    tests = [branch.args[0] for branch in in_innermost_loops(fn, "branch", "guard")]
    tests = [test for test in tests if test.op.name in ("eq", "ne")]
    return [test for test in tests if test.args[0].ty is I8 and test.args[0].block]


def exits(fn):
    return [len(loop.exits()) for loop in loops(fn).outer_first]


def total(a):
    s = 0
    for i in range(len(a)):
        s += a[i]
    return s


def test_c9_a_sum_that_starts_as_an_int_loses_its_tag_test():
    trace = compile_trace(total, (A,), (A[:1],), (A[:0],), sabotage=True)
    assert tag_tests(trace.before("peel"))
    assert not tag_tests(trace.final)


def test_c9_not_for_a_variable_that_alternates():
    def alternate(n):
        s = 0
        for _ in range(n):
            s = 0.5 if s == 1 else 1
        return s

    assert not compile_trace(alternate, (5,), (4,), (0,)).changes["peel"]


def test_c9_not_for_variables_that_only_states_use():
    def fill(a):
        for i in range(len(a)):
            t = i * 2.0
            a[i] = t

    trace = compile_trace(fill, (A,))
    assert any(phi.ty is I8 for phi in ops_in(trace.built, "phi", depth=1))
    assert not trace.changes["peel"]


def test_c9_in_a_nest_only_the_inner_loop_is_copied():
    def grand_total(a, repeats):
        s = 0
        for _ in range(repeats):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    s += a[i, j]
        return s

    grid = GRID / 2  # For integers the two arms are the same code, and need no peeling.
    trace = compile_trace(grand_total, (grid, 2), (grid[:, :0], 2), (grid, 0), sabotage=True)
    assert tag_tests(trace.before("peel"))
    assert len(loops(trace.after("peel")).inner_first) == 3
    assert not tag_tests(trace.final)


def test_c9_an_outer_loop_is_peeled_for_a_test_in_its_inner_loop():
    def scale(a, b):
        x = 1
        for i in range(len(a)):
            for j in range(len(b)):
                b[j] = b[j] * x
            x = a[i]
        return b

    trace = compile_trace(scale, (A, A), (A[:0], A), sabotage=True)
    assert tag_tests(trace.before("peel"))
    assert not tag_tests(trace.final)


def test_c9_none_as_a_first_value():
    def smallest(a):
        best = None
        for x in a:
            if best is None or x < best:
                best = x
        return best

    trace = compile_trace(smallest, (A[::-1].copy(),), (A[:0],), sabotage=True)
    assert tag_tests(trace.before("peel"))
    assert not tag_tests(trace.final)


def test_c9_a_type_that_settles_late_gets_a_loop_of_its_own():
    def sum_above(a, floor):
        s = 0
        for x in a:
            if x > floor:
                s += x
        return s

    trace = compile_trace(sum_above, *[(A, floor) for floor in (3.0, 0.0, 7.5, 9.0)], sabotage=True)
    assert len(loops(trace.before("peel")).inner_first) == 1
    fn = trace.after("peel")
    _, settled = loops(fn).outer_first
    assert not any(settled.defines(test) for test in tag_tests(fn))


def test_c9_a_loop_in_a_nest_is_split_once():
    def largest(a):
        best = 0
        for row in a:
            for x in row:
                best = max(best, x)
        return best

    trace = compile_trace(largest, (GRID,), (GRID - 6,), (-GRID,), sabotage=True)
    assert [loop.depth for loop in loops(trace.after("peel")).outer_first] == [1, 2, 2]


def test_c5_an_invariant_exit_is_tested_once():
    def fill(a, x, stop):
        for i in range(len(a)):
            if stop:
                break
            a[i] = x
        return a

    trace = compile_trace(fill, (A, 2.0, False), (A, 2.0, True), (A[:0], 2.0, False), sabotage=True)
    assert exits(trace.before("peel")) == [2]
    assert exits(trace.after("peel")) == [1]


def test_c5_not_an_exit_that_the_body_changes():
    def fill(a, x, stop):
        for i in range(len(a)):
            if stop[0]:
                break
            a[i] = x
            stop[0] = i > 2
        return a

    assert not compile_trace(fill, (A, 2.0, np.zeros(1, bool))).changes["peel"]


def test_c2_a_check_in_the_copy_rebuilds_inlined_frames():
    def item(a, i):
        a[0] = 1.0
        return a[i * i]

    def add_items(a, start, n):
        s = 0
        for i in range(start, n):
            s += item(a, i)
        return s

    trace = compile_trace(add_items, (A, 0, 3), (A, 3, 5), (A, 0, 5), sabotage=True)
    before, after = (
        ops_in(fn, "check.index") for fn in (trace.before("peel"), trace.after("peel"))
    )
    callers = [{check.state.state for check in checks} - {None} for checks in (before, after)]
    assert [len(states) for states in callers] == [1, 2]


def test_c4_a_loop_with_continue():
    def add_odd(a):
        s = 0
        for i in range(len(a)):
            s += a[i]
            if i & 1:
                continue
            s *= 2.0
        return s

    trace = compile_trace(add_odd, (A,), (A[:1],), sabotage=True)
    (loop,) = loops(trace.after("peel")).inner_first
    assert trace.changes["peel"] and len(loop.header.preds) == 2


def test_c3_p8_values_escape_by_every_exit():
    def search(a, limit):
        s = 0
        for i in range(len(a)):
            s += a[i]
            if s > limit:
                break
        else:
            return -i, s
        return s, i

    calls = [(A, 7.0), (A, 0.0), (A, 99.0), (A[:0], 1.0)]  # The last leaves `i` unbound.
    trace = compile_trace(search, *calls, sabotage=True)
    before, after = (loops(fn).inner_first[0] for fn in (trace.before("peel"), trace.after("peel")))
    assert [bool(target.phis) for _, target in before.exits()] == [False, False]
    assert [bool(target.phis) for _, target in after.exits()] == [True, True]


@pytest.mark.parametrize("n", range(4))
def test_header_phis_are_assigned_in_parallel(n):
    def swap(a, n):
        p, q, s = 1, 2, 0
        for i in range(n):
            p, q = q, p
            s += a[i] * p
        return p, q, s

    assert check(swap, (A, n)).stats().passes["peel"]


def test_p9_a_condition_that_escapes_is_compared_after_the_join():
    def find(a, x, c):
        i = -1
        while True:
            i += 1
            f = a[i] > x
            if c:
                break
            if i * i > 20:
                break
        if f:
            return i
        return -1

    trace = compile_trace(find, (A, 3.0, False), (A, 3.0, True), (A, 0.0, True))
    fn = trace.after("peel")
    assert trace.changes["peel"]
    joined = [test for test in ops_in(fn, "flt") if any(a.op.name == "phi" for a in test.args)]
    assert joined
    assert not any(
        phi.ty is I1 and any(u.op.name == "branch" for u in phi.users) for phi in ops_in(fn, "phi")
    )
