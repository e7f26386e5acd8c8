"""One self-contained page: the source, the IR after each pass, and the assembly, linked by clicks.

The idea is that of Go's `GOSSAFUNC` page. The listings travel as JSON, and the script puts them
into the page as text, so nothing in the user's source or names is ever read as markup.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from backedge.ir.graph import Func, Value
from backedge.ir.text import format_lines
from backedge.report.explain import Explanation, signature
from backedge.report.model import asset, place_key

# Text, the place in the source, and the name of the IR value.
Row = tuple[str, str, str]


def _row(text: str, value: Value | None, fn: Func) -> Row:
    if value is None:
        return text, "", ""
    place = place_key(value.origin.file, value.origin.line) if value.origin.line else ""
    is_ours = value.block is None or value.block.fn is fn
    return text, place, f"%{value.id}" if is_ours else ""


class Recorder:
    """Keeps the IR as each pass leaves it. `observe` is for the compiler's hook of that name."""

    def __init__(self) -> None:
        self.stages: dict[Func, list[tuple[str, int, list[Row]]]] = {}

    def observe(self, name: str, fn: Func, changes: int) -> None:
        if changes or fn not in self.stages:
            rows = [_row(text, value, fn) for text, value in format_lines(fn)]
            self.stages.setdefault(fn, []).append((name, changes, rows))


def page(title: str, explanations: Sequence[Explanation], recorder: Recorder) -> str:
    rows: dict[Row, int] = {}  # Most rows are the same in many stages.
    views = [*_views(explanations, recorder, rows)]
    data = json.dumps({"rows": list(rows), "views": views}, separators=(",", ":"))
    reports = "".join(explanation.report.markup() for explanation in explanations)
    return asset("page.html").format(
        title=escape(title),
        style=asset("report.css") + asset("page.css"),
        reports=reports or "<p>The script made no jitted function.</p>",
        data=data.replace("<", "\\u003c"),
        script=asset("page.js"),
    )


def _views(
    explanations: Sequence[Explanation], recorder: Recorder, rows: dict[Row, int]
) -> Iterator[dict[str, Any]]:
    def numbered(listing: list[Row]) -> list[int]:
        return [rows.setdefault(row, len(rows)) for row in listing]

    for report, explanation in enumerate(explanations):
        if not explanation.codes:
            yield {"report": report, "label": explanation.name, "stages": [], "assembly": []}
        for code in explanation.codes:
            for fn in code.built.funcs:
                callee = "" if fn is code.built.funcs[0] else f"{fn.name}, called from "
                yield {
                    "report": report,
                    "label": callee + signature(code.version),
                    "stages": [
                        {"name": name, "changes": changes, "rows": numbered(listing)}
                        for name, changes, listing in recorder.stages.get(fn, ())
                    ],
                    "assembly": numbered([_row(*pair, fn) for pair in code.listing.assembly]),
                }
