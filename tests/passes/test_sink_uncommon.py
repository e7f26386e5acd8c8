"""S1 to S6, and P7."""

import contextlib
import gc
import sys

import numpy as np

from backedge.analysis.loops import loops
from backedge.analysis.regions import Regions
from backedge.ir import ops
from tests.support import check, compile_trace, ops_in

GOOD = np.arange(1.0, 7.0)
BAD = np.array([1.0, 2.0, -3.0, 4.0])


def recipes(fn):
    """The names of the ops that states compute on the way out."""
    work = [value.state for value in fn.values() if value.state]
    for value in work:
        work += [v for v in (*value.args, value.state) if v and v.block is None and v not in work]
    return {value.op.name for value in work if value.args and value.op is not ops.FRAME}


def is_cold(value):
    return Regions(value.block.fn).cold_entry[value.block.id] is not None


def sunk(function, *calls, op):
    """Whether the pass took every `op` out of the loops."""
    trace = compile_trace(function, *calls, sabotage=True)
    assert ops_in(trace.built, op, depth=1)
    return not ops_in(trace.final, op, depth=1), trace


def test_s1_an_arm_that_raises_is_cold_and_one_that_returns_or_rejoins_is_not():
    def f(a):
        s = 0.0
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError(i)
            if a[i] > 9:
                return -s
            if a[i] > 3:
                s = s * s
        return s

    fn = compile_trace(f, (GOOD,), (BAD,)).before("merge-returns")
    raises = [v for v in ops_in(fn, "exit") if v.origin.check == "raise"]
    assert raises and all(map(is_cold, raises))
    others = ops_in(fn, "fneg", "fmul")
    assert others and not any(map(is_cold, others))


def test_s2_arithmetic_moves_to_the_arm_that_uses_it():
    def f(a, y, z, out):
        for i in range(len(a)):
            t = a[i] * y + z
            if a[i] < 0:
                out[0] = t
                raise ValueError(i)

    gone, trace = sunk(f, (BAD, 2.0, 0.5, np.zeros(1)), (GOOD, 2.0, 0.5, np.zeros(1)), op="fmul")
    assert gone and ops_in(trace.final, "fmul") and all(map(is_cold, ops_in(trace.final, "fmul")))


def test_s2_a_division_leaves_its_check_behind():
    def f(n, x):
        for i in range(n):
            t = x / (3.0 - i)
            if i > 7:
                raise ValueError(t)

    trace = compile_trace(f, (3, 1.0), (5, 1.0))
    assert ops_in(trace.final, "guard", depth=1)


def test_s2_s5_a_value_that_the_hot_path_uses_stays():
    def f(a, y):
        s = 0.0
        for i in range(len(a)):
            t = a[i] * y
            if a[i] < 0:
                raise ValueError(t)
            s += t
        return s

    assert not sunk(f, (GOOD, 2.0), (BAD, 2.0), op="fmul")[0]


def test_s3_the_hot_path_allocates_nothing():
    def f(a, x):
        for i in range(len(a)):
            p = [i, x]
            if a[i] < 0:
                raise ValueError(p)

    gone, trace = sunk(f, (GOOD, 0.5), (BAD, 0.5), (GOOD[:0], 0.5), op="new.list")
    assert gone and not ops_in(trace.final, "box", "release", depth=1)
    assert "new.list" in recipes(trace.final)


def test_s3_a_cold_call_gets_the_list_that_the_frame_then_holds():
    def f(a, x):
        for i in range(len(a)):
            p = [i, (x, i)]
            if a[i] < 0:
                p.append(p[0])
                raise ValueError(p)

    assert sunk(f, (BAD, 0.5), (GOOD, 0.5), op="new.list")[0]


def test_s3_two_names_for_one_list_stay_one_list():
    def f(a):
        p = q = None
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError(p is q, p)
            p = [i]
            q = p

    check(f, (GOOD,), (BAD,), sabotage=True)


def test_s3_a_list_that_escapes_is_built():
    def f(a, out):
        for i in range(len(a)):
            p = [i]
            out[0] = p
            if a[i] < 0:
                raise ValueError(p)

    assert not sunk(f, (GOOD, [0]), (BAD, [0]), op="new.list")[0]


