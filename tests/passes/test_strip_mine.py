import pytest

from backedge.ir import ops
from backedge.ir.interpreter import Host, Interpreter
from backedge.ir.text import parse_func
from backedge.ir.types import I64
from backedge.passes import strip_mine as module
from backedge.passes.strip_mine import strip_mine
from tests.passes.test_hoist import nest
from tests.passes.text_ir import after, depths, named


def loop(test="lt %k, %b", step="add.ovf %k, i64 1 [%s]", start="%a", header=""):
    return f"""
    func f {{
    b0:
      %a: i64 = param {{0}}
      %b: i64 = param {{1}}
      %step: i64 = param {{2}}
      jump -> head
    head:
      %k: i64 = phi b0: {start}, body: %next
      %t: i64 = phi b0: i64 0, body: %u
      %s: state = state %k, %t {{'loop'}}
      poll i64 16 [%s]
      {header}
      %c: i1 = {test}
      branch %c -> body, done
    body:
      %next: i64 = {step}
      %m: i64 = mul %t, i64 3
      %u: i64 = add %m, %k
      jump -> head
    done:
      %r: i64 = xor %t, %k
      return %r
    }}"""


@pytest.fixture(autouse=True)
def short_strips(monkeypatch):
    monkeypatch.setattr(module, "STRIP_COST", 200)


UP = [(0, 0), (5, -9), (0, 16), (0, 17), (-3, 100), (I64.max - 40, I64.max), (I64.max, I64.min)]
UP += [(I64.min, I64.min + 70), (I64.max - 3, I64.max - 1)]


@pytest.mark.parametrize("compare", ["lt", "le"])
@pytest.mark.parametrize("stride", [1, 3, -1, -2])
def test_strips_make_the_same_trips(compare, stride):
    test = f"{compare} %k, %b" if stride > 0 else f"{compare} %b, %k"
    calls = [(a, b, 0) if stride > 0 else (~a, ~b, 0) for a, b in UP]
    fn = after(strip_mine, loop(test, f"add.ovf %k, i64 {stride} [%s]"), *calls)
    assert (depths(fn, "poll"), depths(fn, "xor"), depths(fn, "add.ovf")) == ([1], [0], [2])


def test_a_counter_tested_after_its_increment():
    text = loop("lt %j, %b", header="%j: i64 = add.ovf %k, i64 2 [%s]")
    fn = after(strip_mine, text, *[(a, b, 0) for a, b in UP])
    assert depths(fn, "add.ovf") == [2, 2]


def test_a_variable_step_is_guarded_to_head_for_the_bound():
    calls = [(a, b, step) for a, b in UP for step in (1, 3, 2**40, I64.max)]
    fn = after(strip_mine, loop(step="add.ovf %k, %step [%s]"), *calls)
    assert depths(fn, "add.ovf") == [2]
    assert Interpreter().run(fn, (0, 5, 0)).frames == [("loop", [0, 0])]


@pytest.mark.parametrize(
    "shape",
    [
        {"step": "mul.ovf %k, i64 2 [%s]"},
        {"test": "ne %k, %b"},
        {"header": "keep obj <None>"},
        {"header": "release obj <None>"},
    ],
    ids=["uncounted", "may-miss-its-bound", "effect-in-header", "clobber"],
)
def test_other_loops_keep_a_poll_that_pays_for_the_body(shape):
    fn = after(strip_mine, loop(**shape), (1, 9, 2))
    (poll,) = named(fn, "poll")
    assert len(poll.block.phis) == 2 and poll.block.terminator.op is ops.BRANCH
    assert poll.args[0].int_value == 7 + ("header" in shape)


def test_a_short_loop_needs_no_poll():
    assert not named(after(strip_mine, loop("lt %k, i64 9", start="i64 0"), (0, 0, 0)), "poll")


def test_each_strip_polls_with_the_state_of_its_first_trip():
    class LeaveAtThirdPoll(Host):
        polls = 0

        def must_fail(self, check):
            self.polls += check.op is ops.POLL
            return self.polls == 3

    fn = after(strip_mine, loop())
    departure = Interpreter(host=LeaveAtThirdPoll()).run(fn, (0, 100, 0))
    total = 0
    for k in range(32):
        total = total * 3 + k
    assert departure.frames == [("loop", [32, total])]


def charged(fn, args):
    """The costs that the polls of one run spend."""
    costs = []
    interpreter = Interpreter()
    evaluate = interpreter._evaluate

    def spy(value, operands):
        if value.op is ops.POLL:
            costs.append(operands[0])
        return evaluate(value, operands)

    interpreter._evaluate = spy
    interpreter.run(fn, args)
    return costs


INNER_TRIP, OUTER_TRIP = 8, 6


def test_the_outer_poll_pays_for_an_invariant_inner_count():
    fn = after(strip_mine, nest(), (0, 0, None), (0, 5, None))
    assert (depths(fn, "poll"), depths(fn, "guard")) == ([1], [0])
    assert charged(fn, (0, 5, None)) == [OUTER_TRIP + 5 * INNER_TRIP] * 6


def test_a_varying_inner_count_is_paid_on_entry():
    fn = after(strip_mine, nest().replace("lt %j, %n", "lt %j, %i1"), (0, 5, None))
    assert depths(fn, "poll") == [1, 1]
    assert charged(fn, (0, 2, None)) == [
        OUTER_TRIP,
        INNER_TRIP,
        OUTER_TRIP,
        2 * INNER_TRIP,
        OUTER_TRIP,
    ]


def test_the_outer_poll_pays_for_a_constant_inner_count():
    fn = after(strip_mine, nest().replace("lt %j, %n", "lt %j, i64 3"), (0, 5, None))
    assert depths(fn, "poll") == [1] and not named(fn, "guard")


def test_a_long_inner_loop_loses_the_bet_and_is_then_cut_into_strips():
    departure = Interpreter().run(after(strip_mine, nest()), (0, 10**9, None))
    assert departure.frames == [("outer", [0])] and departure.at.origin.hoisted
    fn = parse_func(nest())
    fn.may_hoist = lambda origin: origin.check != departure.at.origin.check
    strip_mine(fn)
    assert (depths(fn, "poll"), depths(fn, "trunc")) == ([1, 2], [3])
