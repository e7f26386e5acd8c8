"""What `stats()` returns."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backedge.frontend.region import Callout


class Stats(SimpleNamespace):
    """What has become of a jitted function and its helpers so far.

    It is no tuple, so that a later release can add a field.
    """

    compilations: int
    cache_hits: int
    deopts: int
    fallback: str | None  # Why none of it runs natively.
    callouts: list[Callout]  # What CPython does in its compiled loops: file, line, reason.
    passes: dict[str, int]  # How many changes each pass has made.
