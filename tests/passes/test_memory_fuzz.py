"""Random loops of loads and stores over views of one buffer, before and after the memory passes."""

import random
from collections import Counter

import numpy as np
import pytest

from backedge.ir.interpreter import Departure, Interpreter
from backedge.ir.text import parse_func
from backedge.ir.verify import verify
from backedge.passes.dce import dce
from backedge.passes.loads import optimize_loads
from backedge.passes.offsets import reorganise_offsets
from backedge.passes.sink_common import sink_common
from backedge.passes.sink_uncommon import sink_uncommon

PASSES = (optimize_loads, sink_common, reorganise_offsets, sink_uncommon, dce)


class Program:
    """A counted loop over `a` and `b`, with a dead local. It can branch, break and fail a guard."""

    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.count = 0
        self.places = [
            (rng.choice("aab"), rng.choice(["%i", "%i", "%d", "%i.d"]), rng.randint(-1, 1))
            for _ in range(rng.randint(1, 4))
        ]
        known = ["%i", "%d", "%s"]
        for _ in range(rng.randint(2, 7)):
            rng.choice([self.simple] * 7 + [self.diamond, self.diamond, self.leave])(known)
        self.last, self.dead = known[-1], rng.choice(known)

    def value(self, text, ty="i64"):
        self.count += 1
        self.lines.append(f"%v{self.count}: {ty} = {text}")
        return f"%v{self.count}"

    def address(self, rng):
        array, index, shift = rng.choice(self.places)
        index = self.value(f"add {index}, i64 {shift}") if shift else index
        return self.value(f"offset %{array}, {index}, i64 8", "ptr")

    def simple(self, known, rng=None):
        rng = rng or self.rng
        if rng.random() < 0.7:
            known.append(self.value(f"load {self.address(rng)}"))
        op, other = rng.choice(["add", "mul", "xor"]), self.rng.choice(known)
        known.append(self.value(f"{op} {known[-1]}, {other}"))
        if rng.random() < 0.6:
            self.lines.append(f"store {self.address(rng)}, {rng.choice(known[-2:])}")

    def test(self, known, mask):
        low = self.value(f"and {self.rng.choice(known)}, i64 {mask}")
        return self.value(f"ne {low}, i64 0", "i1")

    def diamond(self, known):
        test, n = self.test(known, 1), self.count
        self.lines.append(f"branch {test} -> yes{n}, no{n}")
        seed, results = self.rng.random(), []
        for arm in ("yes", "no"):
            self.lines.append(f"{arm}{n}:")
            inner = list(known)
            if self.rng.random() < 0.8:
                self.simple(inner, random.Random(seed) if seed < 0.6 else None)
            results.append(f"{arm}{n}: {inner[-1]}")
            self.lines.append(f"jump -> join{n}")
        self.lines.append(f"join{n}:")
        known.append(self.value("phi " + ", ".join(results)))

    def leave(self, known):
        test, n = self.test(known, 7), self.count
        if self.rng.random() < 0.5:
            state = self.value(f"state %i, %t, {known[-1]} {{'body'}}", "state")
            self.lines.append(f"guard {test} [{state}]")
        else:
            self.lines += [f"branch {test} -> on{n}, break{n}", f"break{n}:"]
            self.lines += [f"return {self.rng.choice([*known, '%t'])}", f"on{n}:"]

    def text(self):
        body = "\n".join(self.lines)
        return f"""
            func f {{
            entry:
              %a: ptr = param {{0}}
              %b: ptr = param {{1}}
              %n: i64 = param {{2}}
              %d: i64 = param {{3}}
              %start: state = state %n {{'start'}}
              poll i64 1 [%start]
              jump -> head
            head:
              %i: i64 = phi entry: i64 0, latch: %next
              %s: i64 = phi entry: i64 1, latch: {self.last}
              %t: i64 = phi entry: i64 77, latch: {self.dead}
              %more: i1 = lt %i, %n
              branch %more -> body, out
            body:
              %next: i64 = add.exact %i, i64 1
              %i.d: i64 = add.exact %i, %d
              {body}
              jump -> latch
            latch:
              jump -> head
            out:
              %r: i64 = sub %s, %t
              return %r
            }}"""


def outcome(fn, gap, n, d):
    buffer = np.arange(48, dtype=np.int64) * 37 % 101
    start = buffer.ctypes.data + 64
    result = Interpreter().run(fn, [start, start + gap, n, d])
    return (result.frames if isinstance(result, Departure) else result), buffer.tolist()


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_results_states_and_memory_are_unchanged(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 100):
        text = Program(random.Random(seed)).text()
        before, after = parse_func(text), parse_func(text)
        for run in PASSES:
            seen[run] += run(after)
            verify(after)
        for gap in (0, 4, 8, -16, 160):
            for n, d in ((0, 0), (1, 1), (5, 0), (5, 3), (6, -1), (4, 9)):
                found = outcome(after, gap, n, d)
                if found[0] == [("start", [n])]:  # A bet failed, before any store.
                    seen["lost bets"] += 1
                    assert found[1] == outcome(before, gap, 0, d)[1], seed
                else:
                    assert found == outcome(before, gap, n, d), (seed, gap, n, d)
    assert all(seen[key] for key in (*PASSES, "lost bets"))
