"""The region cloner and SSA repair, on hand-written IR."""

import pytest

from backedge.analysis.loops import canonical_loops
from backedge.ir import ops
from backedge.ir.builder import Builder
from backedge.ir.edit import remove_unreachable
from backedge.ir.interpreter import Departure, Interpreter
from backedge.ir.text import parse_func
from backedge.ir.verify import InvalidIR, verify
from backedge.passes.cloner import Cloner, peel_loop, version_loop

# Swaps two variables, and has two exits. One state, with a recipe and a parent, serves both the
# loop and each exit.
SEARCH = """
func search {
b0:
  %n: i64 = param {0}
  %x: i64 = param {1}
  jump -> head
head:
  %i: i64 = phi b0: i64 0, latch: %next
  %p: i64 = phi b0: i64 1, latch: %q
  %q: i64 = phi b0: %x, latch: %p
  %twice: i64 = recipe add %p, %p
  %caller: state = state %x, %twice {'caller'}
  %s: state = state %i, %q, i64 undef {'top'} [%caller]
  poll i64 16 [%s]
  %more: i1 = lt %i, %n
  branch %more -> body, done
body:
  %next: i64 = add.exact %i, i64 1
  %t: i64 = mul %x, %i
  %small: i1 = ne %t, i64 12
  guard %small [%s]
  %hit: i1 = eq %t, %p
  branch %hit -> found, latch
latch:
  jump -> head
found:
  %odd: i1 = ne %x, i64 1
  guard %odd [%s]
  jump -> end
done:
  %long: i1 = ne %n, i64 2
  guard %long [%s]
  jump -> end
end:
  %r: i64 = phi found: %t, done: %q
  %sum: i64 = add %r, %i
  %all: i64 = add %sum, %x
  return %all
}
"""

NEST = """
func nest {
b0:
  %n: i64 = param {0}
  %m: i64 = param {1}
  jump -> outer
outer:
  %i: i64 = phi b0: i64 0, again: %i1
  %s: i64 = phi b0: i64 0, again: %t
  %c: i1 = lt %i, %n
  branch %c -> pre, end
pre:
  jump -> inner
inner:
  %j: i64 = phi pre: i64 0, body: %j1, more: %j1
  %t: i64 = phi pre: %s, body: %t, more: %t1
  %d: i1 = lt %j, %m
  branch %d -> body, again
body:
  %j1: i64 = add %j, i64 1
  %skip: i1 = eq %j, %i
  branch %skip -> inner, more
more:
  %t1: i64 = add %t, %j1
  %big: i1 = lt i64 20, %t1
  branch %big -> end, inner
again:
  %i1: i64 = add %i, i64 1
  jump -> outer
end:
  %r: i64 = phi outer: %s, more: %t1
  return %r
}
"""


@pytest.fixture(autouse=True)
def verifying(monkeypatch):
    monkeypatch.setattr(Cloner, "verifying", True)


def outcomes(fn):
    results = [Interpreter().run(fn, [n, x]) for n in range(6) for x in range(7)]
    return [r.frames if isinstance(r, Departure) else r for r in results]


def check(fn, text):
    remove_unreachable(fn)
    verify(fn)
    assert outcomes(fn) == outcomes(parse_func(text))


def version(loop):
    fn = loop.header.fn
    return version_loop(loop, Builder(loop.preheader).emit(ops.LT, *fn.params))


def only(blocks, op):
    (value,) = [value for block in blocks for value in block if value.op is op]
    return value


@pytest.mark.parametrize("first", [peel_loop, version])
@pytest.mark.parametrize("second", [peel_loop, version])
@pytest.mark.parametrize(("text", "which"), [(SEARCH, 0), (NEST, 0), (NEST, -1)])
def test_copies_behave_as_the_original(text, which, first, second):
    fn = parse_func(text)
    first(canonical_loops(fn).inner_first[which])
    check(fn, text)
    second(canonical_loops(fn).inner_first[-1 - which])
    check(fn, text)


def test_c1_a_copy_has_its_own_counter_and_shares_the_invariant():
    fn = parse_func(SEARCH)
    (loop,) = canonical_loops(fn).inner_first
    copy = version(loop)
    product = only(copy.blocks.values(), ops.MUL)
    assert product.args == [fn.params[1], copy.blocks[loop.header].phis[0]]


def test_c1_a_region_with_two_entries_is_refused():
    fn = parse_func(SEARCH)
    found, done, end = fn.blocks[-3:]
    cloner = Cloner([found, end])
    cloner.copy(list(found.preds))
    with pytest.raises(InvalidIR, match="second entry"):
        cloner.finish()
    assert done in end.preds


def test_c2_states_are_copied_with_their_parents_and_recipes():
    fn = parse_func(SEARCH)
    (loop,) = canonical_loops(fn).inner_first
    copy = version(loop)
    i, p, q = copy.blocks[loop.header].phis
    state = only(copy.blocks.values(), ops.GUARD).state
    assert state is only(copy.blocks.values(), ops.POLL).state
    assert state.args == [i, q, fn.undef(i.ty)]
    outside, recipe = state.state.args
    assert outside is fn.params[1]
    assert recipe.args == [p, p]
    assert loop.poll.state.args[0] is loop.header.phis[0]


def test_c3_p8_each_exit_gets_phis_for_what_escapes_and_none_for_invariants():
    fn = parse_func(SEARCH)
    (loop,) = canonical_loops(fn).inner_first
    version(loop)
    found, done = sorted((target for _, target in loop.exits()), key=lambda block: block.id)
    assert (len(found.phis), len(done.phis)) == (4, 3)
    assert not any(user.op is ops.PHI and user.block not in loop for user in fn.params[0].users)


def test_c4_a_loop_with_continue_keeps_one_preheader_and_its_copy_stays_in_the_outer_loop():
    fn = parse_func(NEST)
    inner, _ = canonical_loops(fn).inner_first
    copy = peel_loop(inner)
    inner, outer = canonical_loops(fn).inner_first
    assert inner.preheader in outer
    assert all(block in outer and block not in inner for block in copy.blocks.values())


def test_c4_verification_finds_a_copy_that_uses_the_original():
    fn = parse_func(SEARCH)
    (loop,) = canonical_loops(fn).inner_first
    cloner = Cloner(loop.blocks)
    copy = cloner.copy([loop.preheader])
    only(copy.blocks.values(), ops.MUL).set_arg(1, loop.header.phis[0])
    with pytest.raises(InvalidIR, match="uses the original"):
        cloner.finish()


def test_a_peeled_trip_has_no_poll():
    fn = parse_func(SEARCH)
    (loop,) = canonical_loops(fn).inner_first
    peel_loop(loop)
    assert only(fn.blocks, ops.POLL).block is loop.header


@pytest.mark.parametrize("folding", [False, True])
@pytest.mark.parametrize("text", [SEARCH, NEST])
def test_any_join_can_be_copied_for_one_predecessor(text, folding):
    headers = {loop.header.id for loop in canonical_loops(parse_func(text)).inner_first}
    joins = [b.id for b in parse_func(text).blocks if len(b.preds) > 1]
    assert set(joins) > headers
    for number in joins:
        for side in (0, -1):
            fn = parse_func(text)
            cloner = Cloner([fn.blocks[number]])
            cloner.copy([fn.blocks[number].preds[side]], folding=folding)
            cloner.finish()
            check(fn, text)
