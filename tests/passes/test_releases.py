import pytest

from backedge.ir.text import parse_func
from backedge.ir.verify import verify
from backedge.passes.releases import remove_releases
from tests.passes.text_ir import named

CALL = "%c: obj = callout obj <f> {'call'} [%s]"
GLOBAL = "%x: obj = lookup obj <globals>, obj <name>"


def left(*lines, owns_params=False):
    """The releases and keeps that stay in a loop, where %old is the %x of the trip before."""
    body = "\n".join(lines)
    fn = parse_func(f"""
    func f {{
    b0:
      %p: obj = param {{0}}
      %more: i1 = param {{1}}
      %s: state = state
      %made: obj = callout obj <f> {{'call'}} [%s]
      jump -> head
    head:
      %old: obj = phi b0: obj undef, head: %x
      poll i64 16 [%s]
      {body}
      branch %more -> head, done
    done:
      return %made
    }}""")
    fn.owns_params = owns_params
    verify(fn)
    remove_releases(fn)
    verify(fn)
    return ["release"] * len(named(fn, "release")) + ["keep"] * len(named(fn, "keep"))


@pytest.mark.parametrize("released", ["obj <None>", "obj <null>", "%p", "%made, %p, %made"])
def test_an_object_that_something_else_holds(released):
    assert left(GLOBAL, f"release {released}") == []


def test_an_object_that_nothing_else_holds():
    assert left(GLOBAL, "release %made, %p") == ["release"]
    assert left(GLOBAL, "release %p", owns_params=True) == ["release"]


def test_the_last_of_two_variables_lets_go():
    assert left(GLOBAL, "release %made, %made", "release %made") == ["release"]


def test_numbers_and_tuples_of_them_have_no_finalizers():
    number = "%n: obj = box i64 1 {'int'} [%s]"
    assert left(number, "%x: obj = new.tuple %n, %p [%s]", "release %old") == []
    assert left(number, "%x: obj = new.tuple %n, %made [%s]", "release %old") == ["release"]


def test_what_is_held_now_is_not_what_was_held_a_trip_ago():
    assert left(CALL.replace("%c", "%x"), "release %old, %x") == ["release"]


def test_a_global_that_nothing_rebinds_is_only_kept():
    assert left(GLOBAL, "release %old") == ["keep"]


def test_a_call_may_rebind_it():
    assert left(GLOBAL, "release %old", CALL) == ["release"]
    assert left(GLOBAL, CALL, "release %x") == ["release"]
    assert left(CALL, GLOBAL, "release %x") == ["keep"]


def test_releases_go_or_stay_together():
    other = "%y: obj = lookup obj <globals>, obj <other>"
    assert left(GLOBAL, other, "release %old", "release %y") == ["keep", "keep"]
    assert left(GLOBAL, other, "release %old", "release %y", CALL) == ["release", "release"]


@pytest.mark.parametrize("load", ["attr.load {}, obj <name> {{1}}", "tuple.item {} {{(0, 2)}}"])
def test_the_holder_must_be_held(load):
    def line(holder):
        return f"%x: obj = {load.format(holder)} [%s]"

    assert left(line("%p"), "release %old") == ["keep"]
    assert left(line("%made"), "release %old, %made") == ["keep"]
    assert left(line("%made"), "release %old") == ["release"]


def test_a_tuple_holds_its_items_across_calls_but_a_global_may_lose_the_tuple():
    assert left("%x: obj = tuple.item %p {(0, 2)} [%s]", CALL, "release %old") == ["keep"]
    lines = [GLOBAL.replace("%x", "%t"), CALL, "%x: obj = tuple.item %t {(0, 2)} [%s]"]
    assert left(*lines, "release %x") == ["release"]
