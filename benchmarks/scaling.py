"""How compile time grows with the length of a function."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.programs import BACKEDGE, CPYTHON
from benchmarks.results import Session, Table, duration, times
from benchmarks.runner import Runner

SHORT, LONG = 10, 100  # Repetitions of a shape's piece.

# The arrays are so short that the first call is all compiling.
PROGRAM = """\
import numpy as np


def make():
    return np.linspace(0.0, 1.0, 16), np.ones(16), 16


def run(a, b, n):
    x = 0.5
    count = 0
{body}
    return x, count
"""

EVERY_ELEMENT = "    for i in range(1, n):\n"

# What comes once, and the piece to repeat. Each piece has its own constants and feeds the next,
# so that none can be merged with another or dropped.
SHAPES = {
    "one long loop body": (
        EVERY_ELEMENT,
        "        x = x * 0.5 + a[i] * {k}.25\n"
        "        b[i] = b[i - 1] * 0.25 + x\n"
        "        count += (i * {k} + count) % 7\n",
    ),
    "many loops": (
        "",
        EVERY_ELEMENT + "        b[i] = b[i] * 0.5 + a[i - 1] * {k}.25\n        count += i & {k}\n",
    ),
    "many branches": (
        EVERY_ELEMENT,
        "        if a[i] * {k}.25 > x:\n"
        "            x += b[i - 1]\n"
        "        else:\n"
        "            count += i + {k}\n",
    ),
}


def source(shape: str, pieces: int, first: int = 1) -> str:
    once, piece = SHAPES[shape]
    return PROGRAM.format(
        body=once + "".join(piece.format(k=k) for k in range(first, first + pieces))
    )


def _compile_time(folder: Path, shape: str, pieces: int, first: int) -> float:
    # A new file with new constants each time, so that nothing is remembered from the last.
    path = folder / f"{shape.replace(' ', '_')}_{pieces}_{first}.py"
    path.write_text(source(shape, pieces, first))
    plain = Runner(path, CPYTHON)
    plain.call()
    ours = Runner(path, BACKEDGE, plain.answer, BACKEDGE_THRESHOLD="0")
    seconds = ours.call()
    ours.require_compiled()
    return seconds


def compile_time(session: Session) -> Table:
    def measure(shape: str) -> tuple[float, float]:
        with tempfile.TemporaryDirectory(prefix="backedge-bench-") as name:
            folder = Path(name)
            _compile_time(folder, shape, 2, 1)  # Loading the compiler would flatter the ratio.
            rounds = [
                [_compile_time(folder, shape, pieces, 1 + n) for pieces in (SHORT, LONG)]
                for n in range(1 if session.quick else 3)
            ]
        return median(short for short, _ in rounds), median(long for _, long in rounds)

    took = session.each(SHAPES, measure)
    if took:
        session.figures["scaling"] = max(long / short for short, long in took.values())
    rows = [
        [shape, duration(short), duration(long), times(long / short)]
        for shape, (short, long) in took.items()
    ]
    return Table(["shape", f"{SHORT} pieces", f"{LONG} pieces", "growth"], rows, range(1, 4))
