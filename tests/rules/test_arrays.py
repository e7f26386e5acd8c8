"""Arrays and their views."""

import math

import numpy as np
import pytest

from tests.rules.sweep import (
    MODES,
    NUMPY_TYPES,
    assert_native,
    check_settles,
    define,
    edges,
    grid,
    sweep,
)
from tests.support import check, compare, jit

ITEMS = [True, 0, 3, -1, 300, 2**53 + 1, 2**63 - 1, 2**64 - 1, 2**70, -(2**130), 1j, None]
ITEMS += [3.0, -0.5, -1.5, 255.9, 2.0**63, 1e300, 1e-300, math.inf, math.nan]
ITEMS += [value for cls in NUMPY_TYPES for value in edges(cls)]


def numbered(*shape, dtype=np.float64):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def layouts(*shape):
    """The same shape laid out in many ways. None owns its data, so a sweep does not copy them."""
    dense = numbered(*shape)
    spaced = numbered(*[2 * n for n in shape])[(slice(None, None, -2),) * len(shape)]
    unaligned = np.zeros(dense.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(shape)
    unaligned[...] = dense
    repeated = np.broadcast_to(numbered(shape[-1]), shape)
    return [dense, np.asfortranarray(dense)[:], spaced, unaligned, repeated]


@pytest.mark.parametrize("cls", NUMPY_TYPES)
def test_loads_and_stores_keep_every_bit(cls):
    def reverse(a, out):
        for i, item in enumerate(a):
            out[-1 - i] = item
        return a[0], a[-1]

    check_settles(reverse, (np.array(edges(cls), cls), np.zeros(len(edges(cls)), cls)), warm_up=1)


@pytest.mark.parametrize("mode", MODES)
def test_storing_every_type_into_every_dtype(mode):
    arrays = [np.zeros(2, cls) for cls in NUMPY_TYPES]
    if mode != "default":
        arrays = [a for a in arrays if a.dtype.name in ("int8", "uint64", "float32")]
    runs = sweep(["x[1] = y; return"], grid(arrays, ITEMS), mode, interpreted=True)
    assert_native(runs, lambda x, y: y in (0, 3))


def test_any_nonzero_byte_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(np.bool)
    assert_native(sweep(["x[y] + 1", "not x[y]", "x[y] & x[1]"], grid([flags], range(4))))


def test_indices():
    indices = [0, 2, 3, -1, -3, -4, 2**63 - 1, -(2**63), 2**64, np.int8(-1), np.uint8(255)]
    indices += [np.uint64(1), np.uint64(2**64 - 1), True, np.True_, 1.0, None, ..., (1,), (1, 1)]
    runs = sweep(["x[y]", "x[y] += 1; return"], grid([np.arange(3.0)], indices))
    assert_native(runs, lambda x, y: type(y) in (int, np.int8, np.uint8, np.uint64))


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 2), (2, 1, 2, 1, 3), (0,), (2, 0)])
def test_every_rank_and_layout(shape):
    rest = ", -1" * (len(shape) - 1)
    pieces = [
        f"x[y{rest}]",
        "x[y]" + "[0]" * (len(shape) - 1),
        f"x.T[{rest[2:] + ', ' * bool(rest)}y]",
    ]
    pieces += ["x.shape, x.strides, x.size, x.ndim, x.itemsize, len(x)", "x.shape[y]"]
    pieces += ["v = x[y:]; return v.shape, v.strides, v.size", f"x[y{rest}, 0]"]
    assert_native(sweep(pieces, grid(layouts(*shape), range(-4, 4))))


@pytest.mark.parametrize("failed", [(), ("step-sign", "empty-slice")])
def test_slices(failed):
    bounds = [-(2**63), -6, -5, -2, 0, 1, 4, 5, 2**63 - 1]
    forms = ["y:z", "y:", ":z", "y:z:2", "y:z:-1", "y::-3", ":z:-2", "::y", "y::z", ":y:z", "y:z:0"]
    ending = "return len(v), v.strides, v[0] if v.size else None, v[-1] if v.size else None"
    pieces = [f"v = x[{form}]; {ending}" for form in forms]
    runs = sweep(pieces, grid([numbered(5)], bounds, bounds), failed=failed)
    assert_native([run for run in runs if run.code in pieces[:3]])
    if failed:
        assert_native(runs, lambda x, y, z: max(abs(y), abs(z)) < 9)
    assert_native([run for run in runs if run.code == pieces[3]], lambda x, y, z: 0 <= y < z < 5)


def test_slices_of_several_axes():
    forms = [
        "y, z:",
        ":, y",
        "y:, :z",
        "::-1, y, ::2",
        "y][z:][::-1",
        "()",
        "np.int8(y) : np.uint64(2)",
    ]
    ending = "return v.shape, v.strides, v.size and v[(-1,) * v.ndim]"
    pieces = [f"v = x[{form}]; {ending}" for form in forms]
    calls = grid(layouts(3, 4, 2)[::2], [-1, 0, 2, 4], [0, 1, 9])
    assert_native(sweep(pieces, calls, failed=["empty-slice"]))


