"""A jitted function among other decorators, and first called by several threads."""

import functools

import pytest

import backedge
from backedge.runtime import dispatcher
from tests.support import assert_compiled, jit


def total(n):
    s = 0
    for i in range(n):
        s += i
    return s


def plus_one(function):
    @functools.wraps(function)
    def wrapper(n):
        return function(n) + 1

    return wrapper


@pytest.mark.parametrize("disabled", ["0", "1"])
def test_a_decorator_between_two_jits_is_kept(disabled, monkeypatch):
    monkeypatch.setenv("BACKEDGE_DISABLE", disabled)
    assert backedge.jit(plus_one(backedge.jit(total)))(4) == 7
    assert backedge.jit(backedge.jit(total)).py_func is total
    cached = functools.cache(backedge.jit(total))
    backedge.jit(cached)(4)
    assert cached.cache_info().misses == 1


def test_a_first_call_that_is_overtaken_by_another(monkeypatch):
    jitted = jit(total)
    adopt = dispatcher.Dispatcher._adopt_code

    def overtaken(self):
        monkeypatch.undo()
        assert jitted(5) == 10  # As another thread might, while this one reads the source.
        adopt(self)

    monkeypatch.setattr(dispatcher.Dispatcher, "_adopt_code", overtaken)
    assert [jitted(4), jitted(6)] == [6, 15]
    assert_compiled(jitted)
    assert len(jitted._dispatcher.family.versions) == 1
    assert jitted._dispatcher.fields.entries == dispatcher.ctypes.addressof(
        jitted._dispatcher.entries
    )


def test_methods_that_are_static_or_class_methods_unasked():
    class Base:
        @jit
        def __new__(cls):
            return object.__new__(cls)

        @jit
        def __init_subclass__(cls):
            cls.registered = True

        @jit
        def __class_getitem__(cls, item):
            return cls, item

    class Derived(Base):
        pass

    assert Derived.registered and Derived[1] == (Derived, 1)
    assert type(Base().__new__(Derived)) is Derived
