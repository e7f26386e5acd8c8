"""Tables that replace some of the grammar's, for a whole program.

A program that draws on everything seldom holds a loop clean enough for the deeper rewrites, or two
accesses to one array. Leaving features out finds more: this is Groce and others' swarm testing.
"""

from tests.fuzz.grammar import TABLES, table, words

GENERAL = {}

# Closed forms, trip counts and overflow proofs.
INTEGERS = {
    "simple": table("""
        6 $s += $invariant
        2 $s -= $invariant
        5 $s $plus= $affine
        3 $s $plus= $s
        3 $s = $affine
        2 $s = $s
        4 $s = $int
        2 $s $iop= $int
        2 $s *= $invariant
        2 $s <<= $count
        2 $s >>= $count
        2 $s //= $divisor
        1 $s %= $divisor
        2 $s1 = $invariant - $s1
        1 $s ^= $invariant
        1 $s1 = ($s1 + $tiny) % $divisor
        1 $s1 = $const * $s1 + $invariant
        1 $s1, $s2 = $s2, $s1
        1 s, t, p = t, p, s
        1 flag = $toggle
        1 $s1 = $extreme($s1, $int)
        1 $s1 = ($s1 * $wide + $int) $reduce
        1 w += $const
    """),
    "compound": table("""
        4 if $cond: ;; > $body
        3 if $cond: ;; > $body ;; else: ;; > $body
        4 if $cond: ;; > $leave
        1 if $cond: ;; > $s1 += $invariant1 ;; else: ;; > $s1 += $invariant1
        1 if $s1 $compare $invariant: ;; > $s1 = $invariant
    """),
    "loop": table("""
        8 for $new in range($bound): ;; > $body
        4 for $new in range($small, $bound, $stride): ;; > $body
        3 for $new in range($bound, $low, -$stride): ;; > $body
        9 for $new in range($trips): ;; > $body
        2 for $new in range($trips, $const, -$stride): ;; > $body
        1 for $new in range($small, $small, d): ;; > $body
        1 for $new in reversed(range($small, $bound, $stride)): ;; > $body
        3 for $s in range($near1 - $bound, $near1 + $tiny, $stride): ;; > $body
        2 for $s in range($near1 + $bound, $near1 - $tiny, -$stride): ;; > $body
        1 for $s in range(-$near1, $near1, $near1 // 3 | 1): ;; > $body
        3 $new = $small ;; while $new $below $bound: ;; > $steps ;; > $new += $stride
        2 $new = $bound ;; while $new $above $low: ;; > $new -= $stride ;; > $body
        3 e$new = $near1 - $bound ;; while e$new $below $near1: ;; > $steps ;; \
          > $s = e$new ;; > e$new += $stride ;; $s = e$new
        2 e$new = $near1 + $bound ;; while e$new $above $near1: ;; > e$new -= $stride ;; \
          > $body ;; $s = e$new
        2 e$new = $near1 - $bound ;; if e$new <= $near1: ;; > while True: ;; >> $steps ;; \
          >> if e$new == $near1: ;; >>> break ;; >> e$new += 1 ;; $s = e$new
        2 $new = $small ;; if $new $below $bound1: ;; > while $new != $bound1: ;; >> $steps ;; \
          >> $new += 1
        2 $new = $small ;; while True: ;; > $steps ;; > $new += $stride ;; \
          > if $new $above $bound: ;; >> break ;; > $simple
    """),
    "int": [row for row in TABLES["int"] if "$float" not in row[1] and "$element" not in row[1]],
    "num": table("1 $int"),
    "cond": table("""
        6 $i $compare $small
        2 c
        1 flag
        6 $atom $compare $atom
        2 $int $compare $int
        1 $atom & 1
        1 ($cond $logic $cond)
    """),
    "invariant": table("6 $const \n 2 n \n 3 d \n 3 k \n 1 $edge \n 1 (n * d) \n 1 (k - n)"),
    "bound": table("8 n \n 1 (n + d) \n 1 (n - 1) \n 1 (n // 2) \n 1 min(n, d) \n 4 $outer"),
    "atom": table("6 $s \n 4 $i \n 4 $invariant"),
    "first_w": words("z np.int8(120) np.uint8(250) np.int64(2**63-4) True"),
    "near": table("4 k \n 1 $edge"),
    "plus": words("+ + -"),
}

