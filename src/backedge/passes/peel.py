"""Not written yet."""

from backedge.ir.graph import Func


def peel_for_types(fn: Func) -> int:
    return 0


def peel_invariant_exits(fn: Func) -> int:
    return 0
