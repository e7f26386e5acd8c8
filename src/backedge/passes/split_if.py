"""Not written yet."""

from backedge.ir.graph import Func


def split_if(fn: Func) -> int:
    return 0
