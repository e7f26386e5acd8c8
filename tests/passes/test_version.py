"""Loops that get a copy without checks."""

import numpy as np
import pytest

from backedge.passes import version
from backedge.passes.version import version_loops
from tests.passes.around import around, checks, loop_count
from tests.passes.text_ir import named
from tests.support import check


def shifted(a, n, d):
    s = 0.0
    for i in range(n):
        s += a[i + d]
    return s


def calls():
    return [(np.arange(8.0), n, d) for n, d in ((5, 3), (5, -3), (5, 4), (0, 99), (3, -9))]


def test_c8_an_offset_of_unknown_sign_gets_an_unchecked_copy():
    result = around(version_loops, shifted, *calls(), skip=["peel"])
    assert (loop_count(result.before), loop_count(result.after)) == (1, 2)
    assert len(named(result.after, "load")) == 2
    assert checks(result.after) == checks(result.before) == ["bounds"]


def test_c8_a_conditional_access_gets_an_unchecked_copy():
    def f(a, n, m):
        for i in range(n):
            if i < m:
                a[i] = 1.0

    result = around(version_loops, f, *calls(), (np.zeros(8), 20, 8))
    assert len(named(result.after, "store")) == 2
    assert checks(result.after) == ["bounds"]


def test_c8_a_nest_has_one_slow_copy():
    def f(a, n, d):
        for _ in range(n):
            for j in range(n):
                a[j + d] += 1.0

    result = around(version_loops, f, *calls())
    assert (loop_count(result.before), loop_count(result.after)) == (2, 4)
    assert checks(result.after) == ["bounds"]


def test_c8_a_body_that_may_resize_what_it_indexes_is_not_copied():
    def f(a, n, d, grow):
        s = 0.0
        for i in range(n):
            s += a[i + d]
            grow(i)
        return s

    result = around(version_loops, f, *[(*args, [].append) for args in calls()])
    assert loop_count(result.after) == loop_count(result.before)
    assert "bounds" in checks(result.after)


def test_c8_stops_at_its_budget(monkeypatch):
    monkeypatch.setattr(version, "BUDGET", 3)
    result = around(version_loops, shifted, *calls(), skip=["peel"])
    assert loop_count(result.after) == 1
    assert any(note.text.startswith("not versioned") for note in result.notes)


def spread(a, b):
    for i in range(len(a)):
        for j in range(len(b)):
            b[j] += a[i]


def scopes(fn):
    return {access.attr for access in named(fn, "load") + named(fn, "store")}


def test_c8_a_nest_tells_llvm_that_its_arrays_are_apart():
    result = around(version_loops, spread, (np.arange(4.0), np.ones(9)))
    assert scopes(result.before) == {None}
    (a, not_a), (b, not_b) = scopes(result.after)
    assert (not_a, not_b) == ((b,), (a,))


@pytest.mark.parametrize(
    "first, second, overlap",
    [
        (np.s_[:5], np.s_[5:], False),
        (np.s_[5::-1], np.s_[:5:-1], False),
        (np.s_[:], np.s_[:], True),
        (np.s_[4::-1], np.s_[4:], True),
        (np.s_[:6], np.s_[:4:-1], True),
    ],
)
def test_c8_views_of_one_array_are_apart_only_if_no_byte_is_shared(first, second, overlap):
    def views():
        whole = np.arange(12.0)
        return whole[first], whole[second]

    assert bool(check(spread, views, views).stats().deopts) == overlap


def test_c8_arrays_that_change_places_get_no_scopes():
    def f(a, b):
        for _ in range(len(a)):
            for j in range(len(b)):
                b[j] += a[0]
            a, b = b, a

    assert scopes(around(version_loops, f, (np.arange(4.0), np.ones(9))).after) == {None}
