"""The text form: what is printed parses back, and what is malformed is refused by line."""

import re
import textwrap

import pytest

from backedge.ir import text
from backedge.ir.interpreter import Interpreter
from backedge.ir.text import ParseError, format_func, parse, parse_func
from backedge.ir.verify import verify
from benchmarks.programs import CPYTHON, load, workload_path
from tests.support import hooks, jit


def renumbered(printed):
    """Parsing gives new ids, so number values, blocks and objects as they first appear."""
    numbers = {}
    printed = re.sub(r"(~\d+)+>", ">", re.sub(r"_\d+~", "~", printed))
    printed = re.sub(
        r"%\d+|\bb\d+", lambda m: numbers.setdefault(m[0], f"#{len(numbers)}"), printed
    )
    return [
        sorted(re.split("[ ,]+", line)) if " phi " in line else line for line in printed.split("\n")
    ]


def outline(fn):
    """What the text says of each placed value, whatever the ids."""
    return sorted(
        repr((v.op, v.ty, len(v.args), len(v.inputs()), v.origin.line, v.attr)) for v in fn.values()
    )


@pytest.mark.parametrize("name", ["black_scholes", "heap_sort", "mandelbrot", "sgd_float32"])
def test_compiled_workloads_survive_the_round_trip(name):
    checked = []

    def observe(stage, fn, changes):
        if changes or stage == "build":
            parsed = parse_func(format_func(fn))
            verify(parsed)
            assert outline(parsed) == outline(fn), stage
            again = parse_func(format_func(parsed))
            assert renumbered(format_func(again)) == renumbered(format_func(parsed)), stage
            checked.append(stage)

    workload = load(workload_path(name), CPYTHON)
    with hooks(observe=observe):
        jit(workload.run)(*workload.make())
    assert len(checked) > 10


def test_the_documented_example_parses_and_runs():
    example = textwrap.dedent(re.search(r"    func count.*?    \}\n", text.__doc__, re.S)[0])
    fn = parse_func(example)
    verify(fn)
    assert Interpreter([fn]).run(fn, [5]) == 5


@pytest.mark.parametrize(
    "constant",
    [
        *("f64 -0.0", "f64 inf", "f64 nan", "f64 5e-324", "f32 0.10000000149011612", "i8 -128"),
        *(f"i128 {2**100}", "i1 1", "ptr undef", "obj <None>", "obj <null>", "obj <-1.5>"),
    ],
)
def test_constants_keep_their_bits(constant):
    printed = f"func f {{\nb0:\n  return {constant}\n}}\n"
    assert format_func(parse_func(printed)) == printed


def test_a_check_keeps_its_line_its_name_and_that_it_was_hoisted():
    fn = parse_func("# A comment.\nfunc f {\nb0:\n%s: state = state\nexit [%s] @12 !!bounds\n}")
    origin = parse_func(format_func(fn)).entry.terminator.origin
    assert (origin.line, origin.check, origin.hoisted) == (12, "bounds", True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("what is this?{", "cannot read"),
        ("%y: i64 = frob %x", "unknown op 'frob'"),
        ("%y: i63 = add %x, %x", "unknown type 'i63'"),
        ("%y: i64 = add %x, %z", "unknown value 'z'"),
        ("%x: i64 = add %x, %x", "%x is defined twice"),
        ("%y: i64 = add %x, i64 one", "'one' is not a constant of type i64"),
        ("%y: i64 = add %x, i8 200", "200 does not fit i8"),
        ("keep obj None", "expected 'obj <NAME>'"),
        ("%y: i64 = param {open()}", "is not a Python literal"),
        ("%y: i64 = param {}", "is not a Python literal"),
        ("%y: i64 = param {" + "-" * 9999 + "1}", "is not a Python literal"),
        ("%y: i64 = const {1}", "a constant is written where it is used"),
        ("%y: i64 = add %x, %x -> b0", "add has no successors"),
        ("%y: i64 = recipe load ptr 0", "load cannot be a recipe"),
        ("%s: state = state [%s]", "must come after those that it uses"),
        ("%y: i64 = phi b0: %x", "one operand for each predecessor"),
        ("b1:", "the block before this one has no terminator"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_line_is_named(line, message):
    with pytest.raises(ParseError, match=f"^line 4: .*{re.escape(message)}"):
        parse(f"func f {{\nb0:\n%x: i64 = param {{0}}\n{line}\nreturn %x\n}}")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "line 1: expected 'func NAME {'"),
        ("b0:", "line 1: expected 'func NAME {'"),
        ("func f {\n}", "line 2: the last block has no terminator"),
        ("func f {\nreturn i64 0\n}", "line 2: expected a block label"),
        ("func f {\nb0:\nreturn i64 0", "line 3: expected '}'"),
        ("func f {\nb0:\njump -> b1\n}", "line 3: unknown block 'b1'"),
        ("func f {\nb0:\nreturn i64 0\nb0:", "line 4: block b0 is defined twice"),
    ],
)
def test_a_malformed_function_is_named(source, message):
    with pytest.raises(ParseError, match=re.escape(message)):
        parse(source)


def test_states_cannot_nest_without_limit():
    chain = "".join(f"%s{n + 1}: state = state [%s{n}]\n" for n in range(2000))
    with pytest.raises(ParseError, match="nested too deeply"):
        parse(f"func f {{\nb0:\n%s0: state = state\n{chain}exit [%s2000]\n}}")
