"""Not written yet."""

from backedge.ir.graph import Func


def partial_peel(fn: Func) -> int:
    return 0
