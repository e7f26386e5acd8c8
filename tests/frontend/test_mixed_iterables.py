"""One `for` whose iterable is of one kind or another."""

import numpy as np
import pytest

from tests.support import check, compare

A = np.arange(5.0)


def sweep(a, upward):
    s = 0.0
    for i in range(len(a)) if upward else range(len(a) - 1, -1, -1):
        s = s * 2 + a[i]
    return s


def any_of_four(a, items, which):
    source = a if which == 0 else (1, 2) if which == 1 else items if which == 2 else None
    s = 0
    for n, x in enumerate(source):
        s += n * x
    for x in source:
        s += x
    return s


def bound_of_any_size(n, big):
    stop = big if n < 0 else n
    for i in range(stop):
        if i == 3:
            break
    return i


@pytest.mark.parametrize("threshold", [0, 3])
def test_a_sweep_in_either_direction(threshold, impatient):
    jitted = check(sweep, *[(A, True), (A, False)] * 2, threshold=threshold, sabotage=True)
    assert jitted.stats().callouts == []


def test_an_array_a_tuple_a_list_or_nothing():
    check(any_of_four, *[(A, [3, 4.5], which) for which in range(4)] * 2, sabotage=True)


def test_a_range_that_may_need_an_object():
    check(bound_of_any_size, (5, 10**50), (-1, 10**50), (0, 10**50), sabotage=True)


def both_ways(steps):
    s = 0
    for i in steps:
        s += i
    for n, i in enumerate(reversed(steps)):
        s += n * i
    return s


def test_a_range_that_was_made_elsewhere():
    jitted = check(both_ways, (range(5),), (range(2, 20, 3),), (range(0),), sabotage=True)
    assert jitted.stats().callouts == [] and jitted.stats().deopts == 0
    others = range(9, 0, -2), range(2**70, 2**70 + 3), [1, 2.5], None
    compare(both_ways, jitted, *[(steps,) for steps in others] * 4)
