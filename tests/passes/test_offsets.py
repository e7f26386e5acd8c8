"""P4 and P13."""

import numpy as np

from backedge.analysis.loops import loops
from tests.support import compile_trace, ops_in

A = np.arange(1.0, 13.0)


def innermost(fn):
    return [loop for loop in loops(fn).inner_first if not loop.children]


def address_ops(loop):
    """What a trip computes in order to address its one load."""
    (load,) = [value for value in loop.values() if value.op.name == "load"]
    work = [load.args[0]]
    for value in work:
        work += [arg for arg in value.args if loop.defines(arg) and arg.op.name != "phi"]
    return [value.op.name for value in work]


def test_p4_an_invariant_offset_is_added_ahead_of_the_loop():
    def f(a, d, n):
        s = a[0]
        for i in range(n):
            s += a[d + i]
        return s

    trace = compile_trace(f, (A, 3, 6), (A, -4, 6), (A, 9, 6), (A, 99, 0), sabotage=True)
    assert ["offset"] not in map(address_ops, innermost(trace.before("strip-mine")))
    assert ["offset"] in map(address_ops, innermost(trace.final))


def test_p4_a_column_is_found_ahead_of_the_loop():
    def f(a, j):
        s = a[0, 0]
        for i in range(len(a)):
            s += a[i, j]
        return s

    trace = compile_trace(f, (A.reshape(4, 3), 1), (A.reshape(4, 3), -1), sabotage=True)
    assert ["offset"] in map(address_ops, innermost(trace.final))


def test_p4_an_index_that_may_be_negative_stays_whole():
    def f(a, d, n):
        s = a[0]
        for i in range(n):
            s += a[d + i]
        return s

    trace = compile_trace(f, (A, -4, 6), skip="ranges,version")
    assert all("check.index" in address_ops(loop) for loop in innermost(trace.final))


def integer_phis(fn):
    return max(sum(phi.ty.is_int for phi in loop.header.phis) for loop in innermost(fn))


def test_p13_the_old_counter_is_worked_out_after_the_loop():
    def f(a, n):
        s = a[0]
        for i in range(n):
            s += a[i]
        return i, s

    trace = compile_trace(f, (A, 5), (A, 1), (A, 0), (A, 99), sabotage=True)
    assert integer_phis(trace.before("offsets")) > 1
    assert integer_phis(trace.final) == 1


def test_p13_so_are_the_last_trips_temporaries():
    def f(a, n, d):
        s, t, i = a[0], -5, -7
        for i in range(2, n, 3):
            t = 2 * i + d
            s += a[i]
        return i, t, s

    trace = compile_trace(f, (A, 9, 4), (A, 3, 4), (A, 0, 4), (A, 9, 2**63 - 9), sabotage=True)
    assert integer_phis(trace.final) == 1


def test_p13_a_use_after_break_reads_the_counter_itself():
    def f(a, x):
        for i in range(len(a)):
            if a[i] > x:
                break
        else:
            return -1
        return i

    trace = compile_trace(f, (A, 4.0), (A, 0.0), (A, 99.0), sabotage=True)
    boxed = [box.args[0] for box in ops_in(trace.final, "box")]
    assert boxed and all(value.op.name in ("phi", "const") for value in boxed)


def test_p13_a_local_that_only_some_trips_set_is_carried():
    def f(a):
        found = -1
        for i in range(len(a)):
            if a[i] < 5:
                found = i
        return found

    assert integer_phis(compile_trace(f, (A,), (A[:0],), sabotage=True).final) == 2


def test_the_operand_that_waits_for_the_last_trip_goes_last():
    def f(a, b):
        best = a[0]
        for i in range(len(a)):
            best = min(best + 1, a[i], b[i])
        return best

    def waits_for_two(fn):
        (last,) = [v for v in ops_in(fn, "min", depth=2) if v.users[0].op.name != "min"]
        return all(arg.op.name != "add" for arg in last.args)

    trace = compile_trace(f, (np.arange(9) % 4, np.arange(9)[::-1].copy()), sabotage=True)
    assert waits_for_two(trace.after("strip-mine")) and not waits_for_two(trace.final)


def test_an_outer_loop_does_not_carry_what_an_inner_one_always_sets():
    def f(a, n, m):
        for i in range(n):
            for j in range(m):
                sign = -1
                a[j] += sign * a[i]
        return sign, j

    trace = compile_trace(f, (A, 3, 4), (A, 3, 0), (A, 0, 0), (A, 3, 4), sabotage=True)
    assert [v.origin.check for v in ops_in(trace.final, "guard")].count("empty-loop") == 1
    tags = [
        [v for v in ops_in(fn, "phi", depth=1) if v.ty.bits == 8]
        for fn in (trace.built, trace.final)
    ]
    assert tags[0] and not tags[1]
