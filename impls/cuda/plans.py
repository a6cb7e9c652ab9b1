"""Launch plans. A call like an earlier one repeats its allocations and launches, and little else.

Calls are alike if they have the same attributes, and device arrays of the same shapes, strides,
dtypes and alignments. Validation, tiling and the choice of kernel depend on nothing more.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from .backends import Stream, backend
from .kernel import PACKET_BYTES
from .queue import Queue, Step
from .tensor import FLOAT64, DType, Ints, Layout, Tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Export = Callable[[Stream, list[int], list[Any]], Any]

MAX_PLANS = 1024  # For each function. Beyond that, all are dropped and recorded again as needed.
_ALIGNMENT = 256  # Of each temporary in a workspace, in bytes, as CUDA's allocators give.
_PLAIN_TYPES = frozenset((bool, int, float, str, type(None)))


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

    words: int  # The workspace's size, in float64.
    offsets: list[int]  # Each allocated buffer's place in it. That of a result is not used.
    results: list[tuple[int, Ints, DType]]  # Each one's buffer, shape and dtype.
    steps: list[Step]
    export: Export


def planned(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Give a function Operands for device arrays, export the Tensors it returns, and keep plans."""
    plans: dict[tuple[Any, ...], _Plan] = {}
    describe = backend.describe

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        key: list[Any] = [*named]
        arrays, addresses, handles, layouts = [], [], [], []
        keyed = True
        for value in (*positional, *named.values()):
            kind = type(value)
            if kind in _PLAIN_TYPES:
                key += kind, value  # The type counts, since 1.0 equals 1 but is no axis.
            elif found := describe(value):
                address, handle, layout = found
                key += kind, layout, address % PACKET_BYTES
                arrays.append(value)
                addresses.append(address)
                handles.append(handle)
                layouts.append(layout)
            elif kind in (tuple, list) and set(map(type, value)) <= {str}:
                key += kind, tuple(value)
            else:
                keyed = False
        if not arrays:
            return function(*positional, **named)

        stream = Stream(arrays[0], handles, addresses)
        identity = (stream.device, *key)
        if keyed and (plan := plans.get(identity)):
            given = len(arrays)
            start, workspace = stream.allocate((plan.words,), FLOAT64) if plan.words else (0, None)
            for offset in plan.offsets:
                addresses.append(start + offset)
                arrays.append(workspace)
            for buffer, shape, dtype in plan.results:
                addresses[buffer], arrays[buffer] = stream.allocate(shape, dtype)
            for step in plan.steps:
                if step(stream, addresses):
                    break
            else:
                return plan.export(stream, addresses, arrays)
            del addresses[given:], arrays[given:]

        queue = Queue(stream, addresses, arrays)
        result = _record(function, queue, layouts, positional, named)
        export = _exporter(result)
        if keyed and queue.repeatable:
            if len(plans) >= MAX_PLANS:
                plans.clear()
            plans[identity] = _plan(queue, set(_buffers(result)), export)
        return export(stream, addresses, arrays)

    return call


def _record(
    function: Callable[..., Any],
    queue: Queue,
    layouts: list[Any],
    positional: tuple[Any, ...],
    named: dict[str, Any],
) -> Any:
    """Call the function in full. Each device array is a buffer, even one that is given twice."""
    on_device, remaining = set(map(id, queue.owners)), enumerate(map(Layout._make, layouts))

    def operand(value: Any) -> Any:
        if id(value) not in on_device:
            return value
        buffer, layout = next(remaining)
        return Operand(layout.tensor(buffer, queue.addresses[buffer]), layout.writable, queue)

    arguments = [operand(value) for value in positional]
    return function(*arguments, **{name: operand(value) for name, value in named.items()})


def _plan(queue: Queue, returned: set[int], export: Export) -> _Plan:
    size, offsets, results = 0, [], []
    first = len(queue.owners) - len(queue.allocations)
    for buffer, (shape, dtype) in enumerate(queue.allocations, first):
        offsets.append(size)
        if buffer in returned:
            results.append((buffer, shape, dtype))
        else:
            size += -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
    return _Plan(size // FLOAT64.itemsize, offsets, results, queue.steps, export)


def _buffers(result: Any) -> Iterator[int]:
    """The buffers of the tensors that a call returns."""
    if isinstance(result, tuple):
        for part in result:
            yield from _buffers(part)
    elif isinstance(result, Tensor):
        yield result.buffer


def _exporter(result: Any) -> Export:
    """A function that makes the caller's results from a call's buffers, and keeps none alive."""
    if isinstance(result, tuple):
        parts = [_exporter(part) for part in result]
        return lambda *call: tuple([part(*call) for part in parts])
    if isinstance(result, Operand):
        buffer = result.tensor.buffer
        return lambda stream, addresses, owners: owners[buffer]
    if isinstance(result, Tensor | FirstElement):
        export = Stream.export if isinstance(result, Tensor) else Stream.first_element
        tensor = result if isinstance(result, Tensor) else result.tensor
        buffer = tensor.buffer
        return lambda stream, addresses, owners: export(
            stream, owners[buffer], addresses[buffer], tensor
        )
    return lambda stream, addresses, owners: result
