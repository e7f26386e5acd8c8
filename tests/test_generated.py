"""Generated loop programs behave as in CPython. `make fuzz` runs many more of them."""

import random
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings

from backedge.ir import ops
from backedge.passes.pipeline import NAMES, PASSES, Pass
from tests.fuzz.compare import Mismatch, compare
from tests.fuzz.generate import generate, programs
from tests.fuzz.shrink import shrink
from tests.fuzz.worker import INVALID, Worker
from tests.support import hooks

SUM = """
import ctypes
def f(n, unused):
    s = 0
    t = 1
    for i in range(n):
        t ^= i
        s -= i
    return s
CALLS = [lambda: (3, 0), lambda: (4, 0)]
LONG_CALLS = []
OPTIONS = {"seed": 1}
"""


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def agreed(worker, source):
    verdict = worker.judge(source)
    assert verdict.kind is None, f"{verdict.kind}: {verdict.details}\n{source}"
    return verdict.counts


@settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(source=programs())
def test_generated_programs_agree(worker, source):
    assert agreed(worker, source)["runs"]


def test_the_programs_exercise_every_pass(worker):
    counts = Counter()
    for seed in range(400):
        counts += agreed(worker, generate(random.Random(seed)))
        if seed >= 60 and all(counts[name] for name in NAMES):
            break
    assert [name for name in NAMES if not counts[name]] == []
    assert counts["forced failures"] > 300


def swap_subtraction(fn):
    subtractions = [value for value in fn.values() if value.op is ops.SUB_OVF]
    for value in subtractions:
        value.set_args(value.args[::-1])
    return len(subtractions)


def test_a_wrong_pass_is_named_and_its_program_shrunk():
    def fails(source):
        try:
            compare(source)
        except Exception as error:
            return str(error).startswith("after wrong:")
        return False

    with hooks(rows=(*PASSES[:3], Pass("wrong", swap_subtraction))):
        with pytest.raises(Mismatch, match="after wrong: call 0"):
            compare(SUM)
        small = shrink(SUM, fails)
    assert "s -= " in small and "^" not in small and "unused" not in small


@pytest.mark.parametrize(
    ("statement", "kind"), [("ctypes.string_at(0)", "crash"), ("while True: pass", "hang")]
)
def test_a_crash_or_hang_is_a_verdict(worker, statement, kind):
    on_third_call = (
        f"    calls.append(n)\n    if len(calls) == 3:\n        {statement}\n    return s"
    )
    source = "calls = []" + SUM.replace("    return s", on_third_call)
    assert worker.judge(source, seconds=3).kind == kind
    assert worker.judge("1 / 0").kind == INVALID
    assert worker.judge(SUM).kind is None
