import pytest

from backedge.analysis.aliasing import Addresses, may_overlap
from backedge.ir.text import parse_func
from tests.passes.text_ir import named


def overlap(first, second):
    fn = parse_func(f"""
        func f {{
        b0:
          %a: ptr = param {{0}}
          %b: ptr = param {{1}}
          %i: i64 = param {{2}}
          %stride: i64 = param {{3}}
          %up: i64 = add %i, i64 1
          %back: i64 = sub.exact %up, i64 1
          %twice: i64 = shl %i, i64 1
          %a.i: ptr = offset %a, %i, i64 8
          %a.up: ptr = offset %a, %up, i64 8
          %a.back: ptr = offset %a, %back, i64 8
          %a.half: ptr = offset %a, %twice, i64 4
          %a.inside: ptr = offset %a.i, i64 1, i64 4
          %a.round: ptr = offset %a.i, i64 {2**61}, i64 8
          %row.i: ptr = offset %a, %i, %stride
          %row.up: ptr = offset %a, %up, %stride
          %b.i: ptr = offset %b, %i, i64 8
          %x: {first}
          %y: {second}
          return %i
        }}""")
    x, y = map(Addresses().access, named(fn, "load"))
    assert may_overlap(x, y) == may_overlap(y, x)
    return "same" if x.key == y.key else "maybe" if may_overlap(x, y) else "apart"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("f64 = load %a.i", "f64 = load %a.back", "same"),
        ("f64 = load %a.i", "f64 = load %a.half", "same"),
        ("f64 = load %a.i", "f64 = load %a.up", "apart"),
        ("f64 = load %a.i", "i64 = load %a.i", "maybe"),
        ("f64 = load %a.i", "f32 = load %a.inside", "maybe"),
        ("f32 = load %a.i", "f32 = load %a.inside", "apart"),
        ("f64 = load %a.i", "f64 = load %a.round", "maybe"),
        ("f64 = load %row.i", "f64 = load %row.up", "maybe"),
        ("f64 = load %a.i", "i8 = load %b.i", "maybe"),
        ("f64 = load %a.i {(1, (2,))}", "f64 = load %b.i {(2, ())}", "apart"),
        ("f64 = load %a.i {(1, (3,))}", "f64 = load %b.i {(2, (3,))}", "maybe"),
        ("f64 = load %a.i {(1, (2,))}", "f64 = load %b.i", "maybe"),
    ],
)
def test_overlap(first, second, expected):
    assert overlap(first, second) == expected
