"""Run a pass on hand-written IR, and check that the function still does the same."""

import copy

from backedge.analysis.loops import loops
from backedge.ir.interpreter import Departure, Interpreter
from backedge.ir.text import parse_func
from backedge.ir.verify import verify


def outcome(fn, args):
    result = Interpreter().run(fn, copy.deepcopy(args))
    return repr(result.frames if isinstance(result, Departure) else result)


def after(run_pass, text, *calls):
    """The function after the pass. Each call must return the same, or leave with the same state."""
    fn = parse_func(text)
    verify(fn)
    expected = [outcome(fn, args) for args in calls]
    run_pass(fn)
    verify(fn)
    assert [outcome(fn, args) for args in calls] == expected
    return fn


def named(fn, name):
    return [value for value in fn.values() if value.op.name == name]


def depths(fn, name):
    """How many loops are around each op of this name."""
    return sorted(loops(fn).depth(value.block) for value in named(fn, name))
