"""A Numba type for 16 numbers in registers, with Python's operators.

Explicit vectors fix the order of every sum, need no fast-math flag, and compile in a fraction of
the time that auto-vectorised loops take. LLVM splits them to the processor's register width.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .compiling import inline, primitive
from .pointers import pointer

LANES = 16

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"vector({element})")


SINGLES, DOUBLES, INTEGERS, MASK = map(
    VectorType, (types.float32, types.float64, types.int64, types.boolean)
)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, lanes_of(manager.lookup(vector.element).get_value_type()))


def lanes_of(element: Any, count: int = LANES) -> Any:
    return ir.VectorType(element, count)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, lanes_of(ir.IntType(32), len(picks))(picks))


def _widest(*kinds: Any) -> Any:
    """The vector type among some operands. Scalars are converted to its element type."""
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _spread(context: Any, builder: Any, vector: VectorType, kinds: Any, values: Any) -> list[Any]:
    spread = []
    for kind, value in zip(kinds, values, strict=True):
        if kind != vector:
            scalar = context.cast(builder, value, kind, vector.element)
            one = builder.insert_element(lanes_of(scalar.type)(None), scalar, ir.IntType(32)(0))
            value = shuffle(builder, one, one, [0] * LANES)
        spread.append(value)
    return spread


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    bits = 32 if isinstance(vector.element, ir.FloatType) else 64
    kind = ir.FunctionType(vector, [vector] * len(args))
    name = f"llvm.{name}.v{vector.count}f{bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _operator(function: Any, emit: Callable[..., Any], result: VectorType | None = None) -> None:
    def typer(_: Any) -> Any:
        return lambda left, right: _widest(left, right) and (result or _widest(left, right))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _widest(*signature.args)
        return emit(builder, vector, *_spread(context, builder, vector, signature.args, args))

    type_callable(function)(typer)
    for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *pair)(lower)


def _instruction(real: str, integer: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: getattr(builder, integer if vector == INTEGERS else real)(
        a, b
    )


def _comparison(sign: str) -> Callable[..., Any]:
    method = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda builder, vector, a, b: getattr(builder, method)(sign, a, b)


for _function, _real, _integer in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "and_", "and_"),
    (operator.or_, "or_", "or_"),
    (operator.lshift, "shl", "shl"),
    (operator.rshift, "lshr", "lshr"),
):
    _operator(_function, _instruction(_real, _integer))

for _function, _sign in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
    (operator.ne, "!="),
):
    _operator(_function, _comparison(_sign), MASK)


def _elementwise(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """The definition of a primitive whose scalar operands are spread over the lanes."""
    vector = _widest(*kinds) or DOUBLES

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_spread(context, builder, vector, signature.args, args))

    return (result or vector)(*kinds), generate


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@primitive
def splat(_: Any, value: Any) -> Any:
    """A float64 in every lane."""
    return _elementwise(lambda builder, value: value, None, value)


@primitive
def splat_like(_: Any, value: Any, like: Any) -> Any:
    """A number in every lane, in the precision of the number `like`."""
    vector = SINGLES if like == types.float32 else DOUBLES

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, vector, signature.args[:1], args[:1])[0]

    return vector(value, like), generate


@primitive
def magnitude(_: Any, value: Any) -> Any:
    return _elementwise(lambda builder, value: _llvm(builder, "fabs", value), None, value)


@primitive
def negated(_: Any, value: Any) -> Any:
    return _elementwise(lambda builder, value: builder.fneg(value), None, value)


@primitive
def sqrt(_: Any, value: Any) -> Any:
    return _elementwise(lambda builder, value: _llvm(builder, "sqrt", value), None, value)


@primitive
def copysign(_: Any, size: Any, sign: Any) -> Any:
    return _elementwise(lambda builder, *args: _llvm(builder, "copysign", *args), None, size, sign)


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, fused where the processor can. No kernel needs it to be."""
    return _elementwise(lambda builder, *args: _llvm(builder, "fmuladd", *args), None, a, b, c)


@primitive
def at_most(_: Any, value: Any, limit: Any) -> Any:
    """The smaller of two. A NaN value is kept, and a NaN limit ignored."""
    return _elementwise(_smaller, None, value, limit)


@primitive
def at_least(_: Any, value: Any, limit: Any) -> Any:
    """The larger of two. A NaN value is kept, and a NaN limit ignored."""
    return _elementwise(_larger, None, value, limit)


@primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    vector = _widest(chosen, other) or DOUBLES

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _spread(context, builder, vector, signature.args[1:], args[1:])
        return builder.select(args[0], *values)

    return vector(mask, chosen, other), generate


@primitive
def bits(_: Any, value: Any) -> Any:
    integers = lanes_of(ir.IntType(64))
    return _elementwise(lambda builder, value: builder.bitcast(value, integers), INTEGERS, value)


@primitive
def from_bits(_: Any, value: Any) -> Any:
    doubles = lanes_of(ir.DoubleType())
    return _elementwise(lambda builder, value: builder.bitcast(value, doubles), DOUBLES, value)


@primitive
def as_exponent(_: Any, value: Any) -> Any:
    """The power of two whose exponent field is the low bits of a value's fraction."""

    def emit(builder: Any, vector: Any) -> Any:
        width, fraction = (32, 23) if value == SINGLES else (64, 52)
        integers = lanes_of(ir.IntType(width))
        shifted = builder.shl(builder.bitcast(vector, integers), integers([fraction] * LANES))
        return builder.bitcast(shifted, vector.type)

    return _elementwise(emit, None, value)


@primitive
def unseen(_: Any, value: Any, start: Any, columns: Any, other: Any) -> Any:
    """A row's vector, with `other` in lanes that the vector before it had or that pass the end.

    The vector is the one at column `start`, moved back if need be to end where the row does.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, start, columns = args[:3]
        is_ragged = builder.icmp_signed(">", start, builder.sub(columns, start.type(LANES)))
        whole = builder.block
        with builder.if_then(is_ragged, likely=False):
            keep_branch(builder)
            integers, left = lanes_of(ir.IntType(32)), builder.sub(columns, start)
            one = builder.insert_element(
                integers(None), builder.trunc(left, integers.element), integers.element(0)
            )
            rising = list(range(LANES))
            is_first = builder.icmp_signed("==", start, start.type(0))
            ranks = builder.select(is_first, integers(rising), integers(rising[::-1]))
            new = builder.icmp_signed("<", ranks, shuffle(builder, one, one, [0] * LANES))
            (filler,) = _spread(context, builder, value, signature.args[3:], args[3:])
            masked, partial = builder.select(new, vector, filler), builder.block
        merged = builder.phi(vector.type)
        merged.add_incoming(vector, whole)
        merged.add_incoming(masked, partial)
        return merged

    return value(value, types.int64, types.int64, other), generate


def keep_branch(builder: Any) -> None:
    """Stop LLVM from merging the current block with another, or running it unconditionally."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@primitive
def lane_numbers(_: Any) -> Any:
    numbers = lanes_of(ir.DoubleType())([float(lane) for lane in range(LANES)])
    return DOUBLES(), lambda *_: numbers


@primitive
def any_lane(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        packed = builder.bitcast(args[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", packed, packed.type(0))

    return types.boolean(mask), generate


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value = args[0]
            while half := value.type.count // 2:
                low = shuffle(builder, value, value, list(range(half)))
                high = shuffle(builder, value, value, list(range(half, 2 * half)))
                value = combine(builder, low, high)
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.element(vector), generate

    return primitive(reduce)


lane_sum = _across(lambda builder, a, b: builder.fadd(a, b))
lane_max = _across(_larger)
lane_min = _across(_smaller)


@primitive
def get(_: Any, address: Any) -> Any:
    """The float64 vector at an address."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(pointer(builder, args[0], lanes_of(ir.DoubleType())), align=8)

    return DOUBLES(types.int64), generate


@primitive
def put(_: Any, address: Any, value: Any) -> Any:
    """Write a float64 vector, or one number in every lane, at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,) = _spread(context, builder, DOUBLES, signature.args[1:], args[1:])
        builder.store(vector, pointer(builder, args[0], vector.type), align=8)
        return context.get_dummy_value()

    return types.void(types.int64, value), generate


@inline
def two_sum(total: Vector, addend: Vector) -> tuple[Vector, Vector]:
    """A rounded sum and its rounding error, which is 0 if the sum is not finite."""
    rounded = total + addend
    share = rounded - total
    error = (total - (rounded - share)) + (addend - share)
    return rounded, where(magnitude(error) < math.inf, error, 0.0)
