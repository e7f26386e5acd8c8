"""Not written yet."""

from backedge.ir.graph import Func


def version_loops(fn: Func) -> int:
    return 0
