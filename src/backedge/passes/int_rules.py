"""Algebraic rules for integers, as a table: `rewrite` applies it, and Z3 proves it in the tests.

A rule is `pattern => result`, or `pattern => result if condition`, in prefix notation.

    x y      any value            c d e      a constant
    p        an i1 value          MIN MAX    the ends of the type

Constants are on the right of commutative ops by the time that a rule is tried. In a result, a
conversion goes to whatever width is wanted there, so it may turn out as a `trunc` or as nothing.
A rule does not apply if its result is ill typed, or if one of these fails on its constants:

    add.ovf, sub.ovf   the result fits
    narrow c           c fits the type wanted
    log2 c             c is a positive power of two

`wide x` is true of 128-bit values. It limits a rule to where it pays, and no proof relies on it.
The notation follows the rule tables of Go's and PyPy's compilers.
"""

_ANY = ("", ".exact", ".ovf")
_FITTING = (".exact", ".ovf")

RULES: tuple[str, ...] = (
    # Identities. A checked op that cannot overflow loses its check.
    *(f"add{kind} x 0 => x" for kind in _ANY),
    *(f"sub{kind} x 0 => x" for kind in _ANY),
    *(f"sub{kind} x x => 0" for kind in _ANY),
    *(f"mul{kind} x 0 => 0" for kind in _ANY),
    *(f"mul{kind} x 1 => x" for kind in _ANY),
    *(f"{op} x 0 => x" for op in ("or", "xor", "shl", "sar", "shr")),
    *(f"{op} x x => x" for op in ("and", "or", "min", "max")),
    "and x 0 => 0",
    "and x -1 => x",
    "or x -1 => -1",
    "xor x x => 0",
    # Constants gather in one operand.
    "sub x c => add x (sub 0 c)",
    *(f"sub{kind} x c => add{kind} x (sub.ovf 0 c)" for kind in _FITTING),
    *(f"add (add{kind} x c) d => add x (add c d)" for kind in _ANY),
    *(f"add{a} (add{b} x c) d => add{a} x (add.ovf c d)" for a in _FITTING for b in _FITTING),
    *(f"{op} ({op} x c) d => {op} x ({op} c d)" for op in ("mul", "and", "or", "xor")),
    *(f"{op} ({op} x c) d => {op} x ({op} c d)" for op in ("min", "max")),
    *(f"{op} (add x c) d => {op} x (sub d c)" for op in ("eq", "ne")),
    # What is added and taken away again.
    *(
        rule
        for a in _ANY
        for b in (_FITTING if a else _ANY)
        for rule in (
            f"sub{a} (add{b} x y) y => x",
            f"sub{a} (add{b} x y) x => y",
            f"add{a} (sub{b} x y) y => x",
            f"sub{a} x (sub{b} x y) => y",
        )
    ),
    # Division rounds down, so a power of two is a shift or a mask whatever the sign.
    "floordiv x c => sar x (log2 c)",
    "udiv x c => shr x (log2 c)",
    *(f"{op} x c => and x (sub (shl 1 (log2 c)) 1)" for op in ("floormod", "umod")),
    # Comparisons.
    *(f"{op} x x => 1" for op in ("eq", "le", "ule")),
    *(f"{op} x x => 0" for op in ("ne", "lt", "ult")),
    "lt x MIN => 0",
    "lt MAX x => 0",
    "le x MAX => 1",
    "le MIN x => 1",
    "ult x 0 => 0",
    "ule 0 x => 1",
    "xor (eq x y) 1 => ne x y",
    "xor (ne x y) 1 => eq x y",
    "xor (lt x y) 1 => le y x",
    "xor (le x y) 1 => lt y x",
    "xor (ult x y) 1 => ule y x",
    "xor (ule x y) 1 => ult y x",
    # Truth values, also after a trip through a wider type.
    "eq p 1 => p",
    "ne p 0 => p",
    "eq p 0 => xor p 1",
    "ne p 1 => xor p 1",
    *(f"{op} (zext p) c => {op} p (narrow c)" for op in ("eq", "ne")),
    "lt 0 (zext p) => p",
    # Conversions.
    "sext (sext x) => sext x",
    "sext (zext x) => zext x",
    "zext (zext x) => zext x",
    "trunc (sext x) => sext x",
    "trunc (zext x) => zext x",
    "trunc (trunc x) => trunc x",
    # The low half of a 128-bit result needs only the low halves of the operands. One operand must
    # be a leaf, so that a shared subexpression is not narrowed over and over.
    *(
        rule
        for op in ("add", "sub", "mul", "and", "or", "xor")
        for source in ((op, f"{op}.exact") if op in ("add", "sub", "mul") else (op,))
        for rule in (
            f"trunc ({source} x c) => {op} (trunc x) (trunc c) if wide x",
            f"trunc ({source} x (sext y)) => {op} (trunc x) (sext y) if wide x",
            f"trunc ({source} (sext y) x) => {op} (sext y) (trunc x) if wide x",
        )
    ),
    *(f"{op} (sext x) c => {op} x (narrow c) if wide c" for op in ("eq", "ne", "lt", "le")),
    *(f"{op} c (sext x) => {op} (narrow c) x if wide c" for op in ("lt", "le")),
    *(f"{op} (sext x) (sext y) => {op} x y" for op in ("eq", "ne")),
    # Selects. The arms may be of any type.
    "select 1 x y => x",
    "select 0 x y => y",
    "select p x x => x",
    "select p 1 0 => zext p",
    "select p 0 1 => zext (xor p 1)",
    "select (xor p 1) x y => select p y x",
    *(f"select ({op} x y) x y => min x y" for op in ("lt", "le")),
    *(f"select ({op} x y) y x => max x y" for op in ("lt", "le")),
    *(f"{op} (select p c d) e => select p ({op} c e) ({op} d e)" for op in ("eq", "ne")),
)
