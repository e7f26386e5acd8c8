"""Not written yet."""

from backedge.ir.graph import Func


def close_forms(fn: Func) -> int:
    return 0
