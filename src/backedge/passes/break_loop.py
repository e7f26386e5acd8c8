"""Not written yet."""

from backedge.ir.graph import Func


def rewrite_break_loops(fn: Func) -> int:
    return 0
