"""`python -m benchmarks.first_call SIDE WORKLOAD`: the fresh process that `startup` times."""

import sys
import time

from benchmarks.programs import load, workload_path


def peak_memory() -> int:
    """In bytes. Linux's `ru_maxrss` would start from the parent's peak, so prefer `VmHWM`."""
    if sys.platform == "linux":
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(side: str, name: str) -> None:
    module = load(workload_path(name), side)
    arguments = module.make()
    result = module.run(*arguments)
    finished = time.clock_gettime(time.CLOCK_MONOTONIC)
    memory = peak_memory()

    # Imported only now: a user would not wait for them.
    import json

    from benchmarks.answers import answer_of

    print(json.dumps([finished, memory, answer_of(result, arguments)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
