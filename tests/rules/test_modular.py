"""Products that only feed a mask or a remainder stay native, however large they are."""

import numpy as np
import pytest

from tests.rules.sweep import assert_native, check_settles, define, grid, sweep
from tests.support import check

WORD = 2**64 - 1
FACTORS = [0, 3, -5, 2**62 + 1, 2**63 - 1, -(2**63)]
WORDS = [2**63, WORD, 0x9E3779B97F4A7C15]
MODULI = [0, 1, -1, -97, 2**32, 2**61 - 1, WORD - 58, 2**64, 2**89 - 1]
MASKS = [0, 2**32 - 1, 2**48 - 1, 2**63 - 1, WORD, 2**96 - 1, -256]


@pytest.mark.parametrize("failed", [(), ("not-unsigned", "overflow")])
def test_remainders(failed):
    pieces = ["x * y % z", "(x * y + x) % z", "(7 + x * y) % z", "x *= y; x %= z; return x"]
    pieces += ["t = x * y; r = t % z; return r"]
    others = ["(x * y - x) % z", "(x * y * x) % z", "((x << 9) ^ y) % z", "((x - 1) * y) % z"]
    numbers = FACTORS + WORDS
    runs = sweep(pieces + others, grid(numbers, numbers, MODULI), failed=failed)
    runs = [run for run in runs if run.code in pieces]
    assert_native(runs, lambda x, y, z: x in FACTORS and y in FACTORS and z != -1)
    if not failed:
        assert_native(runs, lambda x, y, z: x >= 0 and y >= 0 and z > 0)


@pytest.mark.parametrize("failed", [(), ("negative-mask", "overflow")])
def test_variable_masks(failed):
    pieces = ["x * y & z", "z & x * y", "(x * y + x ^ y << 70) & z", "x * y & (z + 1) - 1"]
    pieces += ["x *= y; x &= z; return x"]
    numbers = FACTORS + WORDS
    runs = sweep(pieces, grid(numbers, numbers, MASKS), failed=failed)
    if failed:
        assert_native(runs, lambda x, y, z: x == 3 and y in (0, 3))
    else:
        assert_native(runs, lambda x, y, z: z >= 0 and z != 2**63 - 1)


def test_constant_masks():
    pieces = [f"(x * y - y | x) & {mask}" for mask in MASKS if mask >= 0]
    pieces += [f"(x * y + 1) % 2**{bits}" for bits in (0, 32, 48, 63, 64, 100)]
    numbers = [*FACTORS, *WORDS, -(2**127), True]
    assert_native(sweep(pieces, grid(numbers, numbers)))
    runs = sweep([f"x << y & {WORD}", "(x << y) % 1000003"], grid(numbers, [-1, 0, 63, 64, 200]))
    assert_native(runs, lambda x, y: x == 3 and y <= 64)


STEPS = {
    "lcg-31": "x = (1103515245 * x + 12345) % 2147483648",
    "lcg-48": "x = (x * 0x5DEECE66D + 0xB) & ((1 << 48) - 1)",
    "lcg-64": "x = (x * 6364136223846793005 + 1442695040888963407) % 2**64",
    "lcg-64, modulus in a variable": "x = (x * 0xD1342543DE82EF95 + 1) % modulus",
    "lcg-64, to a float": "x = (x * 0xD1342543DE82EF95 + 1) & mask; total += x / modulus",
    "lehmer-61": "x = x * 437799614237992725 % (2**61 - 1)",
    "rho-64": "x = (x * x + 1) % (modulus - 59)",
    "xorshift-32": "x ^= x << 13 & 0xFFFFFFFF; x ^= x >> 17; x ^= x << 5 & 0xFFFFFFFF",
    "xorshift-64": "x ^= x << 13; x &= mask; x ^= x >> 7; x ^= x << 17; x &= mask",
    "fnv-32": "x = ((x ^ i) * 16777619) & 0xFFFFFFFF",
    "fnv-64": "x ^= i; x *= 0x100000001B3; x &= 0xFFFFFFFFFFFFFFFF",
    "fnv-64 of bytes": "x = (x ^ int(data[i])) * 0x100000001B3 % 2**64",
    "rotate": "x = ((x << 23 | x >> 41) + i) & mask",
    "table size": "x = (x * 0x9E3779B97F4A7C15 + i) & (n - 1)",
    "splitmix-64": "x = (x + 0x9E3779B97F4A7C15) & mask; "
    "z = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & mask; z = (z ^ z >> 27) * 0x94D049BB133111EB & mask; "
    "total += ((z ^ z >> 31) >> 11) * 2.0**-53",
    "by a temporary": "t = x * 0xD1342543DE82EF95; x = t % (modulus - 59)",
}


@pytest.mark.parametrize("name", STEPS)
def test_generators_and_hashes_settle(name):
    function = define(
        "def f(x, n, mask, modulus, data):\n"
        "    total = 0.0\n"
        "    for i in range(n):\n"
        f"        {STEPS[name]}\n"
        "    return x, total\n"
    )
    check_settles(function, (88172645, 64, WORD, 2**64, np.arange(64, dtype=np.uint8)))


def test_a_product_that_is_also_kept_is_computed_in_full():
    def residues(n):
        x, total = 1, 0
        for _ in range(n):
            x = x * 3
            residue = x % 7
            total += residue
        return x, total

    check(residues, (20,), (100,))


def test_leaving_between_the_two_statements_rebuilds_the_product():
    def two_statements(a, x, m):
        for i in range(len(a)):
            x = x * x + 3
            x %= m[i]
            a[i] = x
        return x

    moduli = (2**61 - 1, 2**62 + 1, 0)
    check(two_statements, (np.zeros(3, np.int64), 2**62 + 5, moduli), sabotage=True)
