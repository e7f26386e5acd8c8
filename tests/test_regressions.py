"""Programs on which Backedge once differed from CPython, made small."""

import numpy as np
import pytest

from tests.support import check, jit


def test_a_result_is_boxed_after_a_finally_clause_that_stores():
    def f(a, n):
        try:
            for i in range(n):
                if a[i] > 2:
                    return a[i] * 2, i
        finally:
            a[0] += 1
        return None

    check(f, (np.arange(5.0), 5), (np.arange(5.0), 2), sabotage=True)


def test_an_iterator_is_not_taken_for_what_it_goes_through():
    def f(n):
        for i in n + 1:
            n += i

    check(f, (3,))


def test_a_failed_assert_points_where_cpython_points():
    def f(n, c):
        for i in range(n):
            assert i != 5 or not i > 2, i
            assert (i < 3 if c else i < 9) and n

    check(f, (9, False), (9, True))


def test_a_traceback_shows_the_contents_of_a_shared_variable():
    def f(n):
        s = 0
        for i in range(n):
            s += i
        raise ValueError(lambda: s)

    with pytest.raises(ValueError, match="lambda") as raised:
        jit(f)(4)
    assert raised.traceback[-1].locals["s"] == 6
