import math

import pytest

from backedge.analysis.loops import canonical_loops
from backedge.ir.text import format_value
from backedge.passes.simplify import simplify
from tests.passes.text_ir import after, named

FLOATS = [(x,) for x in (0.0, -0.0, 1.5, 5e-324, 1.7e308, math.inf, math.nan)]


def straight(ty, *lines):
    body = "\n".join(lines)
    return f"func f {{\nb0:\n%x: {ty} = param {{0}}\n%s: state = state %x\n{body}\nreturn %r\n}}"


def returned(fn):
    (end,) = named(fn, "return")
    return end.args[0]


@pytest.mark.parametrize(
    ("line", "op"),
    [
        ("fmul f64 1.0, %x", "param"),
        ("fdiv %x, f64 1.0", "param"),
        ("fsub %x, f64 0.0", "param"),
        ("fadd %x, f64 -0.0", "param"),
        ("fdiv %x, f64 -8.0", "fmul"),
        ("fadd %x, f64 0.0", "fadd"),
        ("fsub %x, f64 -0.0", "fsub"),
        ("fsub %x, %x", "fsub"),
        ("fmul %x, f64 0.0", "fmul"),
        ("fdiv %x, f64 3.0", "fdiv"),
        ("fdiv %x, f64 5e-324", "fdiv"),
        ("fdiv %x, f64 0.0", "fdiv"),
    ],
)
def test_float_rules_are_exact(line, op):
    assert returned(after(simplify, straight("f64", f"%r: f64 = {line}"), *FLOATS)).op.name == op


@pytest.mark.parametrize(("compare", "op"), [("feq", "fne"), ("flt", "xor")])
def test_only_float_equality_has_an_opposite(compare, op):
    text = straight("f64", f"%c: i1 = {compare} %x, f64 1.5", "%r: i1 = xor %c, i1 1")
    assert returned(after(simplify, text, *FLOATS)).op.name == op


def test_rules_apply_to_each_others_results():
    lines = ["%a: i64 = add.ovf i64 5, %x [%s]", "%r: i64 = sub.ovf %a, i64 2 [%s]"]
    fn = after(simplify, straight("i64", *lines), (1,), (2**63 - 4,))
    assert "add.ovf %0, i64 3" in format_value(returned(fn))


def test_a_check_that_always_fails_stays():
    line = f"%r: i64 = add.ovf i64 1, i64 {2**63 - 1} [%s]"
    assert named(after(simplify, straight("i64", line), (1,)), "add.ovf")


def test_a_guard_of_false_ends_the_block():
    lines = ["guard i1 1 [%s]", "guard i1 0 [%s] @7 !type", "%r: i64 = mul %x, %x"]
    fn = after(simplify, straight("i64", *lines), (3,))
    assert [value.op.name for value in fn.values()] == ["param", "exit"]
    assert fn.entry.terminator.origin[1:3] == (7, "type")


@pytest.mark.parametrize(("cls", "op"), [("float", "param"), ("np.float64", "unbox")])
def test_unbox_of_a_box_of_the_same_class(cls, op):
    pytest.importorskip("numpy")
    lines = ["%b: obj = box %x {'float'} [%s]", f"%r: f64 = unbox %b {{'{cls}'}} [%s]"]
    assert returned(after(simplify, straight("f64", *lines), (2.5,))).op.name == op


@pytest.mark.parametrize(("length", "op"), [(2, "param"), (3, "tuple.item")])
def test_item_of_a_new_tuple_of_that_length(length, op):
    lines = [
        "%t: obj = new.tuple obj <None>, %x [%s]",
        f"%r: obj = tuple.item %t {{(1, {length})}} [%s]",
    ]
    assert returned(after(simplify, straight("obj", *lines), ("a",))).op.name == op


NEST = """
func f {
b0:
  %n: i64 = param {0}
  %some: i1 = lt i64 0, %n
  branch %some -> outer, done
outer:
  %i: i64 = phi b0: i64 0, latch: %i1
  %twin: i64 = phi b0: i64 0, latch: %twin1
  %same: i64 = phi b0: %n, latch: %inside
  %later: i64 = phi b0: i64 undef, latch: %n
  %previous: i64 = phi b0: i64 undef, latch: %i1
  %s: state = state %i, %twin, %same, %later, %previous
  poll i64 16 [%s]
  %i1: i64 = add %i, i64 1
  %twin1: i64 = add.exact %twin, i64 1
  jump -> inner
inner:
  %j: i64 = phi outer: i64 0, inner: %j1
  %inside: i64 = phi outer: %same, inner: %inside
  poll i64 16 [%s]
  %j1: i64 = add %j, i64 2
  %more: i1 = lt %j1, %inside
  branch %more -> inner, latch
latch:
  %over: i1 = le %n, %twin1
  %again: i1 = xor %over, i1 1
  branch %again {0.75} -> outer, done
done:
  %r: i64 = phi b0: i64 -1, latch: %j1
  return %r
}"""


def test_cycles_twins_and_undefined_operands_of_phis():
    fn = after(simplify, NEST, (0,), (1,), (5,))
    n, (i, _, same, later, previous) = fn.params[0], named(fn, "poll")[0].state.args
    assert same is n and later is n
    assert i.block.phis == [i, previous]  # What `previous` takes is not known on entry.


def test_canonical_loops_are_not_undone():
    fn = after(simplify, NEST)
    canonical_loops(fn)
    blocks = fn.block_count
    assert simplify(fn) == 0
    canonical_loops(fn)
    assert fn.block_count == blocks


def test_a_branch_on_a_negation_swaps_its_sides_and_its_odds():
    text = """
    func f {
    b0:
      %c: i1 = param {0}
      %not: i1 = xor %c, i1 1
      branch %not {0.25} -> b1, b2
    b1:
      return i64 1
    b2:
      return i64 2
    }"""
    fn = after(simplify, text, (0,), (1,))
    assert (fn.entry.terminator.args, fn.entry.terminator.attr) == (fn.params, 0.75)


def test_a_long_chain_of_constant_branches_falls_at_once():
    lines = ["func f {", "j0:", "%v0: i64 = add i64 0, i64 0"]
    for n in range(100):
        lines += [f"%c{n}: i1 = eq %v{n}, i64 {n}", f"branch %c{n} -> y{n}, j{n + 1}"]
        lines += [f"y{n}:", f"jump -> j{n + 1}", f"j{n + 1}:"]
        lines += [f"%v{n + 1}: i64 = phi j{n}: i64 -1, y{n}: i64 {n + 1}"]
    fn = after(simplify, "\n".join([*lines, "return %v100", "}"]), ())
    assert len(fn.blocks) == 1 and returned(fn).int_value == 100


@pytest.mark.parametrize(("other", "blocks"), [("%x", 1), ("i64 7", 4)])
def test_a_diamond_that_decides_nothing(other, blocks):
    text = f"""
    func f {{
    b0:
      %x: i64 = param {{0}}
      %c: i1 = lt %x, i64 0
      branch %c -> b1, b2
    b1:
      jump -> b3
    b2:
      jump -> b3
    b3:
      %r: i64 = phi b1: %x, b2: {other}
      return %r
    }}"""
    assert len(after(simplify, text, (1,), (-1,)).blocks) == blocks
