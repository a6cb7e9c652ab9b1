"""Loads and stores of elements and of 128-bit packets, as Numba intrinsics.

A 16-bit element is loaded as float32. Numba's own 16-bit casts are C++ that it compiles and links
into every kernel. These are one instruction each, and leave the PTX self-contained.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import intrinsic

from ..kernel import PACKET_BYTES, PLACE, Function

BFLOAT16_BITS = types.uint16  # What a kernel's pointer to bfloat16 points to.

_HALF, _WORD, _LONG, _FLOAT = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_NAMES = {types.float16: "f16", BFLOAT16_BITS: "bf16"}
# Two float32 become one word, with the first in its low half.
_PACK = {
    types.float16: "{.reg .b16 a, b; cvt.rn.f16.f32 a, $1; cvt.rn.f16.f32 b, $2; "
    "mov.b32 $0, {a, b};}",
    BFLOAT16_BITS: "cvt.rn.bf16x2.f32 $0, $2, $1;",
}

Typed = tuple[Any, Callable[..., Any]]  # What an intrinsic gives: a signature, and its code.


def assembly(
    builder: Any, text: str, constraints: str, result: Any, *values: Any, volatile: bool = False
) -> Any:
    """Inline PTX. LLVM neither moves a `volatile` one nor merges it with its like."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        ir.InlineAsm(kind, text, constraints, volatile),
        values,
        attrs=() if volatile else ("readnone", "nounwind"),
    )


def _loaded_type(view: Any) -> Any:
    return types.float32 if view[0].dtype in _NAMES else view[0].dtype


def _from_storage(builder: Any, element: Any, value: Any) -> Any:
    if element == types.float16:
        return assembly(builder, "cvt.f32.f16 $0, $1;", "=f,h", _FLOAT, value)
    if element == BFLOAT16_BITS:
        return builder.bitcast(builder.shl(builder.zext(value, _WORD), _WORD(16)), _FLOAT)
    return value


def _to_storage(context: Any, builder: Any, element: Any, value: Any, kind: Any) -> Any:
    if element not in _NAMES:
        return context.cast(builder, value, kind, element)
    if (element, kind) == (types.float16, types.float64):
        return assembly(builder, "cvt.rn.f16.f64 $0, $1;", "=h,d", _HALF, value)
    # Before sm_90, float64 reaches bfloat16 only by way of float32.
    value = context.cast(builder, value, kind, types.float32)
    return assembly(builder, f"cvt.rn.{_NAMES[element]}.f32 $0, $1;", "=h,f", _HALF, value)


def members_of(builder: Any, value: Any, count: int) -> list[Any]:
    return [builder.extract_value(value, i) for i in range(count)]


def indices_of(context: Any, builder: Any, kind: Any, at: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, at, kind, types.int64)]
    pairs = zip(members_of(builder, at, len(kind)), kind, strict=True)
    return [context.cast(builder, index, own, types.int64) for index, own in pairs]


def address_of(builder: Any, view: Any, indices: Sequence[Any], contiguous: bool = False) -> Any:
    data, *strides = members_of(builder, view, 4)
    if contiguous:
        strides[-1] = _LONG(1)
    offset = _LONG(0)
    for index, stride in zip(indices, strides[-len(indices) :], strict=True):
        offset = builder.add(offset, builder.mul(index, stride))
    return builder.gep(data, [offset])


def _read(typing: Any, view: Any, at: Any) -> Typed:
    """The element of a View at an index or a tuple of them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(builder, values[0], indices_of(context, builder, at, values[1]))
        return _from_storage(builder, view[0].dtype, builder.load(address))

    return _loaded_type(view)(view, at), generate


def _write(typing: Any, view: Any, at: Any, value: Any) -> Typed:
    """Store a value in a View, rounded to nearest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(builder, values[0], indices_of(context, builder, at, values[1]))
        builder.store(_to_storage(context, builder, view[0].dtype, values[2], value), address)
        return context.get_dummy_value()

    return types.void(view, at, value), generate


read: Function = intrinsic(_read)
write: Function = intrinsic(_write)


