"""Machine types. What Python type a value stands for is the front end's business."""

import math
import struct


class Ty:
    """A machine type. Each exists once, so compare with `is`."""

    __slots__ = ("bits", "is_float", "is_int", "max", "min", "name")

    def __init__(self, name: str, bits: int = 0) -> None:
        self.name = name
        self.bits = bits
        self.is_int = name[0] == "i"
        self.is_float = name[0] == "f"
        # Integers are held as signed numbers, except that a truth value is 0 or 1.
        self.min = -(1 << bits - 1) if bits > 1 else 0
        self.max = (1 << bits - 1) - 1 if bits > 1 else 1

    def __repr__(self) -> str:
        return self.name

    def wrap(self, number: int) -> int:
        """The value of this integer type with the same low bits as `number`."""
        return (number - self.min) % (1 << self.bits) + self.min

    def unsigned(self, number: int) -> int:
        return number % (1 << self.bits)

    def fits(self, number: int) -> bool:
        return self.min <= number <= self.max

    def round(self, number: float) -> float:
        """The nearest value of this float type."""
        if self is F64:
            return number
        try:
            return float(struct.unpack("=f", struct.pack("=f", number))[0])
        except OverflowError:
            return math.copysign(math.inf, number)


I1 = Ty("i1", 1)
I8 = Ty("i8", 8)
I16 = Ty("i16", 16)
I32 = Ty("i32", 32)
I64 = Ty("i64", 64)
I128 = Ty("i128", 128)
F32 = Ty("f32", 32)
F64 = Ty("f64", 64)
PTR = Ty("ptr", 64)  # An address that owns nothing.
OBJ = Ty("obj", 64)  # A counted reference to a Python object, or null.
STATE = Ty("state")
VOID = Ty("void")

TYPES = {t.name: t for t in (I1, I8, I16, I32, I64, I128, F32, F64, PTR, OBJ, STATE, VOID)}
