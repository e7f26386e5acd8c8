"""M1 to M6."""

import math

import numpy as np

from backedge.passes.sink_common import sink_common
from tests.passes.text_ir import after, named
from tests.support import compile_trace, ops_in

A = np.array([1.0, -2.0, 3.0, -4.0, 0.0, 7.0])


def counts(function, *args, op):
    """How many `op` the loops hold before the pass, and after."""
    trace = compile_trace(function, args, skip="version,unroll")
    stages = trace.before("sink-common"), trace.after("sink-common")
    return tuple(len(ops_in(fn, op, depth=1)) for fn in stages)


def test_m1_m4_arms_that_end_alike_share_their_ending():
    def f(a, b):
        for i in range(1, len(a)):
            x, y = a[i], a[i - 1]
            if x > 0:
                b[i] = x * 2.0
            else:
                b[i] = y * 2.0

    assert counts(f, A, np.zeros(6), op="store") == (2, 1)
    assert counts(f, A, np.zeros(6), op="fmul") == (2, 1)


def test_m1_stores_of_different_dtypes_stay():
    def f(a, b, c):
        for i in range(len(a)):
            if a[i] > 0:
                b[i] = 1
            else:
                c[i] = 1

    assert counts(f, A, np.zeros(6), np.zeros(6, np.int32), op="store") == (2, 2)
    # With one dtype, the phi would be of addresses.
    assert counts(f, A, np.zeros(6), np.zeros(6), op="store") == (2, 2)


def test_m2_values_that_feed_one_phi_merge():
    def f(a, b, z):
        for i in range(1, len(a)):
            x, y = a[i], a[i - 1]
            b[i] = x * z if x > 0 else z * y

    assert counts(f, A, np.zeros(6), 3.0, op="fmul") == (2, 1)


def test_m2_values_that_a_phi_pairs_otherwise_stay():
    def f(a, b, z):
        for i in range(1, len(a)):
            x, y = a[i], a[i - 1]
            if x > 0:
                t = u = x * z
            else:
                t, u = y * z, x
            b[i] = t - u

    assert counts(f, A, np.zeros(6), 3.0, op="fmul") == (2, 2)


def test_m3_calls_of_one_function_merge():
    def f(a, b):
        for i in range(1, len(a)):
            x, y = a[i], a[i - 1]
            b[i] = math.atan(x) if x > 0 else math.atan(y)

    assert counts(f, A, np.zeros(6), op="libm") == (2, 1)


def test_m3_calls_of_two_functions_stay():
    def f(a, b):
        for i in range(len(a)):
            x = a[i]
            b[i] = math.atan(x) if x > 0 else math.tanh(x)

    assert counts(f, A, np.zeros(6), op="libm") == (2, 2)


def test_m3_constant_divisors_stay_constant():
    def f(a, b):
        for i in range(len(a)):
            b[i] = i // 3 if a[i] > 0 else i // 5

    before, now = counts(f, A, np.zeros(6, np.int64), op="udiv")
    signed = counts(f, A, np.zeros(6, np.int64), op="floordiv")
    assert before + signed[0] == now + signed[1] == 2


def test_m4_a_row_that_needs_two_phis_stays():
    def f(a, b, u, v):
        for i in range(1, len(a)):
            x, y = a[i], a[i - 1]
            b[i] = x * u if x > 0 else y * v

    assert counts(f, A, np.zeros(6), 2.0, 3.0, op="fmul") == (2, 2)


def test_m5_two_arms_of_three_get_their_own_join():
    def f(a, b, x, y):
        for i in range(len(a)):
            if a[i] > 2:
                b[i] = x
            elif a[i] < 0:
                b[i] = y

    assert counts(f, A, np.zeros(6), 2.0, 3.0, op="store") == (2, 1)


def test_m5_arithmetic_alone_does_not_earn_a_join():
    def f(a, x, y):
        s = a[0]
        for i in range(len(a)):
            if a[i] > 2:
                s = s * x
            elif a[i] < 0:
                s = s * y
        return s

    assert counts(f, A, 2.0, 3.0, op="fmul") == (2, 2)


def diamond(yes, no):
    return f"""
        func f {{
        b0:
          %c: i1 = param {{0}}
          %x: i64 = param {{1}}
          %s: state = state %x {{'one'}}
          %t: state = state %x {{'other'}}
          branch %c -> yes, no
        yes:
          %y: i64 = {yes}
          jump -> join
        no:
          %n: i64 = {no}
          jump -> join
        join:
          %r: i64 = phi yes: %y, no: %n
          return %r
        }}"""


CALLS = [(c, x) for c in (0, 1) for x in (5, 2**63 - 2)]


def test_m6_what_one_arm_knew_is_dropped():
    fn = after(sink_common, diamond("add.exact %x, i64 1", "add %x, i64 2"), *CALLS)
    assert len(named(fn, "add")) == 1 and not named(fn, "add.exact")


def test_m6_what_both_arms_knew_is_kept():
    fn = after(sink_common, diamond("add.exact %x, i64 1", "add.exact %x, i64 -2"), *CALLS)
    assert len(named(fn, "add.exact")) == 1


def test_checks_merge_only_through_one_state():
    for state, left in (("%s", 1), ("%t", 2)):
        text = diamond("add.ovf %x, i64 1 [%s]", f"add.ovf %x, i64 2 [{state}]")
        assert len(named(after(sink_common, text, *CALLS), "add.ovf")) == left
