"""Give the returns of a function one epilogue (the last step of ART's code sinking).

    before                  after
    b1: return %i           b1: jump b3
    b2: return %none        b2: jump b3
                            b3: %r = phi b1: %i, b2: %none
                                return %r

Only returns of one machine type are merged. Whatever tells `1` from `1.0`, and whatever lets go of
the locals, stands before the return and so stays on its own path. A raise is an `exit`, not a
return.
"""

from __future__ import annotations

from backedge.ir import ops
from backedge.ir.graph import Block, Func


def merge_returns(fn: Func) -> int:
    groups: dict[object, list[Block]] = {}
    for block in fn.blocks:
        end = block.terminator
        if end.op is ops.RETURN:
            groups.setdefault((end.args[0].ty, end.attr), []).append(block)
    return sum(_merge(fn, blocks) for blocks in groups.values() if len(blocks) > 1)


def _merge(fn: Func, blocks: list[Block]) -> int:
    last = blocks[-1].terminator
    results = [block.terminator.args[0] for block in blocks]
    epilogue = fn.new_block()
    result = results[0]
    if any(other is not result for other in results):
        result = epilogue.add_phi(result.ty, results, last.origin)
    epilogue.terminate(fn.new(ops.RETURN, [result], attr=last.attr, origin=last.origin))
    for block in blocks:
        block.terminate(fn.new(ops.JUMP, origin=block.terminator.origin), epilogue)
    return len(blocks)
