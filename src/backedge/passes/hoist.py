"""Not written yet."""

from backedge.ir.graph import Func


def hoist(fn: Func) -> int:
    return 0
