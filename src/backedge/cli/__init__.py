"""The `backedge` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from backedge.cli import explain, opt
from backedge.cli.failure import Failure


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="backedge", description="See what Backedge, a JIT compiler for CPython, does."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    explain.add_command(commands)
    opt.add_command(commands)
    words = list(sys.argv[1:] if argv is None else argv)
    options = parser.parse_args(explain.arrange(words) if words[:1] == ["explain"] else words)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except Failure as failure:
        print(f"backedge {options.command}: {failure}", file=sys.stderr)
        return failure.status
    except BrokenPipeError:  # As under `| head`. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
