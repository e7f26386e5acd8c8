"""Make a program from random choices.

A program is the text of a module: a function `f`, its helpers, `CALLS` and `LONG_CALLS` (each item
makes a tuple of arguments), and the `OPTIONS` to compile it under. So a failure is one file.
"""

import re
import textwrap

import numpy as np
from hypothesis import strategies as st

from backedge.passes.pipeline import NAMES
from tests.fuzz import grammar, themes

HOLE = re.compile(r"\$([a-z]+)(\d?)")
PARAMETERS = ("a", "b", "m", "ix", "n", "d", "k", "x", "y", "z", "c", "log")
DTYPES = ["float64"] * 8 + ["int64"] * 5 + ["float32", "int32", "uint8", "int8", "uint64", "bool"]
ALL_DTYPES = [*dict.fromkeys(DTYPES), "int16", "uint16", "uint32"]
MAX_NESTING = 3
MAX_EXPRESSION_DEPTH = 3
# The length of a long call's arrays, by how deeply the loops nest. Vector loops need some dozens.
LONG = {1: 75, 2: 19, 3: 9}


def programs():
    return st.randoms(use_true_random=False).map(generate)


def generate(random, theme=None):
    writer = Writer(random, theme)
    body = writer.function_body()
    names = set(re.findall(r"\w+", body))
    parameters = [name for name in PARAMETERS if name in names]
    arguments = Arguments(random, parameters, writer.theme)
    calls = [arguments.call(random.choice(sizes)) for sizes in ((4, 5), (3, 6), (0, 1, 2, 4))]
    return "\n".join(
        [
            grammar.PRELUDE,
            *[text for name, text in grammar.DEFINITIONS.items() if name in names],
            f"def f({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}",
            "CALLS = [\n    " + ",\n    ".join(calls) + ",\n]",
            f"LONG_CALLS = [{arguments.call(LONG[writer.deepest])}]",
            f"OPTIONS = {options(random, writer.theme)}\n",
        ]
    )


def options(random, theme):
    hands_over = 0.5 if theme is themes.CONTROL else 0.17
    chosen = {"seed": random.randrange(1000)}
    for name, chance, values in (
        ("threshold", hands_over, (1, 2, 3, 5, 9)),
        ("warnings", 0.2, ("error", "always")),
        ("strip", 0.25, (64, 128, 256)),
        ("fuel", 0.25, (1, 50, 400)),
        ("compilations", hands_over, (2, 2, 3)),
        ("lost_bets", 0.35, (0.2, 0.5)),
        ("sabotage", 0.6, (True,)),
    ):
        if random.random() > 1 - chance:
            chosen[name] = random.choice(values)
    # LLVM's optimizer takes longer than all else, so it is kept mostly for the code that users get.
    if "sabotage" in chosen and random.random() < 0.9:
        chosen["unoptimized"] = True
    if random.random() > 0.8:
        chosen["skip"] = ",".join(random.sample(NAMES, random.choice((1, 1, 2, 4, 8))))
    return chosen


