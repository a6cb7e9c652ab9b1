"""Launch plans. A call like an earlier one repeats its allocations and launches, and little else.

Calls are alike if they have the same attributes, and device arrays of the same shapes, strides,
dtypes and alignments. Validation, tiling and the choice of kernel depend on nothing more.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .backends import Stream, backend
from .kernel import PACKET_BYTES
from .queue import Queue, Step
from .tensor import FLOAT64, Description, Layout, Tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Export = Callable[[Stream, list[int], list[Any]], Any]
Allocate = Callable[[Stream], tuple[int, Any]]

MAX_PLANS = 1024  # For each function. Beyond that, all are dropped and recorded again as needed.
_ALIGNMENT = 256  # Of each temporary in a workspace, in bytes, as CUDA's allocators give.


class _Describers(dict[type, Callable[[Any], Description | None] | None]):
    """How to describe a value of each class, or None for the classes of attributes."""

    def __missing__(self, cls: type) -> Callable[[Any], Description | None]:
        describe = self[cls] = backend.describer(cls)
        return describe


_DESCRIBERS = _Describers(dict.fromkeys((bool, int, float, str, type(None))))


@dataclass(frozen=True)
class Operand:
    """What a planned function receives in place of a device array."""

    tensor: Tensor
    writable: bool
    queue: Queue


@dataclass(frozen=True)
class FirstElement:
    """As a result, a 0-d view of an operand's first element."""

    tensor: Tensor


class _Plan(NamedTuple):
    """Each result has an allocation of its own. All the temporaries share one, the workspace."""

    workspace: Allocate | None
    offsets: list[int]  # Each allocated buffer's place in it. That of a result is not used.
    results: list[tuple[int, Allocate]]  # With each one's buffer.
    steps: list[Step]
    export: Export


def planned(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Give a function Operands for device arrays, export the Tensors it returns, and keep plans."""
    plans: dict[tuple[Any, ...], _Plan] = {}

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        key: list[Any] = [*named]
        arrays, addresses, handles = [], [], []
        keyed = True
        for value in (*positional, *named.values()) if named else positional:
            kind = type(value)
            if (describe := _DESCRIBERS[kind]) is None:
                key += kind, value  # The type counts, since 1.0 equals 1 but is no axis.
            elif found := describe(value):
                address, handle, layout = found
                key += kind, layout, address % PACKET_BYTES
                arrays.append(value)
                addresses.append(address)
                handles.append(handle)
            elif kind in (tuple, list) and set(map(type, value)) <= {str}:
                key += kind, tuple(value)
            else:
                keyed = False
        if not arrays:
            return function(*positional, **named)

        stream = Stream(arrays[0], handles, addresses)
        key.append(stream.device)
        if keyed and (plan := plans.get(identity := tuple(key))):
            new_workspace, offsets, results, steps, export = plan
            given = len(arrays)
            start, workspace = new_workspace(stream) if new_workspace else (0, None)
            for offset in offsets:
                addresses.append(start + offset)
            arrays += [workspace] * len(offsets)
            for buffer, allocate in results:
                addresses[buffer], arrays[buffer] = allocate(stream)
            for step in steps:
                if step(stream, addresses):
                    break
            else:
                return export(stream, addresses, arrays)
            del addresses[given:], arrays[given:]

        queue = Queue(stream, addresses, arrays)
        result = _record(function, queue, positional, named)
        export = _exporter(stream, result)
        if keyed and queue.repeatable:
            if len(plans) >= MAX_PLANS:
                plans.clear()
            plans[identity] = _plan(queue, set(_buffers(result)), export)
        return export(stream, addresses, arrays)

    return call


def _record(
    function: Callable[..., Any],
    queue: Queue,
    positional: tuple[Any, ...],
    named: dict[str, Any],
) -> Any:
    """Call the function in full. Each device array is a buffer, even one that is given twice."""
    buffers = itertools.count()

    def operand(value: Any) -> Any:
        if not (describe := _DESCRIBERS[type(value)]) or not (found := describe(value)):
            return value
        buffer, layout = next(buffers), Layout(*found[2])
        return Operand(layout.tensor(buffer, queue.addresses[buffer]), layout.writable, queue)

    arguments = [operand(value) for value in positional]
    return function(*arguments, **{name: operand(value) for name, value in named.items()})


def _plan(queue: Queue, returned: set[int], export: Export) -> _Plan:
    size, offsets, results = 0, [], []
    first = len(queue.owners) - len(queue.allocations)
    for buffer, (shape, dtype) in enumerate(queue.allocations, first):
        offsets.append(size)
        if buffer in returned:
            results.append((buffer, queue.stream.allocator(shape, dtype)))
        else:
            size += -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
    workspace = queue.stream.allocator((size // FLOAT64.itemsize,), FLOAT64) if size else None
    return _Plan(workspace, offsets, results, queue.steps, export)


def _buffers(result: Any) -> Iterator[int]:
    """The buffers of the tensors that a call returns."""
    if isinstance(result, tuple):
        for part in result:
            yield from _buffers(part)
    elif isinstance(result, Tensor):
        yield result.buffer


def _exporter(stream: Stream, result: Any) -> Export:
    """A function that makes the caller's results from a call's buffers, and keeps none alive."""
    if isinstance(result, tuple):
        parts = [_exporter(stream, part) for part in result]

        def export(stream: Stream, addresses: list[int], owners: list[Any]) -> tuple[Any, ...]:
            exported: tuple[Any, ...] = ()
            for part in parts:
                exported += (part(stream, addresses, owners),)
            return exported

        return export
    if isinstance(result, Tensor):
        return stream.exporter(result)
    if isinstance(result, Operand):
        buffer = result.tensor.buffer
        return lambda stream, addresses, owners: owners[buffer]
    if isinstance(result, FirstElement):
        tensor = result.tensor
        return lambda stream, addresses, owners: stream.first_element(
            owners[tensor.buffer], addresses[tensor.buffer], tensor
        )
    return lambda stream, addresses, owners: result
