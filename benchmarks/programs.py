"""Loads a program for one side of a comparison.

A workload is a module in which `make()` builds the arguments of `run`. The processes that time a
first result import this module, so it imports a compiler only when that side is asked for.
"""

import importlib.util
import os
import sys
from types import FunctionType, ModuleType

SIDES = CPYTHON, NUMBA, BACKEDGE = "CPython", "Numba", "Backedge"

WORKLOADS = os.path.join(os.path.dirname(__file__), "workloads", "arrays")


def workload_names() -> list[str]:
    return sorted(file[:-3] for file in os.listdir(WORKLOADS) if file.endswith(".py"))


def workload_path(name: str) -> str:
    return os.path.join(WORKLOADS, name + ".py")


def load(path: str | os.PathLike[str], side: str, **settings: str) -> ModuleType:
    """A fresh copy of the module, decorated as a user of that compiler would decorate it.

    `settings` are environment variables, which Backedge reads as it decorates.
    """
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if side == NUMBA:
        _decorate_for_numba(module)
    elif side == BACKEDGE:
        _decorate_for_backedge(module, settings)
    return module


def _decorate_for_numba(module: ModuleType) -> None:
    import numba

    for name, value in list(vars(module).items()):
        if isinstance(value, FunctionType) and name != "make":
            setattr(module, name, numba.njit(value))


def _decorate_for_backedge(module: ModuleType, settings: dict[str, str]) -> None:
    import backedge

    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        module.run = backedge.jit(module.run)
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
