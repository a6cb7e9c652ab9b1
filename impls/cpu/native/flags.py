"""Learns from the processor's floating-point flags whether a fast loop overflowed or underflowed.

The loop itself then needs no test, and what it got wrong is done again by a careful one.
"""

import ctypes
import sys
from functools import cache

from .compiling import inline
from .formats import FLOAT16
from .pointers import call
from .records import as_plan


@cache
def flag_fields(format: int) -> dict[str, int]:
    """The fields of a plan that `clear_flags` and `left_range` read."""
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)

    def raised_by(factor: float) -> int:
        """The flags that squaring a number raises. Each processor numbers them differently."""
        library.feclearexcept(-1)
        factor *= factor
        return int(library.fetestexcept(-1))

    inexact, overflow, underflow = map(raised_by, (0.1, 1e300, 1e-300))
    # Nothing that underflows float32 shows in float16, whose own underflow is commonplace.
    watched = overflow if format == FLOAT16 else overflow | underflow
    return {
        "clear_flags": ctypes.cast(library.feclearexcept, ctypes.c_void_p).value or 0,
        "test_flags": ctypes.cast(library.fetestexcept, ctypes.c_void_p).value or 0,
        "range_flags": watched & ~inexact,
    }


@inline
def left_range(address: int) -> bool:
    """Whether this thread has overflowed or underflowed since `clear_flags`."""
    plan = as_plan(address)
    return bool(call(plan.test_flags, plan.range_flags) & plan.range_flags)


@inline
def clear_flags(address: int) -> None:
    if left_range(address):  # Testing is far cheaper than clearing.
        call(as_plan(address).clear_flags, as_plan(address).range_flags)
