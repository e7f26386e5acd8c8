"""Forms, trip counts and proofs at the edges of the machine's range, on hand-written IR."""

import itertools

import pytest

from backedge.analysis.facts import Facts
from backedge.analysis.forms import Form
from backedge.analysis.induction import Induction, counter
from backedge.analysis.loops import canonical_loops
from backedge.analysis.prover import Prover
from backedge.ir.builder import Builder
from backedge.ir.graph import Func
from backedge.ir.interpreter import Interpreter
from backedge.ir.text import parse_func
from backedge.ir.types import I64
from backedge.passes.closed_form import close_forms
from backedge.passes.ranges import prove_checks
from tests.passes.text_ir import after, named


def counting(test, step, start="%a", ty="i64", extra="", arms="body, done"):
    """A loop that returns how many trips it made."""
    return f"""
    func f {{
    b0:
      %a: {ty} = param {{0}}
      %b: {ty} = param {{1}}
      jump -> head
    head:
      %i: {ty} = phi b0: {start}, body: %next
      %trips: i64 = phi b0: i64 0, body: %more
      %s: state = state %i, %trips {{'top'}}
      poll i64 16 [%s]
      {extra}
      %c: i1 = {test}
      branch %c -> {arms}
    body:
      %next: {ty} = {step}
      %more: i64 = add.exact %trips, i64 1
      jump -> head
    done:
      return %trips
    }}"""


def only_loop(text):
    (loop,) = canonical_loops(parse_func(text)).inner_first
    return loop


def test_forms_multiply_out_and_cancel():
    fn = Func("f")
    a, b = fn.new_param(I64), fn.new_param(I64)
    x, y = Form.of(a), Form.of(b)
    square = (x + y) * (x - y) + y * y
    assert square == x * x
    assert (x * y * 2 - x + 3).split(a) == (y * 2 - 1, Form(3))
    assert square.substitute({a: y + 1}) == y * y + y * 2 + 1
    assert repr(x * 2 - y - 1) == f"2*{a} - {b} - 1"


@pytest.mark.parametrize(
    "test, stride, arms",
    [
        ("lt %i, %b", 1, "body, done"),
        ("lt %i, %b", 3, "body, done"),
        ("le %i, %b", 1, "body, done"),
        ("le %i, %b", 4, "body, done"),
        ("lt %b, %i", -1, "body, done"),
        ("le %b, %i", -2, "body, done"),
        ("le %b, %i", 2, "done, body"),
        ("lt %i, %b", -3, "done, body"),
    ],
)
def test_i8_the_emitted_trip_count_is_the_number_of_trips(test, stride, arms):
    text = counting(test, f"add.exact %i, i64 {stride}", arms=arms)
    loop = only_loop(text)
    found = counter(loop)
    found.exit.terminator.set_arg(0, found.emit_trips(Builder(loop.preheader)))
    for pair in itertools.product(range(-4, 6), repeat=2):
        assert Interpreter().run(loop.header.fn, pair) == Interpreter().run(parse_func(text), pair)


def test_i8_a_trip_count_may_need_all_64_bits():
    fn = after(close_forms, counting("lt %i, %b", "add.exact %i, i64 2"), (3, 10))
    assert Interpreter().run(fn, (I64.min + 2, I64.max - 1)) == 2**63 - 2


@pytest.mark.parametrize(
    "ty, start, extra, test, trips",
    [
        ("i8", -128, "", "lt %i, i8 127", 255),
        ("i8", -128, "", "le %i, i8 126", 255),
        ("i8", -128, "", "le %i, i8 127", None),
        ("i16", -32768, "%w: i64 = sext %i", "lt %w, i64 32767", 65535),
        ("i16", -32768, "%w: i64 = sext %i", "lt %w, i64 32768", None),
        ("i16", 0, "%w: i64 = zext %i", "lt %w, i64 65535", 65535),
        ("i16", 0, "%w: i64 = zext %i", "lt %w, i64 65536", None),
        ("i16", 0, "", "ult %i, i16 -1", 65535),
    ],
)
def test_i8_a_narrow_counter_is_counted_only_if_it_cannot_wrap(ty, start, extra, test, trips):
    found = counter(only_loop(counting(test, f"add %i, {ty} 1", f"{ty} {start}", ty, extra)))
    assert (found and found.trips) == trips


def test_i8_an_unknown_step_or_order_is_not_certain_to_end():
    for test, step in (("lt %i, %b", "add.exact %i, %a"), ("ne %i, %b", "add.exact %i, i64 1")):
        loop = only_loop(counting(test, step))
        assert counter(loop) is None
        assert not Induction(loop).counter.finite


@pytest.mark.parametrize("test, proved", [("lt %i, %b", True), ("le %i, %b", False)])
def test_i10_the_final_increment_must_fit(test, proved):
    text = counting(test, "add.ovf %i, i64 1 [%s]")
    fn = after(prove_checks, text, (I64.max - 2, I64.max), (0, 3))
    assert bool(named(fn, "add.ovf")) != proved


def test_what_holds_in_the_body_does_not_hold_after_the_loop():
    loop = only_loop(counting("lt %i, %b", "add.exact %i, i64 1"))
    found, fn = counter(loop), loop.header.fn
    facts = Facts(fn)
    prover, i, (a, b) = Prover(facts), Form.of(found.phi), map(Form.of, fn.params)
    body, done = facts.end_of(found.body), facts.end_of(found.exit)
    assert prover.proves(b - i - 1, body) and prover.proves(i - a, body)
    assert prover.proves(i - b, done) and not prover.proves(b - i, done)
    assert prover.proves(b - i, done, given=(b - a,))


def test_known_bits_settle_a_guard_that_intervals_cannot():
    text = """
    func f {{
    b0:
      %x: i64 = param {{0}}
      %s: state = state %x {{'top'}}
      %even: i64 = mul %x, i64 {factor}
      %odd: i64 = add %even, i64 1
      %c: i1 = ne %odd, i64 0
      guard %c [%s]
      return %odd
    }}"""
    assert not named(after(prove_checks, text.format(factor=6), (5,)), "guard")
    assert named(after(prove_checks, text.format(factor=1), (5,), (-1,)), "guard")
