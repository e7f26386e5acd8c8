"""Not written yet."""

from backedge.ir.graph import Func


def prove_checks(fn: Func) -> int:
    return 0
