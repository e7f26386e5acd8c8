"""Loops that get a copy without checks."""

import numpy as np

from backedge.passes import version
from backedge.passes.version import version_loops
from tests.passes.around import around, checks, loop_count
from tests.passes.text_ir import named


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
