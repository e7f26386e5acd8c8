"""A report's content, and how it reads as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from html import escape
from importlib import resources
from typing import Literal, NamedTuple

Place = tuple[str, int]  # A file and a line.
Tone = Literal["plain", "good", "slow"]

_WIDTH = 100
_ADVICE = "What you could change"


class Remark(NamedTuple):
    """One thing to say about a line."""

    place: Place
    topic: str
    text: str
    tone: Tone = "plain"
    advice: str = ""


class Line(NamedTuple):
    number: int
    source: str
    remarks: list[Remark]


class Section(NamedTuple):
    """The source of the function, or of one of its helpers."""

    name: str
    file: str
    lines: list[Line]


class Report:
    """What has become of a jitted function so far. Print it, or show it in a notebook."""

    def __init__(
        self, title: str, summary: list[str], sections: list[Section], advice: list[str]
    ) -> None:
        self.title = title
        self.summary = summary
        self.sections = sections
        self.advice = advice

    def __repr__(self) -> str:
        rows = [self.title, *(_wrapped("  ", sentence, "    ") for sentence in self.summary)]
        for section in self.sections:
            remarked = [line for line in section.lines if line.remarks]
            if remarked:
                rows += ["", f"  {section.name}, in {section.file}"]
            for number, source, remarks in remarked:
                rows.append(f"  {number:>5} | {source}")
                margin = " " * 8 + "| " + " " * min(len(source) - len(source.lstrip()) + 2, 24)
                rows += [
                    _wrapped(f"{margin}{'!' if tone == 'slow' else '-'} ", text, margin + "  ")
                    for text, tone in ((f"{r.topic}: {r.text}", r.tone) for r in remarks)
                ]
        if self.advice:
            rows += ["", f"  {_ADVICE}", *(_wrapped("  - ", text, "    ") for text in self.advice)]
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        return f"<style>{asset('report.css')}</style>{self.markup()}"

    def markup(self) -> str:
        """HTML without its style sheet."""
        parts = [f"<h3>{escape(self.title)}</h3>", _list(self.summary)]
        for section in self.sections:
            parts.append(f"<h4>{escape(section.name)} <small>{escape(section.file)}</small></h4>")
            parts += [_line(section.file, line) for line in section.lines]
        if self.advice:
            parts += [f"<h4>{_ADVICE}</h4>", _list(self.advice)]
        return f'<div class="backedge-report">{"".join(parts)}</div>'


def asset(name: str) -> str:
    return resources.files("backedge.report").joinpath(name).read_text(encoding="utf-8")


def place_key(file: str, line: int) -> str:
    return f"{file}:{line}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _wrapped(first: str, text: str, later: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def _line(file: str, line: Line) -> str:
    indent = len(line.source) - len(line.source.lstrip())
    remarks = "".join(
        f'<div class="be-remark be-{remark.tone}" style="margin-left:{indent}ch">'
        f"<b>{escape(remark.topic)}</b> {escape(remark.text)}</div>"
        for remark in line.remarks
    )
    return (
        f'<div class="be-line" data-place="{escape(place_key(file, line.number))}">'
        f'<span class="be-number">{line.number}</span>'
        f'<div><div class="be-source">{escape(line.source)}</div>{remarks}</div></div>'
    )
