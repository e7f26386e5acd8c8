"""An exception from a signal handler that lands in the runtime's own code."""

import sys

import pytest
from llvmlite.binding import ffi

from backedge.runtime import driver, units
from tests.support import jit


class Timeout(Exception):
    pass


def cleans_up(log, n):
    s = 1
    try:
        for i in range(n):
            s = s * 3 + i
    finally:
        log.append("finally")
    return s


@pytest.mark.parametrize(
    ("owner", "name"), [(driver, "enter_loop"), (driver, "_resume"), (units.Unit, "_transfer")]
)
def test_during_a_handover_finally_still_runs(owner, name, monkeypatch, impatient):
    original, log = getattr(owner, name), []
    pending = [Timeout()]

    def interrupted(*args):
        result = original(*args)
        if pending:
            raise pending.pop()
        return result

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(Timeout):
        jit(cleans_up, threshold=5)(log, 200)
    assert log == ["finally"]


def test_in_a_finalizer_during_compilation_it_is_not_lost(monkeypatch):
    close, pending = ffi.ObjectRef.close, [Timeout()]

    def interrupted(self):
        close(self)
        if pending and sys._getframe(1).f_code.co_name == "__del__":
            raise pending.pop()

    monkeypatch.setattr(ffi.ObjectRef, "close", interrupted)
    with pytest.raises(Timeout):
        jit(cleans_up)([], 5)
