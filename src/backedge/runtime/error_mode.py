"""Whether NumPy's scalar warnings may be left out: only at their defaults, or when ignored."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from backedge.backend import layout, shared
from backedge.frontend.profile import numpy

_HARMLESS = ("default", "ignore")


def is_strict() -> bool:
    """The answer for now. This also tells the `error.mode` op what these filters amount to."""
    np = numpy()
    if np is None:
        return False
    filters = list(warnings.filters)
    state = shared.GLOBALS
    if state.filters != filters:
        state.filters_mode = shared.UNKNOWN
        state.errstate, state.filters = layout.errstate_variable(), filters
        state.filters_mode = shared.QUIET if _are_harmless(filters) else shared.STRICT
    errors = np.geterr()
    if errors["under"] != "ignore" or not {*errors.values()} <= {"ignore", "warn"}:
        return True
    return "warn" in errors.values() and state.filters_mode == shared.STRICT


def _are_harmless(filters: list[Any]) -> bool:
    if getattr(sys.flags, "context_aware_warnings", False):  # The filters are elsewhere.
        return False
    for action, message, category, module, line in filters:
        if issubclass(RuntimeWarning, category):
            if action not in _HARMLESS:
                return False
            if not (message or module or line):
                return True
    return getattr(warnings, "defaultaction", "default") in _HARMLESS
