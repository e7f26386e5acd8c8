import pytest

from backedge.passes.gvn import gvn
from tests.passes.text_ir import after, named

CALLS = [(x, y) for x in (0, 1, 2, 2**63 - 1) for y in (0, 1, 2)]


def diamond(above="", left="", right="", below="", test="lt %x, %y", loop=False):
    return f"""
    func f {{
    b0:
      %x: i64 = param {{0}}
      %y: i64 = param {{1}}
      %s: state = state %x {{'first'}}
      %t: state = state %y {{'second'}}
      {above}
      %c: i1 = {test}
      branch %c -> left, right
    left:
      {left}
      jump -> join
    right:
      {right}
      {"branch %c -> right, join" if loop else "jump -> join"}
    join:
      {below}
      return %x
    }}"""


def test_a_check_is_redundant_whatever_its_state_and_order():
    text = diamond("%a: i64 = add.ovf %x, %y [%s]", "%b: i64 = add.ovf %y, %x [%t]")
    assert len(named(after(gvn, text, *CALLS), "add.ovf")) == 1


def test_only_a_dominating_value_is_reused():
    text = diamond("", "%a: i64 = mul %x, %y", "%b: i64 = mul %x, %y", "%d: i64 = mul %x, %y")
    assert len(named(after(gvn, text, *CALLS), "mul")) == 3


@pytest.mark.parametrize("unchecked", ["add", "add.exact"])
def test_a_check_covers_unchecked_ops_and_not_the_reverse(unchecked):
    check, plain = "%a: i64 = add.ovf %x, %y [%s]", f"%b: i64 = {unchecked} %x, %y"
    assert not named(after(gvn, diamond(check, plain), *CALLS), unchecked)
    assert named(after(gvn, diamond(plain, check), *CALLS), "add.ovf")


def test_allocations_are_never_merged():
    text = diamond("%a: obj = new.list [%s]", "%b: obj = new.list [%s]")
    assert len(named(after(gvn, text), "new.list")) == 2


def lookup(name):
    return f"%{name}: obj = lookup obj <globals>, obj <g>"


CLOBBER = "release obj <None>"


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ({"below": lookup("b")}, 1),
        ({"left": "poll i64 1 [%s]", "below": lookup("b")}, 1),
        ({"left": CLOBBER, "right": lookup("b")}, 1),
        ({"left": CLOBBER, "below": lookup("b")}, 2),
        ({"left": CLOBBER, "below": lookup("b") + "\n" + lookup("d")}, 2),
        ({"right": lookup("b") + "\n" + CLOBBER}, 1),
        ({"right": lookup("b") + "\n" + CLOBBER, "loop": True}, 2),
        ({"right": lookup("b") + "\npoll i64 1 [%s]", "loop": True}, 1),
    ],
)
def test_a_read_is_reused_unless_its_memory_is_written_on_the_way(shape, count):
    assert len(named(after(gvn, diamond(lookup("a"), **shape)), "lookup")) == count


@pytest.mark.parametrize(
    ("test", "side", "guard", "stays"),
    [
        ("lt %x, %y", "left", "lt %x, %y", False),
        ("lt %x, %y", "left", "le %x, %y", False),
        ("lt %x, %y", "left", "ne %y, %x", False),
        ("lt %x, %y", "right", "le %y, %x", False),
        ("lt %x, %y", "right", "lt %y, %x", True),
        ("lt %x, %y", "below", "lt %x, %y", True),
        ("le %x, %y", "left", "lt %x, %y", True),
        ("eq %x, i64 1", "left", "ne %x, i64 2", False),
        ("eq %x, i64 1", "right", "eq %x, i64 2", True),
    ],
)
def test_what_a_branch_says_about_a_guard(test, side, guard, stays):
    text = diamond(test=test, **{side: f"%g: i1 = {guard}\nguard %g [%s]"})
    assert bool(named(after(gvn, text, *CALLS), "guard")) == stays


def test_a_guard_decides_a_branch():
    above = "%p: i1 = lt %x, %y\n%q: i1 = ne %x, i64 1\n%both: i1 = and %p, %q\nguard %both [%s]"
    assert not named(after(gvn, diamond(above), *CALLS), "branch")


@pytest.mark.parametrize(("side", "stays"), [("above", False), ("left", True)])
def test_an_object_that_has_passed_a_check_is_not_null(side, stays):
    lines = {"above": lookup("a"), "below": "%n: i1 = is %a, obj <null>\nguard %n [%s]"}
    lines[side] = lines.get(side, "") + "\n%u: f64 = unbox %a {'float'} [%s]"
    assert bool(named(after(gvn, diamond(**lines)), "is")) == stays
