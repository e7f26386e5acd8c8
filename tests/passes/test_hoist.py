import pytest

from backedge.ir.interpreter import Interpreter
from backedge.ir.text import parse_func
from backedge.ir.types import I64
from backedge.passes.hoist import hoist
from tests.passes.text_ir import after, depths, named


def nest(inner="", maybe="", outer=""):
    """Two loops. `maybe` is in a conditional block of the inner one."""
    return f"""
    func f {{
    b0:
      %x: i64 = param {{0}}
      %n: i64 = param {{1}}
      %o: obj = param {{2}}
      jump -> outer
    outer:
      %i: i64 = phi b0: i64 0, latch: %i1
      %so: state = state %i {{'outer'}}
      poll i64 16 [%so]
      %c: i1 = lt %i, %n
      branch %c -> pre, done
    pre:
      %i1: i64 = add %i, i64 1
      {outer}
      jump -> inner
    inner:
      %j: i64 = phi pre: i64 0, join: %j1
      %s: state = state %i, %j {{'inner'}}
      poll i64 16 [%s]
      %d: i1 = lt %j, %n
      branch %d -> body, latch
    body:
      %j1: i64 = add %j, i64 1
      {inner}
      %odd: i1 = trunc %j
      branch %odd -> maybe, join
    maybe:
      {maybe}
      jump -> join
    join:
      jump -> inner
    latch:
      jump -> outer
    done:
      return %i
    }}"""


UNBOX = "%u: f64 = unbox %o {'float'} [%s] !type"
OVERFLOW = "%m: i64 = mul.ovf %x, %x [%s] !overflow"
LOOKUP = "%g: obj = lookup obj <globals>, obj <g>"
CLOBBER = "release %o"


@pytest.mark.parametrize(
    ("shape", "op", "depth"),
    [
        ({"maybe": "%m: i64 = mul %x, %x"}, "mul", 0),
        ({"inner": "%m: i64 = mul %x, %i"}, "mul", 1),
        ({"inner": "%m: i64 = mul %x, %j"}, "mul", 2),
        ({"inner": OVERFLOW}, "mul.ovf", 0),
        ({"maybe": OVERFLOW}, "mul.ovf", 2),
        ({"maybe": UNBOX}, "unbox", 0),
        ({"maybe": UNBOX.replace("%o", "obj undef")}, "unbox", 2),
        ({"inner": LOOKUP}, "lookup", 0),
        ({"inner": LOOKUP, "outer": CLOBBER}, "lookup", 1),
        ({"inner": LOOKUP, "maybe": CLOBBER}, "lookup", 2),
        ({"inner": UNBOX, "maybe": CLOBBER}, "unbox", 0),
        ({"inner": "%l: obj = new.list %o [%s]"}, "new.list", 2),
        ({"inner": "%f: f64 = itof %x\n%e: f64 = libm %f {'exp'}"}, "libm", 0),
        ({"maybe": "%f: f64 = itof %x\n%e: f64 = libm %f {'exp'}"}, "libm", 2),
        ({"maybe": "%q: i64 = floordiv %x, i64 3"}, "floordiv", 0),
        ({"maybe": "%q: i64 = floordiv %x, i64 -1"}, "floordiv", 2),
        ({"maybe": "%q: i64 = floordiv %x, %n"}, "floordiv", 2),
        ({"inner": UNBOX, "maybe": UNBOX.replace("%u", "%v")}, "unbox", 0),
        ({"inner": OVERFLOW, "maybe": OVERFLOW.replace("%m", "%v")}, "mul.ovf", 0),
    ],
)
def test_how_far_a_value_climbs(shape, op, depth):
    assert depths(after(hoist, nest(**shape)), op) == [depth]


def test_a_hoisted_check_leaves_through_the_entry_of_the_nest():
    fn = after(hoist, nest(maybe=UNBOX), (1, 3, 0.5))
    departure = Interpreter().run(fn, (1, 3, None))
    assert departure.frames == [("outer", [0])] and departure.at.origin.hoisted
    assert [note.topic for note in fn.notes] == ["hoisted"]


def test_a_bet_that_was_lost_is_not_made_again():
    fn = parse_func(nest(UNBOX + "\n" + OVERFLOW))
    fn.may_hoist = lambda origin: origin.check != "type"
    hoist(fn)
    assert (depths(fn, "unbox"), depths(fn, "mul.ovf")) == ([2], [0])


def test_a_division_that_is_safe_only_inside_the_loop_gets_a_guard():
    fn = after(hoist, nest("%q: i64 = floordiv %x, %n"), (7, 2, None))
    assert depths(fn, "floordiv") == [0]
    assert Interpreter().run(fn, (7, 0, None)).at.origin.hoisted


def test_a_check_learns_nothing_from_an_op_that_is_exact_only_inside_the_loop():
    lines = "%last: i64 = add.exact %n, i64 -1\n%g: i1 = le i64 0, %last\nguard %g [%s]"
    fn = after(hoist, nest(lines), (0, 2, None))
    assert Interpreter().run(fn, (0, I64.min, None)).at.op.name == "add.ovf"


def test_an_object_is_kept_until_the_exit_instead_of_on_every_trip():
    fn = after(hoist, nest(LOOKUP + "\nkeep %g\nkeep %o", "keep %g"))
    (keep,) = named(fn, "keep")
    assert keep.block.terminator.op.name == "return" and keep.args == named(fn, "lookup")
