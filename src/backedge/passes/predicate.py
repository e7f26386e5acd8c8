"""Not written yet."""

from backedge.ir.graph import Func


def hoist_range_checks(fn: Func) -> int:
    return 0
