"""The classes of induction variables, and trip counts."""

import numpy as np
import pytest

from backedge.analysis.induction import Induction, counter
from backedge.analysis.loops import canonical_loops
from backedge.analysis.sequences import Narrow, kind, on_trip
from backedge.passes.ranges import prove_checks
from tests.passes.around import around, function

TRIPS = 7
RESHAPING = ("peel", "unroll", "partial-peel", "split-phi", "split-if")


def classes(start, body, name):
    """The classes of the loop's values that agree with what CPython has in `name` on each trip."""
    probe = function(f"""
        def probe(n, a):
            {start}
            seen = []
            for i in range(n):
                {"seen.append(int(k))" if name == "k" else "pass"}
                {body}
                {"seen.append(int(t))" if name == "t" else "pass"}
            return seen
        """)
    f = function(f"""
        def f(n, a):
            {start}
            for i in range(n):
                {body}
                a[0] = {name}
            return {name}
        """)
    seen = probe(TRIPS, np.arange(9) ** 3 % 7)
    fn = around(
        prove_checks, f, (TRIPS, np.arange(9) ** 3 % 7), skip=RESHAPING, native=False
    ).before
    (loop,) = canonical_loops(fn).inner_first
    induction = Induction(loop)
    found = set()
    for sequence in filter(None, map(induction.sequence, loop.values())):
        forms = [on_trip(sequence, n) for n in range(TRIPS)]
        numbers = [form and form.number for form in forms]
        if isinstance(sequence, Narrow):
            numbers = list(map(sequence.ty.wrap, numbers))
        if numbers == seen:
            found.add(kind(sequence))
    return found


TABLE = {
    "i1": ("t = 0", "t = 7 - 3 * i + (i << 2)", "t", "linear"),
    "i1-polynomial": ("k = 5; t = 0", "t = 1 - (k + k); k += i", "t", "polynomial"),
    "i1-geometric": ("k = 3; t = 0", "k <<= 2; t = 1 - k", "t", "geometric"),
    "i1-dividing": ("k = 900; t = 0", "t = k + 2; k //= 7", "t", "geometric"),
    "i1-wrap-around": ("k = -9; t = 0", "t = 2 * k + 1; k %= 7", "t", "wrap-around"),
    "i1-periodic": ("k = 2; t = 0", "k = 7 - k; t = 3 * k + 1", "t", "periodic"),
    "i1-miss-square": ("t = 0", "t = i * i", "t", None),
    "i1-miss-negated-quotient": ("k = 900; t = 0", "t = -k; k //= 7", "t", None),
    "i1-miss-scaled-quotient": ("k = 900; t = 0", "t = 2 * k; k //= 7", "t", None),
    "i2": ("k = 2", "k += 9; k -= 4", "k", "linear"),
    "i2-arms": ("k = 2", "k = k + 3 if a[1 + i] else 1 + k + 2", "k", "linear"),
    "i2-miss": ("k = 2", "k = k + 1 if a[1 + i] > 1 else k", "k", None),
    "i3": ("k = 5", "k += 4 * i + 3", "k", "polynomial"),
    "i3-miss": ("k = 5", "k += int(a[1 + i])", "k", None),
    "i4": ("k = 3", "k *= 5", "k", "geometric"),
    "i4-shift": ("k = 3", "k <<= 1", "k", "geometric"),
    "i4-divide": ("k = 900", "k //= 7", "k", "geometric"),
    "i4-right": ("k = 900", "k >>= 2", "k", "geometric"),
    "i4-right-negative": ("k = -900", "k >>= 2", "k", "geometric"),
    "i4-miss-divisor": ("k = 2", "k = 9 // k", "k", None),
    "i4-miss-count": ("k = 3", "k <<= i", "k", None),
    "i4-miss-negative": ("k = 300", "k //= -2", "k", None),
    "i5": ("k = 8", "k = 50 - i", "k", "wrap-around"),
    "i5-nested": ("k = 8; p = 9", "k = p; p = 50 - i", "k", "wrap-around"),
    "i5-remainder": ("k = -9", "k %= 7", "k", "wrap-around"),
    "i5-miss": ("k = 1", "k = (k + 1) % 3", "k", None),
    "i6-rotation": ("k, p, q = 1, 4, 9", "k, p, q = p, q, k", "k", "periodic"),
    "i6-mirror": ("k = 2", "k = 7 - k", "k", "periodic"),
    "i6-xor": ("k = 5", "k ^= 12", "k", "periodic"),
    "i6-xor-left": ("k = 5", "k = 12 ^ k", "k", "periodic"),
    "i6-bool": ("k = False", "k = k == 0", "k", "periodic"),
    "i6-bool-ne": ("k = False", "k = 1 != k", "k", "periodic"),
    "i6-miss": ("k = 2", "k = i - k", "k", None),
    "i7": ("k = np.int8(120)", "k += np.int8(3)", "k", "i8 linear"),
    "i7-converted": ("t = np.int8(0)", "t = np.int8(np.int64(i + 125))", "t", "i8 linear"),
    "i7-miss": ("t = 0", "t = int(np.int8(np.int64(i + 125))) + 1", "t", None),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("row", TABLE)
def test_classification(row):
    start, body, name, expected = TABLE[row]
    assert classes(start, body, name) == ({expected} if expected else set())


@pytest.mark.parametrize("count, expected", [(3, {"periodic"}), (20, set())])
def test_i14_a_long_chain_of_phis_is_not_classified(count, expected):
    names = ["k", *(f"v{index}" for index in range(1, count))]
    start = "; ".join(f"{name} = {index * index + 2}" for index, name in enumerate(names))
    body = "; ".join(f"{a} = {b}" for a, b in zip(["t", *names], [*names, "t"], strict=True))
    assert classes(start, body, "k") == expected


def test_i2_a_counter_is_linear_in_its_own_loop_only():
    def f(n, a):
        k = 0
        for _ in range(n):
            for j in range(n):
                k += 1
                a[j] = k
        return k

    fn = around(prove_checks, f, (4, np.zeros(4)), skip=RESHAPING, native=False).before
    inner, outer = map(Induction, canonical_loops(fn).inner_first)
    (k,) = [
        phi
        for phi, start in inner.starts.items()
        if outer.updates.get(start) is phi and any(user.op.name == "add.ovf" for user in phi.users)
    ]
    assert kind(inner.sequence(k)) == "linear"
    assert outer.sequence(inner.starts[k]) is None


@pytest.mark.parametrize(
    "start, test, step, trips",
    [
        (2, "i < 11", "i += 4", 3),
        (2, "11 > i", "i += 4", 3),
        (2, "not i >= 10", "i += 4", 2),
        (2, "i <= 10", "i += 4", 3),
        (9, "i >= 0", "i -= 3", 4),
        (0, "i + 1 < 9", "i += 2", 4),
        (0, "i != 7", "i += 1", 7),
        (0, "i != 8", "i += 2", None),
        (0, "i < 8", "i += i + 1", None),
    ],
)
def test_i8_trip_counts(start, test, step, trips):
    f = function(f"""
        def f(a):
            i = {start}
            while {test}:
                a[0] += 1
                {step}
            return i
        """)
    result = around(prove_checks, f, (np.zeros(1),), skip=RESHAPING, native=False)
    (loop,) = canonical_loops(result.before).inner_first
    found = counter(loop)
    assert (found and found.trips) == trips
    texts = [note.text for note in result.notes if note.topic == "trip-count"]
    assert texts == [f"{trips} trips" if trips else "not counted"]
