"""Not written yet."""

from backedge.ir.graph import Func


def remove_releases(fn: Func) -> int:
    return 0
