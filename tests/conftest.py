import os

from backedge.ir.verify import verify
from backedge.passes.cloner import Cloner
from backedge.runtime.compiler import Hooks

for name in [name for name in os.environ if name.startswith("BACKEDGE_")]:
    del os.environ[name]

Hooks.raises_internal_errors = True
Hooks.observe = lambda name, fn, changes: verify(fn)
Cloner.verifying = True