# Range checks, versioning, overlap, and loads that are forwarded or carried.
MEMORY = {
    "simple": table("""
        8 $place = $num
        4 $place $fop= $num
        3 $arr1[$i1] = $arr1[$i1 - $tiny] $fop $num
        3 $arr1[$i1 + $tiny] = $arr1[$i1] $fop $num
        3 $arr[$fixed] += $num
        1 m[$fixed, $fixed] += $num
        5 $u $fop= $num
        2 $u = $element
        1 $place1, $place2 = $place2, $place1
        1 $place1 = $num ;; $place = $num ;; $u += $place1
        2 $s += $tiny
        1 $s = $index
        1 $s1 = 1 - $s1
        1 $s1 = ($s1 + 1) % len($arr)
        1 view = $vector
        1 view, other = other, view
        1 put($arr, $index, $num)
    """),
    "compound": table("""
        5 if $cond: ;; > $body
        3 if $cond: ;; > $body ;; else: ;; > $body
        3 if $cond: ;; > $leave
        3 if $cond: ;; > $place1 = $num ;; else: ;; > $place1 = $num
        1 if $cond: ;; > $place = $num1 ;; else: ;; > $place = $num1
        1 if $cond: ;; > $place1 = x ;; elif $cond: ;; > $place1 = y
        2 if $index1 $below len($arr1): ;; > $u += $arr1[$index1]
        2 if $index1 $above 0: ;; > $arr[$index1] = $num
        1 try: ;; > $body ;; except IndexError: ;; > $simple
    """),
    "loop": [
        row
        for row in TABLES["loop"]
        if "k" not in row[1].replace("break", "") and "($num" not in row[1]
    ],
    "num": table(
        "8 $element \n 2 $u \n 1 $tiny \n 4 ($element $fop $element) \n 1 ($u * $element)"
    ),
    "cond": table("""
        4 $i $compare $small
        2 c
        4 $element $compare $num
        2 $affine $compare $bound
        1 $i & 1
        1 ($cond $logic $cond)
    """),
    "index": table("""
        16 $i
        4  $i - $tiny
        4  $i + $tiny
        3  $i + d
        2  $i $plus $i
        3  $fixed
        3  $s
        1  -$i
        1  n - 1 - $i
        1  $i // 2
        1  2 * $i
        1  $i * d
        1  $i % $bound
        1  $extreme($i + d, $small)
        1  ix[$i]
    """),
    "fixed": table("2 $bit \n 1 d \n 1 -1 \n 3 $enclosing"),
    "place": table("8 $arr[$index] \n 2 m[$index, $index] \n 1 view[$index]"),
    "bound": table("6 n \n 4 len($arr) \n 3 (n - $tiny) \n 2 (len($arr) - $tiny) \n 3 $outer"),
    "first_s": words("0 0 1 d -1"),
    "first_t": words("0 0 1 d"),
    "first_p": words("0 -1 n-1"),
    "first_u": words("a[0] a[0] x 0"),
    "plus": words("+ -"),
}

# The rules of each operator, on every pair of types.
SCALARS = {
    "simple": table("""
        8 w = $any ;; log.append(w)
        3 w $anyop= $operand
        3 $arr[$i] = $any
        2 $arr[$i] $anyop= $operand
        1 pair = ($any, $operand)
    """),
    "compound": table("""
        2 if $any: ;; > $body ;; else: ;; > $body
        1 try: ;; > $body ;; except Exception as error: ;; > log.append(error)
    """),
    "loop": table("1 for $new in range(len(a)): ;; > $body"),
    "any": table("""
        12 ($operand $anyop $operand)
        4  (($operand $anyop $operand) $anyop $operand)
        4  ($operand $compare $operand)
        2  ($unary$operand)
        2  ($given ** $exponent)
        2  ($given $shifts $amount)
        2  (($given $wrapping $given $wrapping $given) $reduce)
        1  (($given << $amount) $reduce)
        6  $function($operand)
        3  np.$dtype($operand)
        2  $binary($operand, $operand)
        1  (($operand, $operand) $compare ($operand, $operand))
        1  ($operand in ($operand, $operand))
        1  ($operand $logic $operand)
        1  len(range($given, $given, $given))
        1  len($arr[$given:$given:$given])
    """),
    "operand": table("8 $given \n 1 w"),
    "given": table("""
        4 a[$i]
        4 b[$i]
        2 z
        3 k
        2 d
        2 x
        1 c
        2 $const
        2 $edge
        1 ($literal)
        2 int($arr[$i])
        1 float($arr[$i])
        1 complex(x, y)
    """),
    "anyop": words("+ - * // % / & ^ |"),
    "wrapping": words("+ - * * ^"),
    "shifts": words("<< >>"),
    "amount": table("2 $count \n 1 (b[$i] % 70)"),
    "exponent": words("0 1 2 2 3 17 -1 0.5 d y (b[0]%5)"),
    "binary": words("min max divmod math.fmod math.pow math.atan2 math.hypot"),
    "function": words("""abs bool int float round math.floor math.ceil math.trunc math.sqrt math.log
        math.isnan math.isinf math.isfinite math.fabs math.tanh math.radians np.sqrt np.abs np.floor
        np.rint np.isnan type"""),
    "dtype": words("int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 bool_"),
}

