"""Not written yet."""

from backedge.ir.graph import Func


def strip_mine(fn: Func) -> int:
    return 0
