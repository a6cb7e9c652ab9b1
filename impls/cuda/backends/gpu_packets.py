"""Loads and stores of the packets that a held kernel keeps in registers, as Numba intrinsics.

A thread finds the address of its first packet in each tensor once. Its others lie a `step` of
elements further on, which costs no instruction where that is a constant.
"""

from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import intrinsic

from ..kernel import PACKET_BYTES, PLACE, Function
from .gpu_memory import (
    Typed,
    address_of,
    assembly,
    field_of,
    if_present,
    indices_of,
    load_lanes,
    members_of,
    store_packet,
    unpack,
)

_WORD, _LONG = ir.IntType(32), ir.IntType(64)
_LANES = PACKET_BYTES // 4  # The registers of a packet.
_GLOBAL = 1  # The address space of device memory in NVVM.


def _intrinsic(definition: Function) -> Function:
    function: Function = intrinsic(definition)
    return function


@cache
def pointer(fields: tuple[str, ...]) -> Function:
    """`point(args, at, offset)`: in each field, the address `offset` elements past `at`.

    For PLACE it is the offset itself. `at` has one index for vectors, and otherwise three.
    """

    def point(typing: Any, args: Any, at: Any, offset: Any) -> Typed:
        result = types.BaseTuple.from_types([types.int64] * len(fields))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start, own = indices_of(context, builder, at, values[1]), builder.zext(values[2], _LONG)

            def address(name: str) -> Any:
                view = field_of(builder, args, values[0], name)[0]
                first = builder.gep(address_of(builder, view, start, contiguous=True), [own])
                first = builder.addrspacecast(first, first.type.pointee.as_pointer(_GLOBAL))
                # Or else LLVM would work it out again for each packet.
                number = builder.ptrtoint(first, _LONG)
                return assembly(builder, "mov.b64 $0, $1;", "=l,l", _LONG, number, volatile=True)

            found = [own if name == PLACE else address(name) for name in fields]
            return context.make_tuple(builder, result, found)

        return result(args, at, types.int32), generate

    return _intrinsic(point)


def _packet_address(builder: Any, view: Any, first: Any, step: Any) -> Any:
    kind = view.type.elements[0].pointee.as_pointer(_GLOBAL)
    return builder.gep(builder.inttoptr(first, kind), [builder.zext(step, _LONG)])


@cache
def holder(fields: tuple[str, ...], width: int, in_loop: bool) -> Function:
    """`hold(args, addresses, step, wanted)`: a packet of each of some Data fields, still packed.

    If it is not `wanted`, nothing is loaded and its values may be anything. They are 0 `in_loop`,
    or else the registers would stay in use from one turn to the next.
    """
    lane = types.float32 if width == _LANES else types.uint32
    held = types.UniTuple(lane, _LANES * len(fields))

    def hold(typing: Any, args: Any, addresses: Any, step: Any, wanted: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            firsts, before, lanes = members_of(builder, values[1], len(fields)), builder.block, []
            with builder.if_then(values[3]):
                for name, first in zip(fields, firsts, strict=True):
                    view, element = field_of(builder, args, values[0], name)
                    address = _packet_address(builder, view, first, values[2])
                    lanes += load_lanes(builder, address, element, width)
                inside = builder.block
            merged = [builder.phi(each.type) for each in lanes]
            for phi, each in zip(merged, lanes, strict=True):
                phi.add_incoming(each, inside)
                phi.add_incoming(each.type(0 if in_loop else ir.Undefined), before)
            return context.make_tuple(builder, held, merged)

        return held(args, addresses, types.int32, types.boolean), generate

    return _intrinsic(hold)


@cache
def opener(fields: tuple[str, ...], vectors: tuple[str, ...], width: int) -> Function:
    """`open(args, addresses, step, held)`: a tuple of values for each element of a held packet.

    Those of `fields` come first. Those of `vectors` are loaded now, from their `addresses`.
    """
    kinds = [types.int32 if name == PLACE else types.float32 for name in (*fields, *vectors)]
    item = types.BaseTuple.from_types(kinds)
    packet = types.UniTuple(item, width)

    def open_packet(typing: Any, args: Any, addresses: Any, step: Any, held: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def column(name: str, first: Any) -> list[Any]:
                if name == PLACE:
                    offset = builder.add(builder.trunc(first, _WORD), values[2])
                    return [builder.add(offset, _WORD(i)) for i in range(width)]
                view, element = field_of(builder, args, values[0], name)
                address = _packet_address(builder, view, first, values[2])
                load = partial(load_lanes, builder, address, element, width)
                return unpack(builder, element, if_present(builder, name, view, load))

            element = field_of(builder, args, values[0], fields[0])[1]
            opened = unpack(builder, element, members_of(builder, values[3], len(held)))
            columns = [opened[i : i + width] for i in range(0, len(opened), width)]
            columns += map(column, vectors, members_of(builder, values[1], len(vectors)))
            items = [context.make_tuple(builder, item, v) for v in zip(*columns, strict=True)]
            return context.make_tuple(builder, packet, items)

        return packet(args, addresses, types.int32, held), generate

    return _intrinsic(open_packet)


@cache
def packer(fields: tuple[str, ...]) -> Function:
    """`store(args, addresses, step, results)`: a packet, given a tuple for each of its elements."""

    def store(typing: Any, args: Any, addresses: Any, step: Any, results: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            items = members_of(builder, values[3], len(results))

            def packet(position: int, view: Any, element: Any) -> list[Any]:
                column = [builder.extract_value(item, position) for item in items]
                first = builder.extract_value(values[1], position)
                address = _packet_address(builder, view, first, values[2])
                store_packet(context, builder, address, element, column, results[0][position])
                return []

            for position, name in enumerate(fields):
                view, element = field_of(builder, args, values[0], name)
                if_present(builder, name, view, partial(packet, position, view, element))
            return context.get_dummy_value()

        return types.void(args, addresses, types.int32, results), generate

    return _intrinsic(store)


@cache
def prefetcher(fields: tuple[str, ...]) -> Function:
    """`prefetch(args, addresses, step)`: send for a packet of each field, into the L2 cache."""

    def prefetch(typing: Any, args: Any, addresses: Any, step: Any) -> Typed:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for name, first in zip(
                fields, members_of(builder, values[1], len(fields)), strict=True
            ):
                view = field_of(builder, args, values[0], name)[0]
                address = builder.ptrtoint(_packet_address(builder, view, first, values[2]), _LONG)
                text = "prefetch.global.L2 [$0];"
                assembly(builder, text, "l", ir.VoidType(), address, volatile=True)
            return context.get_dummy_value()

        return types.void(args, addresses, types.int32), generate

    return _intrinsic(prefetch)
