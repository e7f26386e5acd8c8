"""Not written yet."""

from backedge.ir.graph import Func


def sink_uncommon(fn: Func) -> int:
    return 0
