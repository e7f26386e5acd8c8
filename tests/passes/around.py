"""The IR on each side of one of the passes that take checks out of loops."""

import contextlib
import itertools
import linecache
import textwrap
from typing import NamedTuple

import numpy as np

from backedge.analysis.loops import loops
from backedge.ir.graph import Func, Note
from backedge.ir.text import parse_func
from backedge.passes.checks import CHECKS
from backedge.passes.pipeline import PASSES
from backedge.passes.predicate import hoist_range_checks
from tests.support import Interpreted, compile_trace, hooks, ops_in

_NUMBERS = itertools.count()


class Around(NamedTuple):
    before: Func
    after: Func
    notes: list[Note]


def function(text):
    """The function that some source defines."""
    text, name, namespace = textwrap.dedent(text), f"<loop {next(_NUMBERS)}>", {"np": np}
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), namespace)
    return list(namespace.values())[-1]


def around(run, f, *calls, skip=(), native=True):
    """Compiles `f` for the first call, and compares every call with CPython."""
    with contextlib.nullcontext() if native else hooks(program=Interpreted):
        trace = compile_trace(f, *calls, skip=",".join(skip))
    if run is not hoist_range_checks:
        name = next(row.name for row in PASSES if row.run is run)
        return Around(trace.before(name), trace.after(name), trace.notes)
    # It shares its name with `prove_checks`, and runs just before versioning.
    index = [stage[0] for stage in trace.stages].index("version")
    return Around(*(parse_func(trace.stages[index - back][2]) for back in (2, 1)), trace.notes)


def checks(fn):
    """What the integer checks in loops are for."""
    found = [value.origin.check for value in ops_in(fn, *(op.name for op in CHECKS), depth=1)]
    return sorted(
        check for check in found if check in ("bounds", "overflow", "zero-division", "rare")
    )


def loop_count(fn):
    return len(loops(fn).inner_first)
