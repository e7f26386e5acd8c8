import os

import pytest

from backedge.frontend import emitter
from backedge.ir.verify import verify
from backedge.passes.cloner import Cloner
from backedge.runtime import units
from backedge.runtime.compiler import Hooks

pytest.register_assert_rewrite("tests.support")

for name in [name for name in os.environ if name.startswith("BACKEDGE_")]:
    del os.environ[name]

Hooks.raises_internal_errors = True
Hooks.observe = lambda name, fn, changes: (changes or name == "build") and verify(fn)
Cloner.verifying = True


@pytest.fixture
def impatient(monkeypatch):
    """Compile whichever loop is running at the threshold, whether or not that would gain."""
    monkeypatch.setattr(units, "_PATIENCE", 0)
    monkeypatch.setattr(emitter, "OPERATIONS_PER_CALLOUT", 0)
