"""What became of each line's checks, and which of them have failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from backedge.ir import ops
from backedge.ir.graph import Origin, Value
from backedge.report.code import Code, is_check, place_of
from backedge.report.model import Place, Remark
from backedge.report.wording import check_named
from backedge.runtime.regions import Version

_LEFT, _HOISTED, _REMOVED = _FATES = "left", "hoisted", "removed"
_ROUTINE = "global", "callee"  # Every mention of `range` has one. Listed only if they are left.
_FEW_FAILURES = 3  # Up to this many are the price of finding out, and need no advice.

# An operation's checks of one kind count as one, however many the passes have made of them.
Key = tuple[Place, str, Hashable]


def _key(origin: Origin) -> Key:
    return place_of(origin), check_named(origin.check).name, origin.site


def check_remarks(code: Code) -> Iterator[Remark]:
    final = [v for fn in code.built.funcs for v in fn.values() if is_check(v)]
    for value in final:
        if value.op is ops.EXIT and value.origin.check == "unsupported":
            text, advice = "CPython takes over at this statement", check_named("unsupported").advice
            yield Remark(place_of(value.origin), "not compiled", text, "slow", advice)
    fates = _fates(code, final)
    lines: dict[Place, dict[str, Counter[str]]] = {}
    for (place, name, _), fate in fates.items():
        if name and _is_hot(code, place) and (fate == _LEFT or name not in _ROUTINE):
            lines.setdefault(place, {fate: Counter() for fate in _FATES})[fate][name] += 1
    for place, by_fate in lines.items():
        parts = [
            f"{fate} {', '.join(f'{count} {name}' for name, count in sorted(names.items()))}"
            for fate, names in by_fate.items()
            if names
        ]
        yield Remark(place, "checks", "; ".join(parts), "plain" if by_fate[_LEFT] else "good")


def _fates(code: Code, final: list[Value]) -> dict[Key, str]:
    fates = dict.fromkeys(map(_key, code.version.compilation.checks_built), _REMOVED)
    noted = {_key(note.origin) for note in code.notes}
    for origin in (note.origin for note in code.notes if note.topic == "hoisted"):
        fates[_key(origin)] = _HOISTED
    for value in final:
        key = _key(value.origin)
        untouched = key[0] not in code.loop_around and key not in noted and not value.origin.hoisted
        if untouched or _repeats(code, value):
            fates[key] = _LEFT
        elif fates.get(key) != _LEFT:
            fates[key] = _HOISTED if code.source_loops else _LEFT
    return fates


def _repeats(code: Code, check: Value) -> bool:
    """Whether it is made on each trip of the loop that it was written in."""
    loop = code.loop_of(check)
    if loop is None or check.origin.hoisted:
        return False
    own = code.loops.get(code.loop_around.get(place_of(check.origin), ("", 0)))
    return check.home in own if own else loop in code.loops.values()


def _is_hot(code: Code, place: Place) -> bool:
    """Beside a function's loops, the checks that it makes once a call are not worth reading."""
    if place in code.loop_around:
        return True
    definition = code.version.compilation.subject.definition
    first, last, _, _ = definition.root.position
    is_own = place[0] == definition.code.co_filename and first <= place[1] <= last
    return not (is_own and code.source_loops)


def deopt_remarks(versions: Iterable[Version]) -> Iterator[Remark]:
    counts: Counter[tuple[Place, str, bool]] = Counter()
    for version in versions:
        for origin, count in version.exits.items():
            counts[place_of(origin), origin.check, origin.hoisted] += count
    for (place, kind, hoisted), count in counts.items():
        check = check_named(kind)
        why = check.failure
        if hoisted and check.name:
            why = f"its {check.name} check, made ahead of the loop, did not pass"
        text = f"back to CPython {'once' if count == 1 else f'{count:,} times'}, because {why}"
        matters = count > _FEW_FAILURES or kind in ("type", "global", "overflow")
        yield Remark(place, "deoptimized", text, "slow", check.advice if matters else "")


def callout_remarks(code: Code) -> Iterator[Remark]:
    advice = (
        "CPython does this work on every trip. Move it out of the loop,"
        " or write it with numbers, tuples and NumPy arrays."
    )
    for file, line, reason in code.built.callouts:
        yield Remark((file, line), "call-out", reason, "slow", advice)
