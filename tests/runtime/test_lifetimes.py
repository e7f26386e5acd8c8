"""Reference counts and memory stay level, and objects die where they do in CPython."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

from tests.support import assert_compiled, check, hooks, jit

MARKER = object()


def pick(a, b, flag):
    return a if flag else b


def juggles(a, thing, x, n):
    held = (thing, MARKER)
    for i in range(n):
        row = a[i]
        held = pick(held, (row[0], thing), i & 1)
        other = [x, thing][i & 1]
        x = pick(x, x + 1.0, other is thing)
    return held, x


def call_many(function, args, calls, before_each=lambda: None):
    for _ in range(calls):
        before_each()
        try:  # noqa: SIM105
            function(*args)
        except IndexError:
            pass


def assert_level(function, args, calls, before_each=lambda: None):
    watched = [*args[:3], MARKER, pick, range, args[0].dtype]

    def levels():
        gc.collect()
        return [sys.getrefcount(obj) for obj in watched], sys.getallocatedblocks()

    call_many(function, args, 300, before_each)
    counts, blocks = levels()
    call_many(function, args, calls, before_each)
    assert levels()[0] == counts
    assert levels()[1] - blocks < 200
    assert_compiled(function)


def test_level_over_many_calls():
    assert_level(jit(juggles), (np.ones((3, 2)), object(), float("1.5"), 3), 100_000)


def test_level_over_many_exits():
    jitted = jit(juggles)
    assert_level(jitted, (np.ones((1, 2)), object(), float("1.5"), 2), 100_000)
    assert jitted.stats().deopts >= 100_000


def test_level_whichever_check_fails():
    countdown, turns = ctypes.c_int64(), iter(range(10**9))

    def choose_a_check():
        countdown.value = next(turns) % 50 + 1

    with hooks(sabotage=countdown):
        args = np.ones((3, 2)), object(), float("1.5"), 3
        assert_level(jit(juggles), args, 1500, choose_a_check)


class Noisy:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __del__(self):
        self.log.append(self.name)


def local_of_helper(log, i):
    temporary = Noisy(log, "helper")  # noqa: F841
    log.append("in helper")
    return i


def drops(log, n):
    kept = Noisy(log, "kept")  # noqa: F841
    for i in range(n):
        current = Noisy(log, i)
        log.append("rebound")
        Noisy(log, "discarded")
        if Noisy(log, "tested") is not None:
            log.append(local_of_helper(log, i))
        pair = (current, i)
        current = None
        log.append("still in the pair")
        del pair
        log.append("end of trip")
    log.append("returning")


def test_finalizers_run_at_the_same_statement(impatient):
    check(drops, ([], 3), sabotage=True)
    check(drops, ([], 6), threshold=2)


def test_an_exception_closes_the_generator_being_looped_over():
    def items(log):
        try:
            yield from range(5)
        finally:
            log.append("closed")

    def loop(log):
        try:
            for i in items(log):
                log.append(1 // (3 - i))
        except ZeroDivisionError:
            log.append("handled")

    check(loop, ([],), sabotage=True)


def test_an_array_dies_when_its_last_view_does():
    def views(log):
        base = np.zeros((3, 2))
        weakref.finalize(base, log.append, "freed")
        row = base[1]
        base = None
        for i in range(2):
            log.append(row[i])
        row = None
        log.append("after")

    check(views, ([],), sabotage=True)


@pytest.mark.parametrize("threshold", [0, 5])
def test_arguments_are_not_kept(threshold):
    def total(a, thing):
        result = 0.0
        for i in range(len(a) + 1):
            result += a[i]

    jitted = jit(total, threshold)
    gc.disable()
    try:
        for _ in range(3):
            args = [np.ones(50), Noisy([], "")]
            references = [*map(weakref.ref, args)]
            call_many(jitted, args, 1)
            args.clear()
            assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
    assert_compiled(jitted)
