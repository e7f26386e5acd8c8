"""Peeling, unrolling and their kin at the edges that Python source does not reach reliably."""

import pytest

from backedge.analysis.loops import loops
from backedge.ir.interpreter import Interpreter
from backedge.ir.types import I1, I64
from backedge.passes.break_loop import rewrite_break_loops
from backedge.passes.cloner import Cloner, peel_loop
from backedge.passes.partial_peel import partial_peel
from backedge.passes.peel import peel_for_types, peel_invariant_exits
from backedge.passes.split_phi import split_phi
from backedge.passes.unroll import unroll_by_two, unroll_fully
from tests.passes.text_ir import after, depths, named


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    monkeypatch.setattr(Cloner, "verifying", True)


def tagged(update, tested="%tag"):
    """A loop whose `mul` runs while a tag is 0, and that ends each trip with the tag `update`."""
    return f"""
    func tagged {{
    b0:
      %n: i64 = param {{0}}
      %given: i8 = param {{1}}
      jump -> head
    head:
      %i: i64 = phi b0: i64 0, join: %next
      %tag: i8 = phi b0: i8 0, join: {update}
      %late: i8 = phi b0: i8 0, join: %tag
      %sum: i64 = phi b0: %n, join: %new
      %s: state = state %i, %tag, %late, %sum {{'top'}}
      poll i64 16 [%s]
      %more: i1 = lt %i, %n
      branch %more -> body, out
    body:
      %next: i64 = add.exact %i, i64 1
      %zero: i1 = eq {tested}, i8 0
      branch %zero -> old, join
    old:
      %product: i64 = mul %sum, i64 3
      jump -> join
    join:
      %either: i64 = phi old: %product, body: %sum
      %flipped: i8 = phi old: i8 1, body: i8 0
      %new: i64 = add %either, %i
      %big: i1 = lt i64 20, %new
      %sticky: i8 = select %big, i8 1, %tag
      jump -> head
    out:
      exit [%s]
    }}
    """


TAGGED_CALLS = [[n, given] for n in range(7) for given in (0, 1)]


@pytest.mark.parametrize(("tested", "trips"), [("%tag", 1), ("%late", 2)])
def test_c9_as_many_trips_are_peeled_as_the_tested_tag_needs(tested, trips):
    fn = after(peel_for_types, tagged("i8 1", tested), *TAGGED_CALLS)
    assert depths(fn, "mul") == [0] * trips + [1]
    assert [test.args[0].int_value for test in named(fn, "eq")] == [1]


def test_c9_a_tag_that_becomes_invariant_is_peeled():
    fn = after(peel_for_types, tagged("%given"), *TAGGED_CALLS)
    assert [test.args[0] for test in named(fn, "eq")] == [fn.params[1]]


def test_c9_a_tag_that_settles_late_splits_the_loop():
    fn = after(peel_for_types, tagged("%sticky"), *TAGGED_CALLS)
    first, second = loops(fn).outer_first
    tested = [
        {v.args[0].int_value for v in named(fn, "eq") if v.block in loop}
        for loop in (first, second)
    ]
    assert tested == [{None}, {1}]


@pytest.mark.parametrize("text", [tagged("%flipped"), tagged("i8 1", tested="%given")])
def test_c9_not_for_a_tag_that_alternates_or_that_only_states_use(text):
    assert depths(after(peel_for_types, text, *TAGGED_CALLS), "mul") == [1]


GUARDED = """
func guarded {
b0:
  %n: i64 = param {0}
  %d: i64 = param {1}
  jump -> head
head:
  %i: i64 = phi b0: i64 0, body: %next
  %s: state = state %i {'top'}
  poll i64 16 [%s]
  %more: i1 = lt %i, %n
  branch %more -> body, out
body:
  %fine: i1 = ne %d, i64 0
  guard %fine [%s] !divisor
  %step: i64 = floordiv i64 6, %d
  %next: i64 = add %i, %step
  jump -> head
out:
  return %i
}
"""


@pytest.mark.parametrize(("may_hoist", "depth"), [(False, 0), (True, 1)])
def test_c5_an_invariant_guard_is_peeled_only_if_it_may_not_be_hoisted(may_hoist, depth):
    def run(fn):
        fn.may_hoist = lambda origin: may_hoist
        peel_invariant_exits(fn)

    fn = after(run, GUARDED, [0, 0], [1, 0], [9, 2])
    assert depths(fn, "guard") == [depth]


def test_c7_trips_after_a_certain_break_are_not_copied():
    text = """
    func early {
    b0:
      %x: i64 = param {0}
      jump -> head
    head:
      %i: i64 = phi b0: i64 0, latch: %next
      %sum: i64 = phi b0: %x, latch: %new
      %more: i1 = lt %i, i64 5
      branch %more -> body, out
    body:
      %next: i64 = add.exact %i, i64 1
      %new: i64 = mul %sum, %x
      %stop: i1 = eq %i, i64 1
      branch %stop -> out, latch
    latch:
      jump -> head
    out:
      %result: i64 = phi head: %sum, body: %new
      return %result
    }
    """
    assert depths(after(unroll_fully, text, [3]), "mul") == [0, 0]


