"""Measure Backedge against CPython and Numba. No time is reported for a wrong answer."""

import argparse
import os
import sys

# Before NumPy loads and sizes its thread pool. The processes that this one starts inherit both.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["BACKEDGE_CACHE"] = "0"  # Numba, by default, has no disk cache either.

from backedge.passes.pipeline import NAMES
from benchmarks import calls, publish, scaling, startup, steady, targets
from benchmarks.programs import workload_names
from benchmarks.results import Session

MEASUREMENTS = {
    "steady": (steady.against_numba, "Speed once warm, against Numba"),
    "optimizer": (steady.against_no_passes, "Speed against BACKEDGE_SKIP=all"),
    "passes": (steady.worth_of_each_pass, "What each pass is worth, when it alone is left out"),
    "first": (startup.first_result, "Wait for the first result, and peak memory"),
    "import": (startup.import_time, "Time to import"),
    "calls": (calls.call_overhead, "Time of a call"),
    "scaling": (scaling.compile_time, "Compile time for a function ten times as long"),
}

EXAMPLES = """
examples:
  python -m benchmarks steady --quick
  python -m benchmarks steady optimizer -w jacobi,matmul
  python -m benchmarks passes -p peel,version -w sgd
  python -m benchmarks --write
"""


def parse_options() -> argparse.Namespace:
    listing = "".join(f"  {name:<11}{title}\n" for name, (_, title) in MEASUREMENTS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"measurements:\n{listing}{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("measurements", nargs="*", metavar="MEASUREMENT", help="by default, all of them")
    add("-w", "--workloads", metavar="A,B", help="only these; the start of a name is enough")
    add("-p", "--passes", metavar="A,B", help="for `passes`: leave out only these")
    add("-q", "--quick", action="store_true", help="take fewer samples")
    add("--write", action="store_true", help="update docs/benchmarks.md and its chart")
    options = parser.parse_intermixed_args()
    if options.write and (options.measurements or options.workloads or options.passes):
        parser.error("--write needs a whole run, so that the page describes one compiler")

    def choose(kind: str, wanted: list[str], names: list[str]) -> list[str]:
        for start in wanted:
            if not any(name.startswith(start) for name in names):
                parser.error(f"no {kind} {start!r}; choose from {', '.join(names)}")
        return [name for name in names if not wanted or name.startswith(tuple(wanted))]

    def split(text: str | None) -> list[str]:
        return text.split(",") if text else []

    options.measurements = choose("measurement", options.measurements, list(MEASUREMENTS))
    options.workloads = choose("workload", split(options.workloads), workload_names())
    options.passes = choose("pass", split(options.passes), list(NAMES))
    return options


def main() -> int:
    options = parse_options()
    session = Session(options.workloads, options.passes, options.quick)
    command = " ".join(["python -m benchmarks", *sys.argv[1:]])
    blocks = {"machine": publish.machine(command).markdown()}
    print(blocks["machine"], flush=True)

    for name in options.measurements:
        measure, title = MEASUREMENTS[name]
        print(f"\n{title}", flush=True)
        blocks[name] = measure(session).markdown()
        print(f"\n{blocks[name]}", flush=True)
    if session.figures:
        blocks["summary"] = targets.summary(session.figures).markdown()
        print(f"\nAgainst the targets\n\n{blocks['summary']}")

    if session.failures:
        print("\nThe figures leave out what failed:", *session.failures, sep="\n  ")
        return 1
    if options.write:
        from benchmarks import chart

        chart.draw(session.speedups, session.waits, publish.CHART)
        blocks["chart"] = f"![Each workload's speed and first result]({publish.CHART.name})"
        page = publish.fill(publish.PAGE.read_text(encoding="utf-8"), blocks)
        publish.PAGE.write_text(page, encoding="utf-8")
        print(f"\nWrote {publish.PAGE} and {publish.CHART.name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
