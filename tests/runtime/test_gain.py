"""A long numeric loop is worth compiling, however many call-outs surround it."""

import pytest

from tests.support import check, jit


def kernel(n):
    s = 0
    for i in range(n):
        s += i * i % 7
    return s


def label(number):
    text = str(number).rjust(9).upper().strip().title().lower().encode().hex()
    return text.center(40).lstrip().rstrip().replace("a", "b").zfill(30).split("1")


def in_a_helper(rounds, n):
    lines = []
    for _ in range(rounds):
        lines.append(label(kernel(n)))
    return lines


def in_place(rounds, n):
    lines = []
    for _ in range(rounds):
        s = 0
        for i in range(n):
            s += i * i % 7
        lines.append(label(s))
    return lines


@pytest.mark.parametrize("function", [in_a_helper, in_place])
@pytest.mark.parametrize("n", [300, 6000])
def test_a_long_inner_loop_stays_compiled(function, n):
    jitted = check(function, *[(20, n)] * 4, threshold=1000)
    assert jitted._dispatcher.region.versions


def test_a_short_one_is_not_worth_it():
    jitted = jit(in_place, threshold=1000)
    assert jitted(2000, 2) == in_place(2000, 2)
    assert "no faster" in jitted.stats().fallback
