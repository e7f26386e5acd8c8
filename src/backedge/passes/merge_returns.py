"""Not written yet."""

from backedge.ir.graph import Func


def merge_returns(fn: Func) -> int:
    return 0
