"""Loads, stores and mathematical functions, for kernels that are compiled."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from ..kernel import Function

exp: Function = math.exp
log: Function = math.log
log1p: Function = math.log1p
sqrt: Function = math.sqrt
frexp: Function = math.frexp
ldexp: Function = math.ldexp

# Numba's own float16 casts are C++ that it compiles and links into every kernel. These are one
# instruction each, and leave the PTX self-contained.
_TO_HALF = {
    types.float32: ("cvt.rn.f16.f32 $0, $1;", "=h,f"),
    types.float64: ("cvt.rn.f16.f64 $0, $1;", "=h,d"),
}
_FROM_HALF = ("cvt.f32.f16 $0, $1;", "=f,h")


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    jitted: Function = cuda.jit(function, device=True, forceinline=True, lto=False)
    return jitted


def _convert(builder: Any, instruction: tuple[str, str], value: Any, result: Any) -> Any:
    return builder.call(ir.InlineAsm(ir.FunctionType(result, [value.type]), *instruction), [value])


def _address(context: Any, builder: Any, view: Any, at_type: Any, at: Any) -> Any:
    indices = [(at, at_type)]
    if isinstance(at_type, types.BaseTuple):
        indices = [(builder.extract_value(at, i), kind) for i, kind in enumerate(at_type)]
    offset = ir.Constant(ir.IntType(64), 0)
    for field, (index, kind) in enumerate(indices, start=4 - len(indices)):
        index = context.cast(builder, index, kind, types.int64)
        offset = builder.add(offset, builder.mul(index, builder.extract_value(view, field)))
    return builder.gep(builder.extract_value(view, 0), [offset])


def _read(typing: Any, view: Any, at: Any) -> tuple[Any, Callable[..., Any]]:
    """The element of a View at an index or a tuple of them. float16 comes as float32."""
    half = view[0].dtype == types.float16

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, arguments[0], at, arguments[1]))
        return _convert(builder, _FROM_HALF, value, ir.FloatType()) if half else value

    return (types.float32 if half else view[0].dtype)(view, at), generate


def _write(typing: Any, view: Any, at: Any, value: Any) -> tuple[Any, Callable[..., Any]]:
    """Store a value in a View, rounded once."""
    element = view[0].dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if element == types.float16:
            stored = _convert(builder, _TO_HALF[value], arguments[2], ir.IntType(16))
        else:
            stored = context.cast(builder, arguments[2], value, element)
        builder.store(stored, _address(context, builder, arguments[0], at, arguments[1]))
        return context.get_dummy_value()

    return types.void(view, at, value), generate


read: Function = intrinsic(_read)
write: Function = intrinsic(_write)
