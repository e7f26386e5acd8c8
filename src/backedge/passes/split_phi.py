"""Not written yet."""

from backedge.ir.graph import Func


def split_phi(fn: Func) -> int:
    return 0