# Call-outs, reference counts, and facts that a call-out makes stale.
OBJECTS = {
    "simple": table("""
        6 $s += $int
        3 $u += $num
        3 $place = $num
        3 held = $object
        2 held, kept = kept, held
        2 kept = held
        2 log.append($object)
        1 $s += len(log)
        2 node.x $fop= $num
        1 node.link = $object
        1 node = Node($num)
        1 $u += node.twice()
        2 G += $small
        2 bump()
        1 $s += bump()
        1 swap_table()
        2 view = $vector
        1 view, other = other, view
        1 held = [$num for _ in range($tiny)]
        1 $s += sum(r * $invariant for r in range($small))
        1 $u += (lambda r: r + $atom)($num)
        1 def add(r): ;; > nonlocal s ;; > s += r ;; add($int) ;; s += 0
        1 $s += ($s := $int)
        1 held, *kept = $object, $object, $num
        1 held = f"{$atom}"
    """),
    "object": table("""
        2 held
        1 kept
        2 $vector
        1 view
        2 node
        1 node.link
        1 None
        1 [$num, held]
        1 ($num, $arr)
        1 {$small: $num}
        1 Node($num)
        1 (held if $cond else $arr)
        1 $num
    """),
    "element": table("6 $place \n 2 TABLE[$index] \n 2 view[$index] \n 2 node.x"),
    "atom": table("6 $s \n 4 $i \n 4 $invariant \n 4 G"),
    "cond": [*TABLES["cond"], (6, "held is node"), (6, "held is None"), (3, "log")],
}

# Continuations: every way into and out of a handler, a `finally` clause and a running loop.
CONTROL = {
    "simple": table("""
        4 $s += $int
        3 log.append($int)
        2 a[$i] = $int
        2 $s = 6 // ($i - $tiny)
        1 w = $oddity
        1 w += $int
        1 del $s
        1 G += 1
        1 $s, ($s, w) = $int, both($int, $int)
        1 $s = a[$i] = $s = $int
        1 a[($s := $i)] += bump()
        1 $s = attempt($i - $tiny, log)
        1 $s += next(numbers, -1)
        1 $s += find(a, $int) + depth($small)
        1 $s = mix(q=$int, p=bump())
        1 log.append(repr(sys.exc_info()[1]))
    """),
    "compound": table("""
        6 if $cond: ;; > $leave
        2 if $cond: ;; > $body ;; else: ;; > $body
        3 try: ;; > $statement ;; > $compound ;; except $error: ;; > $body
        2 try: ;; > $body ;; except $error as w: ;; > $simple ;; > $leave ;; else: ;; > $body
        1 try: ;; > $body ;; except $error: ;; > $simple ;; > raise
        1 try: ;; > $body ;; except $error as error: ;; > raise KeyError($int) from error
        4 try: ;; > $simple ;; > $compound ;; finally: ;; > $body
        1 try: ;; > $leave ;; finally: ;; > $body
        1 try: ;; > $body ;; except $error: ;; > $body ;; finally: ;; > $body
        3 with Scope(log, $truth) as w: ;; > $simple ;; > $compound
        1 with Scope(log, $truth), Scope(log, False): ;; > $body
        1 match $int: ;; > case 1 | 2: ;; >> $body ;; > case t if $cond: ;; >> $leave
        1 assert $cond, $int
    """),
    "loop": table("""
        6 for $new in range($bound): ;; > $body
        3 for $new in range($bound): ;; > $body ;; else: ;; > $simple
        2 $new = 0 ;; while ($new := $new + 1) < $bound: ;; > $body ;; else: ;; > $simple
        2 for $new, $s in enumerate($items): ;; > $body
        1 for $s, w in zip($items, $items): ;; > $body
        2 for $s in $items: ;; > $body
    """),
    "around": table("""
        4 $loop
        2 try: ;; > $loop ;; finally: ;; > $body
        2 try: ;; > $loop ;; except $error: ;; > $body
        1 try: ;; > a[n + 9] = 0 ;; except $error: ;; > $loop
        1 try: ;; > $simple ;; finally: ;; > $loop
        1 with Scope(log, $truth): ;; > $loop ;; > $leave
    """),
    "items": words("a reversed(a) range(n) numbers (1,n,d) [d,2,n] count_to(n,log) iter(a)"),
    "int": table("6 $atom \n 1 ($int $iop $int) \n 1 ($int if $cond else w) \n 1 a[$i]"),
    "num": table("1 $int"),
    "cond": table("6 $i $compare $tiny \n 1 c \n 1 $atom $compare $int \n 1 ($cond $logic $cond)"),
    "bound": table("2 n \n 1 len(a)"),
}

THEMES = {
    "general": (6, GENERAL),
    "integers": (4, INTEGERS),
    "memory": (5, MEMORY),
    "scalars": (2, SCALARS),
    "objects": (2, OBJECTS),
    "control": (2, CONTROL),
}
