"""The conditions of S3, one at a time, on IR in the front end's shape."""

import pytest

from backedge.ir.interpreter import Interpreter
from backedge.passes.escape import remove_allocations
from tests.passes.text_ir import after, depths, named

CALLS = [(n, stop, bad) for n in (0, 3) for stop in (0, 2, 9) for bad in (0, 1, 9)]


def loop(start="obj undef", item="obj <None>", hot="", cold="", out="%n"):
    return f"""
        func f {{
        entry:
          %n: i64 = param {{0}}
          %stop: i64 = param {{1}}
          %bad: i64 = param {{2}}
          %begin: state = state %n {{'begin'}}
          %real: obj = new.cell obj <None> [%begin]
          jump -> head
        head:
          %i: i64 = phi entry: i64 0, latch: %next
          %old: obj = phi entry: {start}, latch: %p
          %top: state = state %i, %old {{'top'}}
          poll i64 16 [%top]
          %more: i1 = lt %i, %n
          branch %more -> body, out
        body:
          %next: i64 = add.exact %i, i64 1
          %go: i1 = ne %i, %stop
          guard %go [%top]
          %box: obj = box %i {{'int'}} [%top]
          %p: obj = new.list %box, {item} [%top]
          %both: state = state %p, %old {{'both'}}
          release %old, %p
          %bound: state = state %p, %p {{'bound'}}
          {hot}
          %fails: i1 = eq %i, %bad
          branch %fails -> cold, latch
        cold:
          {cold}
          exit [%bound]
        latch:
          jump -> head
        out:
          return {out}
        }}"""


def test_a_list_that_only_states_name_becomes_a_recipe():
    fn = after(remove_allocations, loop(start="obj <None>"), *CALLS)
    assert not named(fn, "new.list") + named(fn, "box") + named(fn, "release")


def test_a_cold_region_builds_the_list_once_and_its_states_name_that_one():
    grow = "%r: obj = callout %p, %p {'iadd'} [%bound]"
    fn = after(remove_allocations, loop(start="obj <None>", cold=grow), *CALLS)
    assert depths(fn, "new.list") == [0]
    ((_, (first, second)),) = Interpreter().run(fn, (3, 9, 1)).frames
    assert first == [1, None, 1, None] and first is second


def test_the_last_list_is_built_after_the_loop():
    fn = after(remove_allocations, loop(start="obj <None>", out="%old"), *CALLS)
    assert depths(fn, "new.list") == [0]


@pytest.mark.parametrize(
    "change",
    [
        {"hot": "%r: obj = callout %p, %p {'iadd'} [%bound]"},
        {"hot": "guard %go [%both]"},
        {"item": "%real"},
        {"start": "%real"},
    ],
    ids=["seen", "two lists in one state", "holds an object", "merged with an object"],
)
def test_near_misses_stay_in_the_loop(change):
    assert depths(after(remove_allocations, loop(**change)), "new.list") == [1]
