"""Not written yet."""

from backedge.ir.graph import Func


def form_selects(fn: Func) -> int:
    return 0
