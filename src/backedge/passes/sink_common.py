"""Not written yet."""

from backedge.ir.graph import Func


def sink_common(fn: Func) -> int:
    return 0
