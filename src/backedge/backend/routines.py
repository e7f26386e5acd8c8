"""Integer routines that are too long to repeat at each use. Their numbers are unsigned.

They are written out here because LLVM would divide 128-bit numbers by calling a run-time library
that the process need not have.
"""

from __future__ import annotations

import platform

from backedge.backend.llvm_text import Writer

HAS_WIDE_DIVIDE = platform.machine() in ("x86_64", "AMD64")

# Divides high:low by d, where high < d, into a quotient and a remainder.
_DIVIDE_WORDS_X86 = """
define internal {i64, i64} @divide_words(i64 %high, i64 %low, i64 %d) alwaysinline {
  %pair = call {i64, i64} asm sideeffect "divq $4", "={ax},={dx},0,1,r,~{flags}"
    (i64 %low, i64 %high, i64 %d)
  ret {i64, i64} %pair
}
"""
_DIVIDE_WORDS_BY_BIT = """
define internal {i64, i64} @divide_words(i64 %high, i64 %low, i64 %d) {
start:
  br label %bit
bit:
  %left = phi i32 [64, %start], [%fewer, %bit]
  %q = phi i64 [%low, %start], [%q.next, %bit]
  %r = phi i64 [%high, %start], [%r.next, %bit]
  %r.doubled = call i64 @llvm.fshl.i64(i64 %r, i64 %q, i64 1)
  %carried = icmp slt i64 %r, 0
  %enough = icmp uge i64 %r.doubled, %d
  %goes = or i1 %carried, %enough
  %r.less = sub i64 %r.doubled, %d
  %r.next = select i1 %goes, i64 %r.less, i64 %r.doubled
  %q.doubled = shl i64 %q, 1
  %digit = zext i1 %goes to i64
  %q.next = or i64 %q.doubled, %digit
  %fewer = sub i32 %left, 1
  %more = icmp ne i32 %fewer, 0
  br i1 %more, label %bit, label %done
done:
  %half = insertvalue {i64, i64} poison, i64 %q.next, 0
  %pair = insertvalue {i64, i64} %half, i64 %r.next, 1
  ret {i64, i64} %pair
}
"""

# A divisor of one word takes two steps of long division. A longer one gives a quotient of one
# word, which its top 64 bits estimate to within 1 (Warren, Hacker's Delight, section 9-5).
_DIVIDE = """
define internal {i128, i128} @divide_wide(i128 %n, i128 %d) noinline memory(none) {
start:
  %n.top = lshr i128 %n, 64
  %n.high = trunc i128 %n.top to i64
  %n.low = trunc i128 %n to i64
  %d.top = lshr i128 %d, 64
  %d.high = trunc i128 %d.top to i64
  %d.low = trunc i128 %d to i64
  %narrow = icmp eq i64 %d.high, 0
  br i1 %narrow, label %by_word, label %estimate
by_word:
  %fits = icmp ult i64 %n.high, %d.low
  br i1 %fits, label %second, label %first
first:
  %upper = udiv i64 %n.high, %d.low
  %carry = urem i64 %n.high, %d.low
  br label %second
second:
  %q.high = phi i64 [0, %by_word], [%upper, %first]
  %high = phi i64 [%n.high, %by_word], [%carry, %first]
  %pair = call {i64, i64} @divide_words(i64 %high, i64 %n.low, i64 %d.low)
  %q.low = extractvalue {i64, i64} %pair, 0
  %r.low = extractvalue {i64, i64} %pair, 1
  %q.top = zext i64 %q.high to i128
  %q.shifted = shl i128 %q.top, 64
  %q.bottom = zext i64 %q.low to i128
  %q.word = or i128 %q.shifted, %q.bottom
  %r.word = zext i64 %r.low to i128
  br label %done
estimate:
  %zeros = call i64 @llvm.ctlz.i64(i64 %d.high, i1 true)
  %d.leading = call i64 @llvm.fshl.i64(i64 %d.high, i64 %d.low, i64 %zeros)
  %half.high = lshr i64 %n.high, 1
  %half.low = call i64 @llvm.fshl.i64(i64 %n.high, i64 %n.low, i64 63)
  %scaled.pair = call {i64, i64} @divide_words(i64 %half.high, i64 %half.low, i64 %d.leading)
  %scaled = extractvalue {i64, i64} %scaled.pair, 0
  %excess = sub i64 63, %zeros
  %at.least = lshr i64 %scaled, %excess
  %at.most = call i64 @llvm.usub.sat.i64(i64 %at.least, i64 1)
  %guess = zext i64 %at.most to i128
  %taken = mul i128 %guess, %d
  %rest = sub i128 %n, %taken
  %short = icmp uge i128 %rest, %d
  %one = zext i1 %short to i128
  %q.long = add i128 %guess, %one
  %rest.less = sub i128 %rest, %d
  %r.long = select i1 %short, i128 %rest.less, i128 %rest
  br label %done
done:
  %quotient = phi i128 [%q.word, %second], [%q.long, %estimate]
  %remainder = phi i128 [%r.word, %second], [%r.long, %estimate]
  %half = insertvalue {i128, i128} poison, i128 %quotient, 0
  %whole = insertvalue {i128, i128} %half, i128 %remainder, 1
  ret {i128, i128} %whole
}
"""

