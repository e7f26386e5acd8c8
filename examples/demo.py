"""One decorator on an ordinary loop: the same answer as CPython, sooner.

Run it with `make demo`.
"""

import time

import numpy as np

import backedge


@backedge.jit
def diffuse(plate, steps):
    """Let heat spread over a plate whose edges keep their temperature."""
    rows, columns = plate.shape
    after = plate.copy()
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                around = plate[i - 1, j] + plate[i + 1, j] + plate[i, j - 1] + plate[i, j + 1]
                after[i, j] = 0.2 * (plate[i, j] + around)
        plate, after = after, plate
    return plate


def timed(function):
    plate = np.zeros((200, 200))
    plate[0, :] = 100.0
    start = time.perf_counter()
    result = function(plate, 80)
    return result, time.perf_counter() - start


def main():
    expected, plain = timed(diffuse.py_func)
    first_result, first = timed(diffuse)
    later_results, times = zip(*(timed(diffuse) for _ in range(5)), strict=True)
    later = sorted(times)[len(times) // 2]
    equal = all(r.tobytes() == expected.tobytes() for r in (first_result, *later_results))

    print(f"CPython               {plain * 1e3:8.1f} ms")
    print(f"Backedge, first call  {first * 1e3:8.1f} ms  {plain / first:6.1f}x, compiling included")
    print(f"Backedge, later calls {later * 1e3:8.1f} ms  {plain / later:6.1f}x")
    if diffuse.stats().fallback:
        print(f"It was not compiled: {diffuse.stats().fallback}")
    if not equal:
        raise SystemExit("The results differ.")
    print("The results are equal, bit for bit.")


if __name__ == "__main__":
    main()
