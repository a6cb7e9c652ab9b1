"""What compiled kernels are made of: mathematical functions, and loops over tuples.

A loop over a tuple is unrolled as its code is generated, so the tuple stays in registers.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from ..kernel import Function
from .gpu_memory import Typed, assembly, loader, read, storer, write
from .gpu_packets import holder, opener, packer, pointer, prefetcher

__all__ = [
    "holder",
    "loader",
    "opener",
    "packer",
    "pointer",
    "prefetcher",
    "read",
    "storer",
    "write",
]

exp: Function = math.exp
log: Function = math.log
log1p: Function = math.log1p
sqrt: Function = math.sqrt
frexp: Function = math.frexp
ldexp: Function = math.ldexp


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    jitted: Function = cuda.jit(function, device=True, forceinline=True, lto=False)
    return jitted


def _intrinsic(definition: Function) -> Function:
    function: Function = intrinsic(definition)
    return function


def _instruction(name: str) -> Function:
    """One instruction on a float32. Any other argument is a mistake, and does not compile."""

    def apply(typing: Any, x: Any) -> Typed | None:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return assembly(builder, f"{name}.f32 $0, $1;", "=f,f", ir.FloatType(), *values)

        return (x(x), generate) if x == types.float32 else None

    return _intrinsic(apply)


# The special-function unit. Each is within 2 ulps, or for log2 near 1 within 2^-22, and takes a
# subnormal argument or result for 0.
exp2, log2 = _instruction("ex2.approx.ftz"), _instruction("lg2.approx.ftz")
reciprocal, rsqrt = _instruction("rcp.approx.ftz"), _instruction("rsqrt.approx.ftz")

copysign: Function = math.copysign
# Unlike a conditional expression, this does not tempt the compiler into a branch.
select = device(lambda condition, chosen, other: cuda.selp(condition, chosen, other))


@_intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Typed:
    """The larger of two float32, or NaN if either is."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return assembly(builder, "max.NaN.f32 $0, $1, $2;", "=f,f,f", ir.FloatType(), *values)

    return types.float32(types.float32, types.float32), generate


class _Callee:
    """A device function, typed for some arguments, that an intrinsic calls."""

    def __init__(self, typing: Any, function: Function, *kinds: Any) -> None:
        self.function, self.kinds = typing.resolve_value_type(function), kinds
        self.signature = typing.resolve_function_type(self.function, kinds, {})
        self.result = self.signature.return_type

    def __call__(self, context: Any, builder: Any, *values: Any) -> Any:
        given = zip(values, self.kinds, self.signature.args, strict=True)
        arguments = [context.cast(builder, *argument) for argument in given]
        return context.get_function(self.function, self.signature)(builder, arguments)


@cache
def mapped(function: Function) -> Function:
    """`apply(first, second, items)`: the tuple of `function(first, second, item)`."""

    def apply(typing: Any, first: Any, second: Any, items: Any) -> Typed:
        callee = _Callee(typing, function, first, second, items[0])
        result = types.UniTuple(callee.result, len(items))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            members = [builder.extract_value(values[2], i) for i in range(len(items))]
            results = [callee(context, builder, *values[:2], member) for member in members]
            return context.make_tuple(builder, result, results)

        return result(first, second, items), generate

    return _intrinsic(apply)


@cache
def reduced(merge: Function) -> Function:
    """`reduce(args, items)`: 2**n items, joined in a binary tree by `merge(args, a, b)`."""

    def reduce(typing: Any, args: Any, items: Any) -> Typed:
        callee = _Callee(typing, merge, args, items[0], items[0])
        if callee.result != items[0]:
            raise TypeError(f"merging two {items[0]} gives {callee.result}")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            level = [builder.extract_value(values[1], i) for i in range(len(items))]
            while len(level) > 1:
                pairs = zip(level[::2], level[1::2], strict=True)
                level = [callee(context, builder, values[0], *pair) for pair in pairs]
            return level[0]

        return items[0](args, items), generate

    return _intrinsic(reduce)


@cache
def chained(function: Function) -> Function:
    """`chain(first, second, carried, items)`: `function(first, second, carried, item)` in turn.

    Each call gives the next one's `carried`.
    """

    def chain(typing: Any, first: Any, second: Any, carried: Any, items: Any) -> Typed:
        callee = _Callee(typing, function, first, second, carried, items[0])
        if callee.result != carried:
            raise TypeError(f"carrying {carried} gives {callee.result}")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[2]
            for i in range(len(items)):
                item = builder.extract_value(values[3], i)
                value = callee(context, builder, *values[:2], value, item)
            return value

        return carried(first, second, carried, items), generate

    return _intrinsic(chain)


@_intrinsic
def zipped(typing: Any, left: Any, right: Any) -> Typed:
    """The pairs of two tuples of one length, each of which has members of one type."""
    pair = types.BaseTuple.from_types([left[0], right[0]])
    result = types.UniTuple(pair, len(left))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        members = ([builder.extract_value(side, i) for side in values] for i in range(len(left)))
        pairs = [context.make_tuple(builder, pair, both) for both in members]
        return context.make_tuple(builder, result, pairs)

    return result(left, right), generate


def leafwise(function: Function, total: bool = False) -> Function:
    """`apply(context, tree)`: nested tuples, with `function(context, i, x)` for the i-th float x.

    With `total`, it gives the float32 sum of those results.
    """

    def apply(typing: Any, shared: Any, tree: Any) -> Typed:
        def callee(kind: Any) -> _Callee:
            return _Callee(typing, function, shared, types.int64, kind)

        def retyped(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return types.BaseTuple.from_types([retyped(child) for child in kind])
            return callee(kind).result if isinstance(kind, types.Float) else kind

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            results: list[Any] = []

            def visit(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.BaseTuple):
                    children: Sequence[Any] = [
                        visit(child, builder.extract_value(value, i))
                        for i, child in enumerate(kind)
                    ]
                    return context.make_tuple(builder, retyped(kind), children)
                if not isinstance(kind, types.Float):
                    return value
                number = context.get_constant(types.int64, len(results))
                results.append(callee(kind)(context, builder, values[0], number, value))
                return results[-1]

            rebuilt = visit(tree, values[1])
            if not total:
                return rebuilt
            so_far = context.get_constant(types.float32, -0.0)  # Adding -0 compiles to nothing.
            for result in results:
                so_far = builder.fadd(so_far, result)
            return so_far

        rebuilt_type = retyped(tree)
        return (types.float32 if total else rebuilt_type)(shared, tree), generate

    return _intrinsic(apply)