def _vectors(builder: Any, address: Any, element: Any, width: int) -> list[Any]:
    """Pointers to the 128-bit vectors of a packet. A float32 weight beside 16-bit data has two."""
    lane = _WORD if element in _NAMES else address.type.pointee
    vector = ir.VectorType(lane, PACKET_BYTES * 8 // max(element.bitwidth, 32))
    first = builder.bitcast(address, vector.as_pointer(address.type.addrspace))
    count = width * element.bitwidth // (8 * PACKET_BYTES)
    return [builder.gep(first, [_LONG(i)]) for i in range(count)]


def load_lanes(builder: Any, address: Any, element: Any, width: int) -> list[Any]:
    """A packet as it lies in registers, with two 16-bit elements to a word."""
    pointers = _vectors(builder, address, element, width)
    vectors = [builder.load(pointer, align=PACKET_BYTES) for pointer in pointers]
    return [builder.extract_element(v, _WORD(i)) for v in vectors for i in range(v.type.count)]


def unpack(builder: Any, element: Any, lanes: list[Any]) -> list[Any]:
    if element == BFLOAT16_BITS:
        upper = _WORD(-1 << 16)
        pairs = [(builder.shl(word, _WORD(16)), builder.and_(word, upper)) for word in lanes]
        return [builder.bitcast(half, _FLOAT) for pair in pairs for half in pair]
    if element in _NAMES:
        halves = [builder.lshr(word, _WORD(shift)) for word in lanes for shift in (0, 16)]
        return [_from_storage(builder, element, builder.trunc(half, _HALF)) for half in halves]
    return lanes


def _load_packet(builder: Any, address: Any, element: Any, width: int) -> list[Any]:
    if width == 1:
        return [_from_storage(builder, element, builder.load(address))]
    return unpack(builder, element, load_lanes(builder, address, element, width))


def store_packet(
    context: Any, builder: Any, address: Any, element: Any, values: list[Any], kind: Any
) -> None:
    if len(values) == 1:
        builder.store(_to_storage(context, builder, element, values[0], kind), address)
        return
    wanted = types.float32 if element in _NAMES else element
    lanes = [context.cast(builder, value, kind, wanted) for value in values]
    if element in _NAMES:
        pairs = zip(lanes[::2], lanes[1::2], strict=True)
        lanes = [assembly(builder, _PACK[element], "=r,f,f", _WORD, *pair) for pair in pairs]
    remaining = iter(lanes)
    for pointer in _vectors(builder, address, element, len(values)):
        vector = ir.Constant(pointer.type.pointee, ir.Undefined)
        for i in range(vector.type.count):
            vector = builder.insert_element(vector, next(remaining), _WORD(i))
        builder.store(vector, pointer, align=PACKET_BYTES)


def if_present(builder: Any, field: str, view: Any, action: Callable[[], list[Any]]) -> list[Any]:
    """Generate an action. If an optional field is absent, it is skipped and its values are 0."""
    if not field.endswith("?"):
        return action()
    address, before = builder.ptrtoint(builder.extract_value(view, 0), _LONG), builder.block
    with builder.if_then(builder.icmp_unsigned("!=", address, _LONG(0))):
        values, inside = action(), builder.block
    merged = [builder.phi(value.type) for value in values]
    for phi, value in zip(merged, values, strict=True):
        phi.add_incoming(value, inside)
        phi.add_incoming(value.type(0), before)
    return merged


def _starts(builder: Any, at: list[Any], step: Any, count: int) -> list[list[Any]]:
    return [[*at[:2], builder.add(at[2], builder.mul(step, _LONG(i)))] for i in range(count)]


@cache
def loader(fields: tuple[str, ...], width: int, count: int) -> Function:
    """`load(args, row, at, step)`: `count` packets of `width` elements, starting `step` apart.

    The result has an item for each element: a tuple with each field's value, or the one value.
    """

    def load(typing: Any, args: Any, row: Any, at: Any, step: Any) -> Typed:
        numbers = {name: args.fields.index(name.rstrip("?")) for name in fields if name != PLACE}
        kinds = [
            types.int64 if name == PLACE else _loaded_type(args[numbers[name]]) for name in fields
        ]
        item = types.BaseTuple.from_types(kinds) if len(fields) > 1 else kinds[0]
        batch = types.UniTuple(item, width * count)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            starts = _starts(builder, indices_of(context, builder, at, values[2]), values[3], count)

            def packets(view: Any, element: Any) -> list[Any]:
                addresses = [address_of(builder, view, start, width > 1) for start in starts]
                return [v for a in addresses for v in _load_packet(builder, a, element, width)]

            def column(name: str) -> list[Any]:
                if name == PLACE:
                    return [builder.add(s[2], _LONG(i)) for s in starts for i in range(width)]
                view, element = field_of(builder, args, values[0], name)
                return if_present(builder, name, view, partial(packets, view, element))

            columns = [column(name) for name in fields]
            items = columns[0]
            if len(fields) > 1:
                items = [context.make_tuple(builder, item, v) for v in zip(*columns, strict=True)]
            return context.make_tuple(builder, batch, items)

        return batch(args, row, at, types.int64), generate

    function: Function = intrinsic(load)
    return function


@cache
def storer(fields: tuple[str, ...], width: int) -> Function:
    """`store(args, at, step, results)`: the reverse of a `loader`."""

    def store(typing: Any, args: Any, at: Any, step: Any, results: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first = indices_of(context, builder, at, values[1])
            starts = _starts(builder, first, values[2], len(results) // width)
            items = members_of(builder, values[3], len(results))

            def packets(position: int, view: Any, element: Any) -> list[Any]:
                column, kind = items, results[0]
                if len(fields) > 1:
                    column = [builder.extract_value(item, position) for item in items]
                    kind = kind[position]
                for i, start in enumerate(starts):
                    address = address_of(builder, view, start, width > 1)
                    packet = column[i * width : (i + 1) * width]
                    store_packet(context, builder, address, element, packet, kind)
                return []

            for position, name in enumerate(fields):
                view, element = field_of(builder, args, values[0], name)
                if_present(builder, name, view, partial(packets, position, view, element))
            return context.get_dummy_value()

        return types.void(args, at, types.int64, results), generate

    function: Function = intrinsic(store)
    return function


def field_of(builder: Any, kind: Any, args: Any, name: str) -> tuple[Any, Any]:
    """The View in a field of `args`, and the type of its elements."""
    number = kind.fields.index(name.rstrip("?"))
    return builder.extract_value(args, number), kind[number][0].dtype
