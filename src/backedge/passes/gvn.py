"""Not written yet."""

from backedge.ir.graph import Func


def gvn(fn: Func) -> int:
    return 0