def test_a_view_that_escapes_is_a_real_view():
    def views(a, found):
        for i in range(len(a)):
            row = a[i, ::-1]
            row[0] = -i
            found.append(row)
        return a.T

    jitted = check(views, (numbered(3, 2), []))
    a, found = numbered(3, 2).copy(), []
    assert jitted(a, found).base is a
    assert [row.base is a and row.strides for row in found] == [(-8,)] * 3


def test_views_are_rebuilt_at_an_exit():
    def stencil(a, n):
        same = row = a[1]
        column, nothing = a[::-1, 2], a[0, 3:1:2]
        for i in range(n):
            row[i] += column[i]
            column[i] = row[i - 1] * 2
        try:
            raise KeyError
        except KeyError:
            views = row, column, nothing
            return same is row, [(v.tolist(), v.strides, v.flags.num, v.base.shape) for v in views]

    check(stencil, (numbered(4, 4), 4), (numbered(4, 4), 5), sabotage=True)


def test_rows_can_be_swapped_and_passed_to_helpers():
    def dot(x, y):
        total = 0.0
        for p, q in zip(x, y):  # noqa: B905
            total += p * q
        return total

    def relax(a, n):
        old, new = a[0], a[1]
        for _ in range(n):
            for j in range(1, len(old)):
                new[j] = dot(old[:j], new[1:]) % 7
            old, new = new, old
        return old[-1]

    check_settles(relax, (numbered(2, 5), 3), warm_up=3)


def test_unpacking():
    pieces = ["a, b = x; return a[0] + b[-1]", "(a, b), (c, d) = x; return a, b, c, d"]
    pieces += ["m, n = x.shape; return n, m", "a, b = x[0]; x[0, 0], x[0, 1] = b, a; return"]
    arrays = [numbered(*shape).copy() for shape in ((2, 2), (3, 2), (2, 3), (1, 1))]
    assert_native(sweep(pieces, grid(arrays)))


SCALE = define(
    "def f(a, out):\n"
    "    for i in range(len(a)):\n"
    "        row = out[i]\n"
    "        for j in range(len(row)):\n"
    "            row[j] = a[i, j] * 2 + 1\n"
    "    return a[-1, -1]\n"
)


def _read_only():
    a = numbered(2, 3)
    a.flags.writeable = False
    return a


def _overlapping():
    return np.lib.stride_tricks.as_strided(numbered(6), (2, 3), (8, 8))


def _shifted():
    a = numbered(2, 4)
    return a[:, :-1], a[:, 1:]


UNUSUAL = {
    "masked": lambda: np.ma.masked_equal(numbered(2, 3), 5),
    "read-only": _read_only,
    "byte-swapped": lambda: numbered(2, 3).astype(np.dtype(float).newbyteorder()),
    "unaligned": lambda: layouts(2, 3)[3],
    "broadcast": lambda: layouts(2, 3)[4],
    "overlapping": _overlapping,
    "0-d": lambda: np.array(2.0),
    "empty": lambda: numbered(0, 3),
    "float16": lambda: numbered(2, 3, dtype=np.float16),
    "complex": lambda: numbered(2, 3, dtype=complex),
    "object": lambda: numbered(2, 3, dtype=object),
    "subclass": lambda: numbered(2, 3).view(np.recarray),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_arrays(name):
    make = UNUSUAL[name]
    usual = numbered(2, 3), numbered(2, 3)
    check(SCALE, lambda: (make(), numbered(2, 3)), lambda: (make(), make()), usual)


def test_arrays_that_overlap_each_other():
    check(SCALE, _shifted, lambda: _shifted()[::-1], lambda: (a := numbered(3, 3), a.T))


@pytest.mark.parametrize("mode", ["default", "always", "error"])
def test_a_view_inherits_the_warning_about_writing_to_a_broadcast_array(mode):
    def fill(a, log):
        row = a[0]
        log[0] = 1
        row[0] = 5

    def arguments():
        return np.broadcast_arrays(numbered(3), numbered(2, 3))[0], np.zeros(1)

    check(fill, arguments, warning_mode=mode)


def test_a_view_stops_its_array_from_being_resized():
    def resize(keep):
        a = np.ones((2, 2))
        row = a[0] if keep else None
        a.resize((100, 100))
        return row

    check(resize, (True,), (False,))


def test_a_call_out_may_reshape_an_array():
    def reshape(a):
        total = 0.0
        for i in range(4):
            total += a[1, 0] + len(a)
            _ = a.resize((2, 3) if i % 2 else (3, 2))
        return total

    compare(reshape, jitted := jit(reshape), *[lambda: (numbered(2, 3).copy(),)] * 5)
    assert jitted.stats().compilations
