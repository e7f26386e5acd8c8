"""Each rule of the verifier catches its breach, in a function that is otherwise valid."""

import re

import pytest

from backedge.ir.text import parse_func
from backedge.ir.verify import InvalidIR, verify

VALID = """\
func f {
entry:
  %x: i64 = param {0}
  %o: obj = param {1}
  %s: state = state %x
  %c: i1 = lt %x, i64 9
  # first
  branch %c -> left, right
left:
  %l: i64 = add %x, i64 1
  jump -> join
right:
  jump -> join
join:
  %p: i64 = phi left: %l, right: %x
  # last
  return %p
}
"""


def test_the_function_is_valid():
    fn = parse_func(VALID)
    verify(fn)
    assert len(fn.blocks) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%y: i64 = add %x", "wrong number of operands"),
        ("%y: i64 = add %x, i32 1", "operand types differ"),
        ("%y: i32 = add %x, %x", "operand types differ"),
        ("%y: f64 = add f64 1, f64 2", "an operand cannot be f64"),
        ("%y: i64 = fadd %x, %x", "an operand cannot be i64"),
        ("guard %x [%s]", "an operand cannot be i64"),
        ("store ptr 0, %s", "an operand cannot be state"),
        ("%y: i64 = lt %x, %x", "the result must be i1"),
        ("load ptr 0", "the result needs a type"),
        ("%y: i64 = itof %x", "the result cannot be i64"),
        ("%y: f64 = ftoi f64 1", "the result cannot be f64"),
        ("%y: i32 = sext %x", "wrong width"),
        ("%y: i64 = sext %c", "wrong width"),
        ("%y: i128 = trunc %x", "wrong width"),
        ("guard %c", "wrong use of a state"),
        ("%y: i64 = add %x, %x [%s]", "wrong use of a state"),
        ("guard %c [%x]", "that is not a state"),
        ("%y: i64 = param {2}", "params stand in the entry"),
        ("%y: i64 = add %l, %x", "where that is not defined"),
        ("%y: i64 = add %y, %x", "where that is not defined"),
        ("%t: state = state %l\nguard %c [%t]", "where that is not defined"),
        ("%r: i64 = recipe add %x, %x\n%y: i64 = add %r, %x", "only a state may use a recipe"),
        ("%y: i64 = add %x, %x {1}", "add takes no attribute"),
        ("%y: i64 = unbox %o [%s]", "unbox takes a scalar class"),
        ("%y: obj = box %x {'str'} [%s]", "box takes a scalar class"),
        ("%y: ptr = check.array %o {'np.int8'} [%s]", "check.array takes a class, a rank"),
        ("%y: i64 = array.dim ptr 0 {-1}", "array.dim takes an axis"),
        ("%y: i64 = load ptr 0 {(1, 2)}", "load takes alias scopes"),
        ("%y: obj = tuple.item %o {(2, 2)} [%s]", "tuple.item takes an index and a length"),
        ("%y: obj = field.load %o {[]} [%s]", "field.load takes one of"),
        ("%y: obj = callout %o {'frob'} [%s]", "callout takes an operation"),
        ("%y: f64 = libm f64 1 {'modf'}", "libm takes the name of a C math function"),
    ],
)
def test_a_value_that_breaks_a_rule(line, message):
    number = 16 + line.count("\n")
    with pytest.raises(InvalidIR, match=f"^line {number}: .*{re.escape(message)}"):
        verify(parse_func(VALID.replace("# last", line)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("param {1}", "param {0}", "line 4: params stand in the entry, numbered from 0"),
        ("branch %c ->", "branch %c {2} ->", "line 8: branch takes a probability"),
        ("branch %c ->", "jump ->", "line 8: wrong successors"),
        ("return %p", "jump -> entry", "line 17: nothing may jump to the entry"),
        ("return %p", "return %p\nlost:\nreturn %x", "line 19: its block is unreachable"),
        ("right: %x", "right: %l", "line 15: an operand is not defined at the end of"),
        ("# first", "%y: i64 = phi", "line 7: needs an operand per predecessor"),
        ("return %p", "branch %c -> left, end\nend:\nreturn %p", "a loop that has two entries"),
    ],
)
def test_a_graph_that_breaks_a_rule(old, new, message):
    with pytest.raises(InvalidIR, match=re.escape(message)):
        verify(parse_func(VALID.replace(old, new)))


def swap_entry(fn, left, add):
    fn.blocks.reverse()


def lose_terminator(fn, left, add):
    del left.terminator


def lose_block(fn, left, add):
    fn.blocks.remove(left)


def lose_predecessor(fn, left, add):
    left.preds.clear()


def misname_block(fn, left, add):
    add.block = fn.entry


def put_among_phis(fn, left, add):
    left.phis.append(left.values.pop())


def place_constant(fn, left, add):
    left.insert(fn.i64(77))


def remove_while_used(fn, left, add):
    add.remove()


def forget_user(fn, left, add):
    add.users.clear()


def overflow_constant(fn, left, add):
    add.set_arg(1, fn.i64(2**63))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (swap_entry, "the entry must come first"),
        (lose_terminator, "has no terminator"),
        (lose_block, "a reachable block is missing"),
        (lose_predecessor, "predecessors and successors disagree"),
        (misname_block, "it names another block"),
        (put_among_phis, "it is among the phis"),
        (place_constant, "it cannot stand here"),
        (remove_while_used, "is gone"),
        (forget_user, "its list of users is wrong"),
        (overflow_constant, "the constant does not fit"),
    ],
)
def test_an_edit_that_breaks_a_link(edit, message):
    fn = parse_func(VALID)
    left = fn.blocks[1]
    edit(fn, left, left.values[0])
    with pytest.raises(InvalidIR, match=message):
        verify(fn)
