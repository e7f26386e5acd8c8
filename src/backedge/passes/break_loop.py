"""Make a counted loop of one that breaks when its counter equals a bound.

    before                          after
    if i <= h:                      if i <= h:
        while True:                     while i < h:
            s += a[i]                       s += a[i]
            if i == h: break                i += 1
            i += 1                      s += a[h]
                                        i = h

A counter that moves by one, and starts on the near side of its bound, differs from the bound
exactly while it is short of it. That start must be proved: from beyond, the loop never ends.

The idea is ART's, which tests `i <= h` and runs the last trip in the loop. That ends with a step
that Python never takes, so `h + 1` must fit and nothing else may be seen after the loop; here every
state sees every variable. We peel the last, partial trip instead, as `partial_peel` does.
"""

from __future__ import annotations

from functools import partial

from backedge.analysis.facts import Facts
from backedge.analysis.induction import Counter, Induction
from backedge.analysis.loops import Loop, Loops, loops
from backedge.analysis.prover import Prover
from backedge.ir import ops
from backedge.ir.graph import Func
from backedge.passes.cloner import Edit, reshape_loops
from backedge.passes.partial_peel import has_idle_top, plan_test_at_top, staying_op


def rewrite_break_loops(fn: Func) -> int:
    return reshape_loops(fn, partial(_plan, {}))


def _plan(provers: dict[Loops, Prover], loop: Loop) -> Edit | None:
    ends = [block.terminator for block, _ in loop.exits()]
    if not any(end.args[0].op in (ops.EQ, ops.NE) for end in ends):
        return None
    found = Induction(loop).counter
    if found is None or staying_op(found) is not ops.NE:
        return None
    if found.finite and has_idle_top(loop, found):
        return None
    if not found.finite and not _starts_short(provers, loop, found):
        return None
    return plan_test_at_top(loop, found, ops.LT)


def _starts_short(provers: dict[Loops, Prover], loop: Loop, found: Counter) -> bool:
    fn = loop.header.fn
    forest = loops(fn)  # A new one means that loops have been edited.
    if forest not in provers:
        provers[forest] = Prover(Facts(fn))
    facts = provers[forest].facts
    span = found.span.substitute({atom: facts.form(atom) for atom in found.span.atoms()})
    return provers[forest].proves(span, facts.end_of(loop.preheader))
