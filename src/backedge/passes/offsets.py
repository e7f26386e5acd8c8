"""Not written yet."""

from backedge.ir.graph import Func


def reorganise_offsets(fn: Func) -> int:
    return 0
