"""`backedge opt`: run passes over IR text."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backedge.cli.failure import Failure

if TYPE_CHECKING:
    from backedge.passes.pipeline import Pass


def add_command(commands: Any) -> None:
    summary = "run optimizer passes over IR text, and print the result"
    parser = commands.add_parser("opt", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("file", metavar="FILE", help="IR text, or - for standard input")
    parser.add_argument(
        "--passes", metavar="A,B", help="the passes to run, in order (default: the whole pipeline)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from backedge.ir.text import ParseError, format_func, parse
    from backedge.ir.verify import InvalidIR, verify
    from backedge.passes.pipeline import PASSES, optimize

    rows = PASSES if options.passes is None else _rows(options.passes)
    name = "<stdin>" if options.file == "-" else options.file
    try:
        data = sys.stdin.buffer.read() if options.file == "-" else Path(name).read_bytes()
        funcs = parse(data.decode("utf-8-sig"))
        for fn in funcs:
            verify(fn)
    except OSError as error:
        raise Failure(f"cannot read {name}: {error.strerror}", 2) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Failure(f"{name}: line {line}: this is not UTF-8 text") from None
    except (ParseError, InvalidIR) as error:
        raise Failure(f"{name}: {error}") from None
    for fn in funcs:
        fn.text_lines.clear()  # From here on, a fault is not the text's.
        try:
            optimize(fn, rows=rows)
            verify(fn)
        except Exception as error:  # Valid IR may still name what does not exist.
            raise Failure(f"{name}: the passes failed on {fn.name}: {error!r}") from None
    sys.stdout.write("\n".join(map(format_func, funcs)))
    return 0


def _rows(names: str) -> list[Pass]:
    """For each name, every distinct function that the table has under it."""
    from backedge.passes.pipeline import INLINE, PASSES, Pass

    valid = dict.fromkeys(row.name for row in PASSES)
    rows = []
    for name in filter(None, map(str.strip, names.split(","))):
        if name not in valid:
            problem = f"unknown pass {name!r}"
            if name == INLINE:
                problem = f"{name!r} works on Python source, not on IR"
            raise Failure(f"{problem}; choose from {', '.join(sorted(valid))}", 2)
        functions = dict.fromkeys(row.run for row in PASSES if row.name == name)
        rows += [Pass(name, function) for function in functions]
    return rows
