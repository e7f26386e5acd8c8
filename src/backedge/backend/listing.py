"""Trace LLVM's output back to the IR, for reports.

The functions are lowered a second time, with a debug location on each instruction whose "line" is
the number of the value that it was written for. LLVM carries locations through its passes, and
makes the same code with them as without. So an ordinary compile pays nothing for this.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backedge.backend import llvm
from backedge.backend.function import FunctionWriter
from backedge.backend.llvm_text import Module, Writer
from backedge.backend.program import level_for, lower
from backedge.ir.graph import Block, Func, Value

_FILE = '!DIFile(filename: "ir", directory: "")'
_UNIT = f"distinct !DICompileUnit(language: DW_LANG_C, file: {_FILE}, emissionKind: LineTablesOnly)"
_DEBUG_LABEL = re.compile(r"\.?L(tmp|func_begin|func_end)\d+:")


class VectorOp(NamedTuple):
    """A load, store or operation on several elements at once."""

    value: Value
    lanes: int
    loop: int | None  # Numbers the loop of LLVM's vectoriser that it is in, if it is in one.


class Listing(NamedTuple):
    assembly: list[tuple[str, Value | None]]
    vector_ops: list[VectorOp]


def listing(funcs: Sequence[Func]) -> Listing:
    values: list[Value | None] = [None]

    class Numbering(FunctionWriter, _Locating):
        def _lower(self, value: Value) -> None:
            self._locate(value)
            super()._lower(value)

        def _terminate(self, block: Block) -> None:
            self._locate(block.terminator)
            super()._terminate(block)
            self.number = 0

        def _locate(self, value: Value) -> None:
            self.number = len(values)
            values.append(value)

    resumes = [functools.partial(id) for _ in funcs]  # Only their symbols appear.
    module = lower(funcs, resumes, [], writers=(Numbering, _Locating))
    version = module.node('!{i32 2, !"Debug Info Version", i32 3}')
    named = f"\n!llvm.dbg.cu = !{{{_unit(module)}}}\n!llvm.module.flags = !{{{version}}}"
    optimized, assembly = llvm.listings(module.text() + named, level_for(funcs))
    return Listing([*_instructions(assembly, values)], [*_vector_ops(optimized, values)])


def _unit(module: Module) -> str:
    return module.named_node("debug unit", _UNIT)


class _Locating(Writer):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.number = 0
        self.scope = module.node(
            f'distinct !DISubprogram(name: "f", file: {_FILE}, unit: {_unit(module)},'
            " type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition)"
        )

    def _located(self, instruction: str) -> str:
        return f"{instruction}, !dbg !DILocation(line: {self.number}, scope: {self.scope})"

    def do(self, instruction: str) -> None:
        super().do(self._located(instruction))

    def let(self, instruction: str) -> str:
        return super().let(self._located(instruction))

    def define(self, head: str, allocas: str = "") -> None:
        super().define(f"{head} !dbg {self.scope}", allocas)


def _instructions(assembly: str, values: list[Value | None]) -> Iterator[tuple[str, Value | None]]:
    """The instructions and their labels, without directives or data."""
    value = None
    labels: list[tuple[str, None]] = []
    for first, *rest in filter(None, map(str.split, assembly.splitlines())):
        if first == ".loc":
            value = values[int(rest[1])]
        elif first.endswith(":"):
            labels += [] if _DEBUG_LABEL.match(first) else [(first, None)]
        elif not first.startswith("."):
            yield from labels
            labels.clear()
            yield f"  {first:<11} {' '.join(rest)}".rstrip(), value
        elif not first.startswith((".cfi", ".file", ".p2align")):
            labels.clear()


def _vector_ops(optimized: str, values: list[Value | None]) -> Iterator[VectorOp]:
    numbers = dict(re.findall(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)", optimized, re.M))
    loop = None
    for index, line in enumerate(optimized.splitlines()):
        if re.match(r"\S+:", line) and not line.startswith("pred."):
            loop = index if line.startswith("vector.body") else None
        found = re.search(r"<(?:vscale x )?(\d+) x .*!dbg !(\d+)", line)
        value = values[int(numbers.get(found[2], 0))] if found else None
        if found and value:
            yield VectorOp(value, int(found[1]), loop)
