"""Not written yet."""

from backedge.ir.graph import Func


def simplify(fn: Func) -> int:
    return 0
