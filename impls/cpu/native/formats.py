"""Loads and stores vectors of the four dtypes, converting in registers.

A format is an ordinary argument. Where it is constant, LLVM keeps only its branch.
"""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiling import features, inline, primitive
from .pointers import WORD, pointer, prefetch
from .vectors import DOUBLES, LANES, SINGLES, keep_branch, lanes_of, shuffle

FLOAT32, FLOAT64, FLOAT16, BFLOAT16 = range(4)
CODES = {"f": FLOAT32, "d": FLOAT64, "e": FLOAT16, "E": BFLOAT16}  # By the dtype's `char`.

_INT = ir.IntType(32)
_SHORTS, _INTS = lanes_of(ir.IntType(16)), lanes_of(_INT)
_SINGLES, _DOUBLES = lanes_of(ir.FloatType()), lanes_of(ir.DoubleType())
_STORED = {FLOAT32: _SINGLES, FLOAT64: _DOUBLES, FLOAT16: _SHORTS, BFLOAT16: _SHORTS}


class _Half(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "half"


@inline
def itemsize(format: int) -> int:
    return 4 if format == FLOAT32 else 8 if format == FLOAT64 else 2


@inline
def lane_format(format: int) -> int:
    """The format in which the fused operators compute."""
    return FLOAT64 if format == FLOAT64 else FLOAT32


@inline
def fetch(address: int, format: int) -> None:
    """Prefetch a vector."""
    prefetch(address)
    if format == FLOAT64:
        prefetch(address + 64)


def _converts_float16() -> bool:
    """Without an instruction for it, LLVM would call a library that Numba does not link."""
    return platform.machine().lower() in ("aarch64", "arm64") or "+f16c" in features().split(",")


def _all(vector: Any, value: float) -> Any:
    return vector([value] * LANES)


def _from_float16(builder: Any, shorts: Any) -> Any:
    if _converts_float16():
        return builder.fpext(builder.bitcast(shorts, lanes_of(_Half())), _SINGLES)
    wide = builder.zext(shorts, _INTS)
    size = builder.shl(builder.and_(wide, _all(_INTS, 0x7FFF)), _all(_INTS, 13))
    finite = builder.fmul(builder.bitcast(size, _SINGLES), _all(_SINGLES, 2.0**112))
    size = builder.select(
        builder.icmp_unsigned("<", size, _all(_INTS, 0x7C00 << 13)),
        builder.bitcast(finite, _INTS),
        builder.or_(size, _all(_INTS, 0x7F800000)),
    )
    sign = builder.shl(builder.and_(wide, _all(_INTS, 0x8000)), _all(_INTS, 16))
    return builder.bitcast(builder.or_(size, sign), _SINGLES)


def _to_float16(builder: Any, singles: Any) -> Any:
    if _converts_float16():
        return builder.bitcast(builder.fptrunc(singles, lanes_of(_Half())), _SHORTS)
    wide = builder.bitcast(singles, _INTS)
    size = builder.and_(wide, _all(_INTS, 0x7FFFFFFF))
    result = _rounded_shift(builder, builder.sub(size, _all(_INTS, 112 << 23)), 13)
    # Adding 0.5 rounds to a multiple of 2^-24, which is a subnormal float16's last place.
    aligned = builder.fadd(builder.bitcast(size, _SINGLES), _all(_SINGLES, 0.5))
    subnormal = builder.sub(builder.bitcast(aligned, _INTS), _all(_INTS, 126 << 23))
    for sign, limit, special in (
        ("<", 113 << 23, subnormal),
        (">=", 143 << 23, _all(_INTS, 0x7C00)),
        (">", 255 << 23, _all(_INTS, 0x7E00)),
    ):
        applies = builder.icmp_unsigned(sign, size, _all(_INTS, limit))
        result = builder.select(applies, special, result)
    negative = builder.and_(builder.lshr(wide, _all(_INTS, 16)), _all(_INTS, 0x8000))
    return builder.trunc(builder.or_(result, negative), _SHORTS)


def _from_bfloat16(builder: Any, shorts: Any) -> Any:
    return builder.bitcast(builder.shl(builder.zext(shorts, _INTS), _all(_INTS, 16)), _SINGLES)


def _to_bfloat16(builder: Any, singles: Any, ties_to_even: bool) -> Any:
    wide, is_nan = builder.bitcast(singles, _INTS), builder.fcmp_unordered("!=", singles, singles)
    if ties_to_even:
        rounded = builder.select(is_nan, _all(_INTS, 0x7FC0), _rounded_shift(builder, wide, 16))
    else:  # Arithmetic sets a NaN's highest fraction bit, so its upper half is a NaN too.
        raised = builder.select(is_nan, wide, builder.add(wide, _all(_INTS, 0x8000)))
        rounded = builder.lshr(raised, _all(_INTS, 16))
    return builder.trunc(rounded, _SHORTS)


def _rounded_shift(builder: Any, wide: Any, places: int) -> Any:
    """Drop the low bits of integers, rounding to nearest and ties to even."""
    odd = builder.and_(builder.lshr(wide, _all(_INTS, places)), _all(_INTS, 1))
    half = builder.add(odd, _all(_INTS, (1 << (places - 1)) - 1))
    return builder.lshr(builder.add(wide, half), _all(_INTS, places))


def _resized(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    return (builder.fpext if vector == _DOUBLES else builder.fptrunc)(value, vector)


def _decoded(builder: Any, stored: Any, format: int) -> Any:
    if format in (FLOAT32, FLOAT64):
        return stored
    return (_from_float16 if format == FLOAT16 else _from_bfloat16)(builder, stored)


def _encoded(builder: Any, value: Any, format: int, ties_to_even: bool = True) -> Any:
    value = _resized(builder, value, _DOUBLES if format == FLOAT64 else _SINGLES)
    if format in (FLOAT32, FLOAT64):
        return value
    if format == FLOAT16:
        return _to_float16(builder, value)
    return _to_bfloat16(builder, value, ties_to_even)


def _read(builder: Any, address: Any, format: int) -> Any:
    stored = builder.load(pointer(builder, address, _STORED[format]), align=1)
    return _decoded(builder, stored, format)


def _switch(builder: Any, format: Any, emit: Callable[[int], Any]) -> Any:
    """Emit one branch for each format, and merge their values if they have any."""
    blocks = [builder.append_basic_block() for _ in _STORED]
    end = builder.append_basic_block()
    switch = builder.switch(format, blocks[0])
    results = []
    for code, block in enumerate(blocks):
        if code:
            switch.add_case(WORD(code), block)
        builder.position_at_end(block)
        results.append((emit(code), builder.block))
        builder.branch(end)
    builder.position_at_end(end)
    if results[0][0] is None:
        return None
    merged = builder.phi(results[0][0].type)
    for value, block in results:
        merged.add_incoming(value, block)
    return merged


def _lanes_like(number: Any) -> tuple[Any, Any]:
    return (SINGLES, _SINGLES) if number == types.float32 else (DOUBLES, _DOUBLES)


@primitive
def load(_: Any, address: Any, format: Any, like: Any) -> Any:
    """The vector at an address, in the precision of the number `like`."""
    result, vector = _lanes_like(like)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def emit(code: int) -> Any:
            return _resized(builder, _read(builder, args[0], code), vector)

        return _switch(builder, args[1], emit)

    return result(types.int64, types.int64, like), generate


@primitive
def converted(_: Any, value: Any, like: Any) -> Any:
    """A vector in the precision of the number `like`."""
    result, vector = _lanes_like(like)
    return result(value, like), lambda context, builder, _, args: _resized(builder, args[0], vector)


@primitive
def load_first(_: Any, address: Any, count: Any, format: Any) -> Any:
    """Up to a vector of elements as float64, with zeros after them. No more memory is touched."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limit = builder.insert_element(_INTS(None), builder.trunc(args[1], _INT), _INT(0))
        limits = shuffle(builder, limit, limit, [0] * LANES)
        mask = builder.icmp_signed("<", _INTS(list(range(LANES))), limits)

        def emit(code: int) -> Any:
            vector, name = _STORED[code], ("f32", "f64", "i16", "i16")[code]
            operands = [pointer(builder, args[0], vector), _INT(1), mask, vector(None)]
            kind = ir.FunctionType(vector, [operand.type for operand in operands])
            name = f"llvm.masked.load.v{LANES}{name}.p0"
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            stored = builder.call(function, operands)
            return _resized(builder, _decoded(builder, stored, code), _DOUBLES)

        return _switch(builder, args[2], emit)

    return DOUBLES(types.int64, types.int64, types.int64), generate


@primitive
def load_one(_: Any, address: Any, format: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def emit(code: int) -> Any:
            one = builder.load(pointer(builder, args[0], _STORED[code].element), align=1)
            stored = builder.insert_element(_STORED[code](None), one, _INT(0))
            wide = _resized(builder, _decoded(builder, stored, code), _DOUBLES)
            return builder.extract_element(wide, _INT(0))

        return _switch(builder, args[1], emit)

    return types.float64(types.int64, types.int64), generate


@primitive
def store_one(_: Any, address: Any, value: Any, format: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def emit(code: int) -> None:
            wide = builder.insert_element(_DOUBLES(None), args[1], _INT(0))
            one = builder.extract_element(_encoded(builder, wide, code), _INT(0))
            builder.store(one, pointer(builder, args[0], one.type), align=1)

        _switch(builder, args[2], emit)
        return context.get_dummy_value()

    return types.void(types.int64, types.float64, types.int64), generate


@primitive
def load_difference(_: Any, left: Any, right: Any, format: Any) -> Any:
    """One vector minus another, as float64. Narrower formats subtract in float32."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def emit(code: int) -> Any:
            difference = builder.fsub(_read(builder, args[0], code), _read(builder, args[1], code))
            return _resized(builder, difference, _DOUBLES)

        return _switch(builder, args[2], emit)

    return DOUBLES(types.int64, types.int64, types.int64), generate


def _storing(ties_to_even: bool) -> Callable[..., Any]:
    def store(_: Any, address: Any, value: Any, format: Any, streaming: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            def emit(code: int) -> None:
                _write(builder, args[0], _encoded(builder, args[1], code, ties_to_even), args[3])

            _switch(builder, args[2], emit)
            return context.get_dummy_value()

        return types.void(types.int64, value, types.int64, types.boolean), generate

    return primitive(store)


def _write(builder: Any, address: Any, stored: Any, streaming: Any) -> None:
    target = pointer(builder, address, stored.type)
    alignment = 2 * LANES if stored.type == _SHORTS else 64
    aligned = builder.icmp_unsigned("==", builder.and_(address, WORD(alignment - 1)), WORD(0))
    with builder.if_else(builder.and_(streaming, aligned)) as (streamed, cached):
        with streamed:
            hint = builder.module.add_metadata([ir.IntType(32)(1)])
            builder.store(stored, target, align=alignment).set_metadata("nontemporal", hint)
            keep_branch(builder)  # Merging the two stores would drop the hint.
        with cached:
            builder.store(stored, target, align=1)


# Round and write a vector. Streaming bypasses the cache, at addresses that are aligned.
store = _storing(ties_to_even=True)
# The same for a value that earlier roundings have moved, whose ties are accidents. In bfloat16 they
# go away from zero, which takes half the instructions.
store_inexact = _storing(ties_to_even=False)
