"""Remove values that nothing needs, cycles of phis included.

A check stays even when its result is unused: it stands for an exception that Python would raise,
and later code may rely on its having passed. An unused allocation goes.
"""

from backedge.ir import ops
from backedge.ir.edit import remove_all, remove_unreachable
from backedge.ir.graph import Func, Value


def is_needed(value: Value) -> bool:
    """Whether a value must stay although nothing uses it."""
    flags = value.op.flags
    return bool(flags & (ops.EFFECT | ops.EXITS)) and not flags & ops.ALLOCATES


def dce(fn: Func) -> int:
    remove_unreachable(fn)
    live = bytearray(fn.value_count)
    work = [value for value in fn.values() if is_needed(value)]
    for value in work:
        live[value.id] = True
    for value in work:
        for arg in value.args if value.state is None else (*value.args, value.state):
            if not live[arg.id]:
                live[arg.id] = True
                work.append(arg)
    removed = remove_all(fn, lambda value: not live[value.id])
    for value in work:  # States and recipes that were made but never used.
        for user in [user for user in value.users if not live[user.id]]:
            user.unlink()
    return removed
