"""Not written yet."""

from backedge.ir.graph import Func


def optimize_loads(fn: Func) -> int:
    return 0