# By squaring. The base is below the modulus, so the high word of each product is too.
_POWER_MOD = """
define internal i64 @multiply_mod(i64 %a, i64 %b, i64 %m) alwaysinline {
  %a.wide = zext i64 %a to i128
  %b.wide = zext i64 %b to i128
  %product = mul i128 %a.wide, %b.wide
  %top = lshr i128 %product, 64
  %high = trunc i128 %top to i64
  %low = trunc i128 %product to i64
  %pair = call {i64, i64} @divide_words(i64 %high, i64 %low, i64 %m)
  %r = extractvalue {i64, i64} %pair, 1
  ret i64 %r
}
define internal i64 @power_mod(i64 %base, i64 %exponent, i64 %m) noinline memory(none) {
start:
  %trivial = icmp ne i64 %m, 1
  %one = zext i1 %trivial to i64
  br label %bit
bit:
  %result = phi i64 [%one, %start], [%product, %square]
  %factor = phi i64 [%base, %start], [%squared, %square]
  %bits = phi i64 [%exponent, %start], [%rest, %square]
  %odd = trunc i64 %bits to i1
  br i1 %odd, label %multiply, label %shift
multiply:
  %times = call i64 @multiply_mod(i64 %result, i64 %factor, i64 %m)
  br label %shift
shift:
  %product = phi i64 [%result, %bit], [%times, %multiply]
  %rest = lshr i64 %bits, 1
  %more = icmp ne i64 %rest, 0
  br i1 %more, label %square, label %done
square:
  %squared = call i64 @multiply_mod(i64 %factor, i64 %factor, i64 %m)
  br label %bit
done:
  ret i64 %product
}
"""

_GCD = """
define internal i64 @gcd(i64 %x, i64 %y) noinline memory(none) {
start:
  br label %test
test:
  %a = phi i64 [%x, %start], [%b, %step]
  %b = phi i64 [%y, %start], [%r, %step]
  %more = icmp ne i64 %b, 0
  br i1 %more, label %step, label %done
step:
  %r = urem i64 %a, %b
  br label %test
done:
  ret i64 %a
}
"""


def _define_divide_words(w: Writer) -> None:
    w.module.declare("llvm.fshl.i64", "i64", ["i64"] * 3)
    text = _DIVIDE_WORDS_X86 if HAS_WIDE_DIVIDE else _DIVIDE_WORDS_BY_BIT
    w.module.define_once("divide_words", text)


def divide(w: Writer, a: str, b: str) -> list[str]:
    """The quotient and remainder of two i128s."""
    _define_divide_words(w)
    w.module.declare("llvm.ctlz.i64", "i64", ["i64", "i1"])
    w.module.declare("llvm.usub.sat.i64", "i64", ["i64", "i64"])
    w.module.define_once("divide_wide", _DIVIDE)
    pair = w.invoke("{i128, i128}", "@divide_wide", f"i128 {a}", f"i128 {b}")
    return [w.let(f"extractvalue {{i128, i128}} {pair}, {index}") for index in (0, 1)]


def power_mod(w: Writer, *operands: str) -> str:
    _define_divide_words(w)
    w.module.define_once("power_mod", _POWER_MOD)
    return w.invoke("i64", "@power_mod", *[f"i64 {operand}" for operand in operands])


def gcd(w: Writer, a: str, b: str) -> str:
    w.module.define_once("gcd", _GCD)
    return w.invoke("i64", "@gcd", f"i64 {a}", f"i64 {b}")
