"""The cost of calling a compiled function from CPython."""

from pathlib import Path
from statistics import median
from timeit import Timer

from benchmarks.answers import answer_of, require_equal
from benchmarks.programs import BACKEDGE, CPYTHON, NUMBA, SIDES
from benchmarks.results import Session, Table, duration
from benchmarks.runner import Runner

PROGRAM = Path(__file__).parent / "workloads" / "add.py"
ARGUMENTS = {"int": (1000, 2000), "float": (1.5, 2.25)}
CALLS_A_TRIP = 10  # So that the timer's own loop hardly counts.
TRIPS = 2000


def call_overhead(session: Session) -> Table:
    def measure(kind: str) -> dict[str, float]:
        arguments = ARGUMENTS[kind]
        # At the default threshold, a function this small may be judged not worth compiling.
        runners = {side: Runner(PROGRAM, side, BACKEDGE_THRESHOLD="0") for side in SIDES}
        functions = {side: runner.module.run for side, runner in runners.items()}
        answers = {side: answer_of(f(*arguments), arguments) for side, f in functions.items()}
        require_equal(answers[BACKEDGE], answers[CPYTHON])

        timers = {
            side: Timer(
                "f(a, b);" * CALLS_A_TRIP, "f, a, b = call", globals={"call": (f, *arguments)}
            )
            for side, f in functions.items()
        }
        rounds = [
            {side: timer.timeit(TRIPS) for side, timer in timers.items()}
            for _ in range(11 if session.quick else 101)
        ]
        runners[BACKEDGE].require_compiled()
        return {side: median(r[side] for r in rounds) / (TRIPS * CALLS_A_TRIP) for side in SIDES}

    took = session.each(ARGUMENTS, measure)
    if took:
        session.figures["call"] = max(t[BACKEDGE] / t[NUMBA] for t in took.values())
        session.figures["call cpython"] = max(t[BACKEDGE] / t[CPYTHON] for t in took.values())
    rows = [[f"two `{kind}`s", *(duration(t[side]) for side in SIDES)] for kind, t in took.items()]
    return Table(["arguments", *SIDES], rows, range(1, 4))