class Writer:
    def __init__(self, random, theme):
        self.random = random
        self.theme = themes.THEMES[theme][1] if theme else self.pick(themes.THEMES.values())
        self.tables = grammar.TABLES | self.theme
        self.statements_left = random.choice((1, 2, 2, 3, 3, 4, 6))
        self.counters = []  # Of the loops around the place being written.
        self.nesting = 0
        self.deepest = 1
        self.may_continue = False
        self.expression_depth = 0
        self.max_expression_depth = random.randint(1, MAX_EXPRESSION_DEPTH)

    def pick(self, rows):
        ticket = self.random.randrange(sum(weight for weight, _ in rows))
        for weight, text in rows:
            ticket -= weight
            if ticket < 0:
                return text

    def function_body(self):
        text = self.expand("around")
        names = set(re.findall(r"\w+", text))
        used = [name for name in grammar.LOCALS if name in names]
        starts = [
            f"{name} = {self.expand(f'first_{name}')}"
            for name in used
            if self.random.random() < 0.98
        ]
        results = [name for name in used if name != "numbers" and self.random.random() < 0.8]
        results += [name for name in ("i", "j") if name in names and self.random.random() > 0.8]
        end = "return ({})" if self.random.random() < 0.9 else "raise ValueError({})"
        declarations = ["global G"] if "G" in names else []
        return "\n".join([*declarations, *starts, text, end.format(", ".join(results))])

    def fill(self, production, new=None):
        bound = {}

        def fill_hole(match):
            name, digit = match.groups()
            if name == "new":
                return new
            if digit and match[0] in bound:
                return bound[match[0]]
            if new and name in ("body", "steps", "simple"):
                text = self.inside_loop(name, production, new)
            else:
                text = self.expand(name)
            bound[match[0]] = text
            return text

        lines = []
        for line in production.split("\n"):
            indent = line[: len(line) - len(line.lstrip())]
            lines.append(HOLE.sub(fill_hole, line).replace("\n", "\n" + indent))
        return "\n".join(lines)

    def inside_loop(self, name, production, counter):
        outside = self.counters, self.may_continue
        if re.search(r"(?<!\w)\$new", production):
            self.counters = [*self.counters, counter]
        self.may_continue = name == "body"
        text = self.expand("simple" if name == "simple" else "body")
        self.counters, self.may_continue = outside
        return text

    def expand(self, name):
        if hasattr(self, f"write_{name}"):
            return getattr(self, f"write_{name}")()
        rows = self.tables[name]
        nests = name in ("int", "float", "cond", "index")
        is_deep = self.expression_depth >= self.max_expression_depth
        production = rows[0][1] if nests and is_deep else self.pick(rows)
        self.expression_depth += nests
        text = self.fill(production)
        self.expression_depth -= nests
        return text

    def write_i(self):
        return self.random.choice(self.counters[-1:] * 2 + self.counters or ["0", "d"])

    def write_outer(self):
        return self.write_i() if self.counters else "n"

    def write_trips(self):
        return self.expand("many" if self.nesting == 1 and self.random.random() > 0.4 else "few")

    def write_enclosing(self):
        return self.random.choice(self.counters[:-1] or ["0"])

    def write_body(self):
        statements = [self.write_statement()]
        while self.statements_left > 0 and self.random.random() > 0.4:
            statements.append(self.write_statement())
        return "\n".join(statements)

    def write_statement(self):
        self.statements_left -= 1
        roll = self.random.random()
        if roll > 0.82 and self.statements_left >= 0 and self.nesting < MAX_NESTING:
            return self.write_loop()
        is_compound = roll > (0.25 if self.theme is themes.CONTROL else 0.55)
        return self.expand("compound" if is_compound and self.statements_left >= 0 else "simple")

    def write_loop(self):
        self.nesting += 1
        self.deepest = max(self.deepest, self.nesting)
        text = self.fill(self.pick(self.tables["loop"]), new="ijl"[self.nesting - 1])
        self.nesting -= 1
        return text

    def write_leave(self):
        ways = ["return $num", "return $num", "raise ValueError($num)"]
        ways += ["break"] * 3 * bool(self.nesting) + ["continue"] * 2 * self.may_continue
        return self.fill(self.random.choice(ways))


