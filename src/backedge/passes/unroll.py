"""Not written yet."""

from backedge.ir.graph import Func


def unroll_fully(fn: Func) -> int:
    return 0


def unroll_by_two(fn: Func) -> int:
    return 0