def test_s4_a_value_stops_ahead_of_a_loop_in_the_cold_arm():
    def f(a, y, out):
        for i in range(len(a)):
            t = a[i] * y
            if a[i] < 0:
                for j in range(len(out)):
                    out[j] = t
                raise ValueError(i)

    gone, trace = sunk(f, (BAD, 2.0, np.zeros(3)), (GOOD, 2.0, np.zeros(3)), op="fmul")
    assert gone and ops_in(trace.final, "fmul")


def test_s4_a_value_is_not_copied_to_two_cold_arms():
    def f(x, y, out):
        t = x * y
        if x < 0:
            out[0] = t
            raise ValueError
        if y < 0:
            out[1] = t
            raise KeyError
        return x

    calls = [(x, y, np.zeros(2)) for x, y in ((1.0, 2.0), (-1.0, 2.0), (1.0, -2.0))]
    (product,) = ops_in(compile_trace(f, *calls).final, "fmul")
    assert not is_cold(product)


def test_s5_a_failed_check_still_shows_the_value():
    def f(a, index, y, z):
        t = np.float64(0)
        try:
            for i in range(len(index)):
                t = a[i] * y + z
                if a[index[i]] < 0:
                    raise ValueError(t)
        except IndexError:
            return str(t)

    calls = [(a, np.array(index), 2.0, 0.5) for a in (GOOD, BAD) for index in ([0, 2], [1, 0, 9])]
    gone, trace = sunk(f, *calls, op="fmul")
    assert gone and {"fmul", "fadd"} <= recipes(trace.final)


def test_s6_returns_share_one_epilogue():
    def f(a, x):
        for i in range(len(a)):
            if a[i] > x:
                return i
            if a[i] < 0:
                return 1.0
        return True

    trace = compile_trace(f, (GOOD, 3.0), (GOOD, 9.0), (BAD, 9.0), sabotage=True)
    assert len(ops_in(trace.before("merge-returns"), "return")) > 1
    assert len(ops_in(trace.final, "return")) == 1


def test_s6_a_single_return_and_a_raise_stay_apart():
    def f(a):
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError(i)
        return 0

    assert not compile_trace(f, (GOOD,), (BAD,)).changes["merge-returns"]


def test_p7_a_value_is_copied_to_each_way_out():
    def f(a, x):
        for i in range(len(a)):
            t = x * a[i]
            if a[i] < 0:
                return t
            if a[i] > 4:
                return -t
        return x

    gone, trace = sunk(f, (GOOD, 0.5), (BAD, 0.5), (GOOD[:2], 0.5), op="fmul")
    products = ops_in(trace.final, "fmul")
    assert gone and len({value.block for value in products}) >= 2
    assert all(loops(value.block.fn).depth(value.block) == 0 for value in products)


def test_p7_a_value_that_the_body_reads_stays():
    def f(a, x):
        for i in range(len(a)):
            t = x * a[i]
            if t < 0:
                return t
            if a[i] > 4:
                return -t
        return x

    assert not sunk(f, (GOOD, 0.5), (BAD, 0.5), op="fmul")[0]


def test_s3_recipes_leak_no_references():
    def f(a, x):
        p = None
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError(p)
            p = [i, x]

    x = float("0.5")
    jitted = check(f, (BAD, x), (BAD[2:], x))
    before = sys.getrefcount(x)
    for a in (GOOD, BAD, BAD[2:]) * 20:
        with contextlib.suppress(ValueError):
            jitted(a, x)
    gc.collect()
    assert sys.getrefcount(x) == before


def test_s5_an_invariant_that_only_states_name_is_not_held_through_the_loop():
    def f(a, x, y, z):
        for i in range(len(a)):
            t = x * y + z
            if a[i] < 0:
                raise ValueError(t)

    trace = compile_trace(f, (GOOD, 2.0, 0.5, 3.0), (BAD, 2.0, 0.5, 3.0), sabotage=True)
    assert ops_in(trace.before("strip-mine"), "fmul") and not ops_in(trace.final, "fmul")
    assert {"fmul", "fadd"} <= recipes(trace.final)