@pytest.mark.parametrize(("ty", "add", "copies"), [("f64", "fadd", 2), ("i64", "xor", 1)])
def test_c6_leaves_a_loop_that_can_be_vectorised(ty, add, copies):
    text = f"""
    func total {{
    b0:
      %x: {ty} = param {{0}}
      jump -> head
    head:
      %i: i64 = phi b0: i64 0, body: %next
      %sum: {ty} = phi b0: %x, body: %new
      %more: i1 = lt %i, i64 64
      branch %more -> body, out
    body:
      %next: i64 = add.exact %i, i64 1
      %new: {ty} = {add} %sum, %x
      jump -> head
    out:
      return %sum
    }}
    """
    fn = after(unroll_by_two, text, [3])
    assert (depths(fn, add), depths(fn, "lt")) == ([1] * copies, [1])


def mid_tested(test, step, entered="le %start, %start"):
    return f"""
    func mid {{
    b0:
      %start: i64 = param {{0}}
      %n: i64 = param {{1}}
      %entered: i1 = {entered}
      branch %entered -> head, skip
    head:
      %i: i64 = phi b0: %start, bottom: %next
      %sum: i64 = phi b0: i64 1, bottom: %product
      %s: state = state %i, %sum {{'top'}}
      poll i64 16 [%s]
      %new: i64 = xor %sum, %i
      %next: i64 = add.ovf %i, i64 {step} [%s] !overflow
      %stop: i1 = {test}
      branch %stop -> out, bottom
    bottom:
      %product: i64 = mul %new, i64 3
      jump -> head
    out:
      %last: state = state %i, %next, %new {{'end'}}
      exit [%last]
    skip:
      return %n
    }}
    """


@pytest.mark.parametrize("compare", ["le", "lt"])
@pytest.mark.parametrize("tested", ["%i", "%next"])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_p11_is_exact_at_the_ends_of_the_range(compare, tested, step):
    test = f"{compare} %n, {tested}" if step > 0 else f"{compare} {tested}, %n"
    edge, sign = (I64.max, -1) if step > 0 else (I64.min, 1)
    calls = [
        [base + sign * a, base + sign * b] for base in (0, edge) for a in range(7) for b in range(4)
    ]
    fn = after(partial_peel, mid_tested(test, step), *calls)
    (loop,) = loops(fn).inner_first
    assert [value.op.name for value in loop.header.values] in (["poll", "lt"], ["poll", "le"])
    assert len(loop.header.phis) == 2
    assert (depths(fn, "xor"), depths(fn, "mul")) == ([0, 1], [1])


def test_p11_leaves_before_the_loop_if_the_new_bound_overflows():
    fn = after(partial_peel, mid_tested("le %n, %next", 1))
    departure = Interpreter().run(fn, [5, I64.min])
    assert departure.at.origin.hoisted
    assert departure.frames == [("top", [5, 1])]


@pytest.mark.parametrize(
    ("test", "step", "entered", "fires"),
    [
        ("eq %i, %n", 1, "le %start, %n", True),
        ("eq %i, %n", -1, "le %n, %start", True),
        ("eq %next, %n", 1, "lt %start, %n", True),
        ("eq %next, %n", 1, "le %start, %n", False),
        ("eq %i, %n", -1, "le %start, %n", False),
        ("eq %i, %n", 2, "le %start, %n", False),
    ],
)
def test_i9_needs_a_unit_step_from_the_near_side(test, step, entered, fires):
    calls = [[a, b] for a in range(4) for b in range(4)] + [[I64.max - 2, I64.max]]
    fn = after(rewrite_break_loops, mid_tested(test, step, entered), *calls * fires)
    assert depths(fn, "xor") == ([0, 1] if fires else [1])


@pytest.mark.parametrize(("other", "merged"), [("lt", True), ("le", False)])
def test_p9_a_phi_of_phis_of_conditions_is_merged_only_if_they_are_alike(other, merged):
    text = f"""
    func conditions {{
    b0:
      %x: i64 = param {{0}}
      %n: i64 = param {{1}}
      jump -> head
    head:
      %i: i64 = phi b0: %x, join: %next
      %next: i64 = add %i, i64 1
      %odd: i1 = trunc %i
      branch %odd -> left, right
    left:
      %a: i1 = lt %i, i64 3
      jump -> join
    right:
      %b: i1 = {other} %next, i64 5
      jump -> join
    join:
      %f: i1 = phi left: %a, right: %b
      %more: i1 = lt %next, %n
      branch %more -> head, out
    out:
      %result: i64 = select %f, %x, %n
      return %result
    }}
    """
    calls = [[x, n] for x in range(6) for n in range(7)]
    fn = after(lambda fn: peel_loop(loops(fn).inner_first[0]), text, *calls)
    (select,) = named(fn, "select")
    assert any(phi.ty is I1 for phi in select.block.phis) != merged


@pytest.mark.parametrize("first, moves", [("i64 -1", True), ("%x", False)])
def test_p5_a_select_leaves_the_join_only_if_an_edge_decides_it(first, moves):
    text = f"""
    func f {{
    b0:
      %c: i1 = param {{0}}
      %x: i64 = param {{1}}
      %y: i64 = param {{2}}
      branch %c -> yes, no
    yes:
      jump -> join
    no:
      jump -> join
    join:
      %r: i64 = phi yes: {first}, no: %y
      %negative: i1 = lt %r, i64 0
      %chosen: i64 = select %negative, %x, i64 7
      %s: state = state %chosen {{'end'}}
      exit [%s]
    }}
    """
    fn = after(split_phi, text, *[[c, 3, y] for c in (0, 1) for y in (-2, 2)])
    (select,) = named(fn, "select")
    assert select.block is (fn.entry.succs[1] if moves else fn.blocks[-1])