class Arguments:
    """The types are chosen once, so that most calls run the same compiled code."""

    def __init__(self, random, parameters, theme):
        self.random = random
        self.parameters = parameters
        main = random.choice(DTYPES)
        others = ALL_DTYPES if theme is themes.SCALARS else DTYPES
        mixing = 1 if theme is themes.SCALARS else 0.1 if theme is themes.MEMORY else 0.3
        self.dtypes = {
            name: random.choice(others) if random.random() < mixing else main for name in "abmz"
        }
        self.steps = {name: random.choice((1, 1, 1, 1, 1, 2, -1)) for name in "abm"}
        # Elsewhere there are loops near `k`, which a counter that wraps would never finish.
        may_wrap = theme is themes.MEMORY or theme is themes.CONTROL
        self.counts_in = random.choice(["{}"] * 6 + ["np.int64({})", "np.int8({})"] * may_wrap)

    def shares(self, name):
        """Whether an array can be a view of `a`. A NaN's bits may differ, so floats stay floats."""
        mine, its = np.dtype(self.dtypes[name]), np.dtype(self.dtypes["a"])
        punned = {mine.kind, its.kind} <= {"i", "u"} and self.steps["a"] == 1
        return "a" in self.parameters and (
            mine == its or (punned and mine.itemsize <= its.itemsize)
        )

    def call(self, size):
        return f"lambda: ({''.join(self.argument(name, size) + ', ' for name in self.parameters)})"

    def argument(self, name, size):
        choice, roll = self.random.choice, self.random.random()
        if name == "a":
            return f"(base := {self.array(name, size + 2)})[1:-1]"
        base = "base" + f".view({self.dtypes.get(name)!r})" * (
            self.dtypes.get(name) != self.dtypes["a"]
        )
        if name == "b" and self.shares(name) and roll > 0.5:
            return f"{base}[{choice(('1:-1', '2:', ':-2', ':', '1:', '::-1'))}]"
        if name == "m" and self.shares(name) and roll > 0.7:
            return f"square({base}, {size}, {choice((0, 1))})"
        if name == "b" and roll < 0.03:
            return f"np.broadcast_to({self.array(name, 1)}, {size})"
        if name == "b":
            return self.array(name, max(0, size + choice((0, 0, 0, 1, 3, -1))))
        if name == "m":
            return self.array(name, (size + choice((0, 0, 1)), size + choice((0, 0, 2))))
        if name == "ix":
            return f"array('int64', {size}, {self.random.randrange(99)}) % {size + 1} - 1"
        if name == "n":
            return self.counts_in.format(size + choice((0, 0, 0, 0, -1, -1, -2, 1)))
        if name == "d":
            return choice(("1", "0", "1", "2", "-1", "-2", "3")) if roll < 0.98 else "True"
        if name == "k":
            fitting = [edge for edge in grammar.EDGES.split() if -(2**63) <= eval(edge) < 2**63]
            edges = fitting if roll < 0.95 else grammar.EDGES.split()
            return choice(("7", "-5", "1000")) if roll < 0.4 else choice(edges)
        if name in ("x", "y"):
            return choice((grammar.FLOATS if roll < 0.8 else grammar.SPECIALS).split())
        if name == "z":
            return f"array({self.dtypes[name]!r}, 1, {self.random.randrange(99)})[0]"
        return choice(("False", "True")) if name == "c" else "[]"

    def array(self, name, shape):
        step = f", {self.steps[name]}" * (self.steps[name] != 1)
        return f"array({self.dtypes[name]!r}, {shape}, {self.random.randrange(99)}{step})"


def array(dtype, shape, seed, step=1):
    """Small numbers, and for every fourth seed some extreme ones. `step` is the inner stride."""
    dtype = np.dtype(dtype)
    *rows, length = shape if isinstance(shape, tuple) else (shape,)
    count = length * abs(step) * (rows[0] if rows else 1)
    numbers = (np.arange(count) * (2 * seed + 7) + seed) ** 2 % 23 - 7
    items = numbers * 0.3 if dtype.kind == "f" else numbers % 3 if dtype.kind == "b" else numbers
    items = items.astype(dtype)
    if seed % 4 == 3 and dtype.kind != "b":
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        extremes = [limits.max, limits.min] + [np.nan, np.inf, -0.0] * (dtype.kind == "f")
        for turn, at in enumerate(range(seed % 3, count, 3)):
            items[at] = extremes[(seed + turn) % len(extremes)]
    return items.reshape(*rows, length * abs(step))[..., ::step]


def square(items, size, shift):
    """Rows that overlap each other and `items`: each starts `shift` items after the last."""
    rows = min(size, len(items) - size + 1) if shift else size
    strides = shift * items.strides[0], items.strides[0]
    return np.lib.stride_tricks.as_strided(items, (rows, size), strides)
