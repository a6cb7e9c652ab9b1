"""What compiled kernels are made of: mathematical functions, shuffles, and loops over tuples.

A loop over a tuple is unrolled as its code is generated, so the tuple stays in registers.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

from ..kernel import Function, Value
from .gpu_memory import Typed, loader, read, storer, write

__all__ = ["loader", "read", "storer", "write"]

WARP = 32
_EVERY_LANE = 0xFFFFFFFF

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


_shuffle_each = leafwise(device(lambda mask, i, x: cuda.shfl_xor_sync(_EVERY_LANE, x, mask)))


@device
def shuffle(state: Value, mask: int) -> Value:
    """The state of the thread whose number is this one's xor `mask`. The whole warp must call."""
    return _shuffle_each(mask, state)
