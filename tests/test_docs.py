"""The documentation's examples run, and its names, limits and links are those of the source."""

import inspect
import os
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from backedge.passes.pipeline import NAMES
from backedge.runtime.stats import Stats
from tests.support import check

ROOT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
OPTIMIZER = "docs/optimizer.md"

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
SECTIONS = dict(re.findall(r"^### `([\w-]+)`\n(.*?)(?=^##)", PAGES[OPTIMIZER], re.M | re.S))
LIMIT = re.compile(r"^\|[^|]+\| ([\d,.]+) \|.* `([\w.]+\.[A-Z_]+)` \|$", re.M)
ARGUMENTS = {
    **{"a": np.arange(1.0, 21.0), "b": np.ones(20), "x": 2.5, "y": 0.5, "c": True},
    **{"n": 12, "i": 3, "d": 2, "k": 5},
}


def run(source, directory):
    """From a file, as the compiler needs the source."""
    path = directory / "example.py"
    path.write_text(source, encoding="utf-8")
    return runpy.run_path(str(path), run_name="__main__")


def portable(output):
    """Without a report's remarks on source lines, some of which depend on the processor."""
    return re.sub(r"(?m)^ +\| +- .*\n", "", output)


@pytest.mark.parametrize(
    ("source", "output"),
    [
        pytest.param(*example, id=f"{page}-{number}")
        for page, text in PAGES.items()
        for number, example in enumerate(EXAMPLE.findall(text))
        if page != OPTIMIZER
    ],
)
def test_an_example_prints_what_is_shown(source, output, tmp_path, capsys):
    run(source, tmp_path)
    printed = capsys.readouterr().out
    assert portable(printed.replace(f"{tmp_path}{os.sep}", "")) == portable(output)


def test_each_pass_has_a_section():
    assert sorted(SECTIONS) == sorted(NAMES)


@pytest.mark.parametrize("name", SECTIONS)
def test_a_pass_changes_its_example(name, tmp_path):
    function = run(EXAMPLE.search(SECTIONS[name])[1], tmp_path)["f"]
    arguments = tuple(ARGUMENTS[parameter] for parameter in inspect.signature(function).parameters)
    assert name in check(function, arguments).stats().passes


@pytest.mark.parametrize("page", ["docs/manual.md", OPTIMIZER])
def test_stated_limits_equal_the_constants(page):
    rows = LIMIT.findall(PAGES[page])
    assert len(rows) == len(re.findall(r"\.[A-Z_]{2,}` \|$", PAGES[page], re.M)) > 0
    stated = {name: float(number.replace(",", "")) for number, name in rows}
    assert stated == {name: pkgutil.resolve_name(f"backedge.{name}") for name in stated}


def test_the_manual_describes_each_field_of_stats():
    table = PAGES["docs/manual.md"].partition("| field of `stats()`")[2].partition("\n\n")[0]
    assert tuple(re.findall(r"^\| `(\w+)`", table, re.M)) == (*Stats.__annotations__,)


def test_links_lead_to_files():
    links = [
        (ROOT / page).parent / target
        for page, text in PAGES.items()
        for target in re.findall(r"\]\(([\w./-]+)[#)]", text)
    ]
    assert links and [link for link in links if not link.exists()] == []
