"""Carry the values of a frame state out of machine code.

LLVM's time goes by the instruction, and a function has many exits with many values each. So an exit
is a single call, of a routine that is not optimized, with room for the most values of each type
that any exit has. That routine lays them out for `support._leave`.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from backedge.backend import support
from backedge.backend.llvm_text import Module, Writer, type_name
from backedge.ir.graph import Value
from backedge.ir.types import F32, I1, I128, OBJ, PTR, Ty

_HEAD = struct.Struct("qq")  # The exit's number, and the fuel that is left.


def size_of(ty: Ty) -> int:
    return 16 if ty is I128 else 8


class Spills:
    def __init__(self, name: str, exits: Iterable[Sequence[Value]]) -> None:
        self._symbol = f'@"{name}.leave"'
        self._room: dict[Ty, int] = {}
        for values in exits:
            for ty, group in _by_type(values).items():
                self._room[ty] = max(self._room.get(ty, 0), len(group))
        self._room[OBJ] = self._room.pop(OBJ, 0)  # Objects go last.

    def _slots(self, values: Sequence[Value]) -> Iterator[tuple[Ty, Value | None]]:
        groups = _by_type(values)
        for ty, room in self._room.items():
            group = groups.get(ty, [])
            yield from ((ty, value) for value in (*group, *[None] * (room - len(group))))

    def call(
        self, w: Any, head: Sequence[str], values: list[Value], dropped: list[Value], raising: bool
    ) -> str:
        counts = sum(value.ty is OBJ for value in values), len(dropped)
        args = [f"i64 {item}" for item in (*head, *counts)] + [f"i1 {int(raising)}"]
        for ty, value in self._slots(values + dropped):
            args.append(f"{type_name(ty)} {w.operand(value) if value else 'poison'}")
        packet: str = w.invoke("ptr", self._symbol, *args)
        return packet

    def define(self, module: Module) -> None:
        w = Writer(module)
        slots = [(ty, f"{type_name(ty)} %a{n}") for n, (ty, _) in enumerate(self._slots([]))]
        w.store("i64 %number", "%buffer")
        w.store("i64 %fuel", "%buffer", 8)
        offset = _HEAD.size
        for ty, argument in slots:
            w.do(f"store {argument}, ptr {w.at('%buffer', offset)}, align 8")
            offset += size_of(ty)
        words = offset // 8 - self._room[OBJ]
        counts = "i64 %objects", "i64 %owned", "i1 %raising"
        w.do("ret ptr " + support.call(w, "ptr", "leave", "ptr %buffer", f"i64 {words}", *counts))
        params = ", ".join(["i64 %number", "i64 %fuel", *counts, *[arg for _, arg in slots]])
        w.define(
            f"hidden ptr {self._symbol}({params}) nounwind cold nomerge noinline optnone",
            f"  %buffer = alloca [{offset // 8} x i64]\n",
        )

    @staticmethod
    def read_head(raw: bytes) -> tuple[int, int]:
        number, fuel = _HEAD.unpack_from(raw)
        return number, fuel

    def read(self, values: list[Value], raw: bytes, objects: list[Any]) -> dict[Value, Any]:
        known = dict(zip([value for value in values if value.ty is OBJ], objects, strict=True))
        offset = _HEAD.size
        for ty, value in self._slots(values):
            if value is not None and ty is not OBJ:
                known[value] = _from_bytes(ty, raw, offset)
            offset += size_of(ty)
        return known


def _by_type(values: Sequence[Value]) -> dict[Ty, list[Value]]:
    groups: dict[Ty, list[Value]] = {}
    for value in values:
        groups.setdefault(value.ty, []).append(value)
    return groups


def _from_bytes(ty: Ty, raw: bytes, offset: int) -> Any:
    if ty.is_float:
        return struct.unpack_from("f" if ty is F32 else "d", raw, offset)[0]
    if ty is I1:
        return raw[offset] & 1
    return int.from_bytes(raw[offset : offset + ty.bits // 8], sys.byteorder, signed=ty is not PTR)
