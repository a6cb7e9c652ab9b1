"""Making one call to a plug-in, and describing what came back."""

import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes, lengths
from ...spec import Operator
from ...spec.dtypes import STORAGE
from ..model.case import Array, dtype_name, numpy_dtype
from ..model.protocol import NO_GRADIENT, Reply, Request, Result
from . import buffers, compilers
from .arrays import Inexpressible
from .arrays.base import NoGradient, Placed
from .arrays.numpy_arrays import NumpyArrays
from .bindings import Binding
from .buffers import Watched
from .outputs import Allocations, output_layouts
from .plugin import Plugin
from .shapes import call_shape_function
from .texts import TEXT_LIMIT, text_of

# After a call this large, cached device memory goes back to the workers that share the device.
_RELEASE_ELEMENTS = 1 << 22

_NUMPY = NumpyArrays()


class _ForwardFailed(Exception):
    """The forward call that a gradient starts from gave nothing to go on."""


class Caller:
    def __init__(self, plugin: Plugin, allocations: Allocations) -> None:
        self.plugin = plugin
        self.arrays = plugin.arrays
        self.allocations = allocations
        self.inputs: dict[str, Watched] = {}
        self.earlier: list[Watched] = []
        self.again: tuple[Callable[[], object], Request] | None = None

    def serve(self, request: Request) -> Reply:
        remark = compilers.insist_on_compiling()
        reply = self._attempt(request)
        while reply is None:
            reply = self._attempt(request)
        if request.case.elements >= _RELEASE_ELEMENTS and not (request.keep or reply.restart):
            self.arrays.release()
        return reply._replace(remark=remark)

    def _attempt(self, request: Request) -> Reply | None:
        """None if a compiler's cache was at fault, and the call must be made again."""
        keep = request.keep
        try:
            if request.role != "shape":
                return self._call(request)
            op, bindings = self.plugin.operators[request.op], self.plugin.bindings[request.op]
            return call_shape_function(op, bindings["shape"], request.case)
        except BaseException as error:
            is_ours = isinstance(error, _ForwardFailed | NoGradient)
            if compilers.recovered((error.__cause__ if is_ours else None) or error):
                keep = True
                return None
            if isinstance(error, Inexpressible | _ForwardFailed):
                return Reply("not_exercised", text_of(error))
            if isinstance(error, NoGradient) and not self.arrays.is_lost():
                return Reply("unsupported", f"{NO_GRADIENT}: {error}")
            if isinstance(error, NotImplementedError):
                return Reply("unsupported", text_of(error))
            return self._raised(error)
        finally:
            self.allocations.made.clear()
            if not keep:
                self.inputs, self.earlier, self.again = {}, [], None

    def _raised(self, error: BaseException) -> Reply:
        kinds = tuple(kind.__name__ for kind in type(error).__mro__)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if "/harness/worker/" not in frame.filename]
        log = "".join(traceback.format_list(theirs[-4:]))[-TEXT_LIMIT:]
        if isinstance(error, SystemExit):
            return Reply("crash", f"it called sys.exit({text_of(error)})", log=log)
        if (lost := self.arrays.is_lost()) or not isinstance(error, Exception):
            return Reply("crash", f"{kinds[0]}: {text_of(error)}", log=log, restart=lost)
        return Reply("raised", text_of(error), kinds, log)

    def _place(self, request: Request) -> dict[str, Any]:
        """The call's arguments, with each tensor in new memory or in the last call's."""
        op, case = self.plugin.operators[request.op], request.case
        if not request.refill:
            self.inputs, self.earlier, self.again = {}, [], None
        if request.scribble:
            for earlier in self.earlier:
                self.arrays.scribble(earlier.placed.tensor)
                earlier.remember(self.arrays)
        hosts: dict[str, NDArray[Any]] = {}
        written = self.plugin.description.domains[op.name].overwrites + _updated(op)
        for name, array in case.tensors.items():
            if name in written and not _is_writable(name, case.tensors):
                raise Inexpressible(f"it writes over {name}, which this layout does not allow")
            buffer, geometry = buffers.filled(array)
            hosts[name] = buffer = hosts.get(getattr(array.layout, "shares", None) or "", buffer)
            if request.refill:
                self.arrays.refill(self.inputs[name].placed, buffer)
            else:
                self.inputs[name] = Watched(self.arrays.place(buffer, geometry), geometry)
            if array.layout and self.inputs[name].placed.storage is None:
                raise Inexpressible("its tensors have no memory layout")
            self.inputs[name].remember(self.arrays)
        for earlier in self.earlier:  # One that aliases an input has just changed with it.
            earlier.remember(self.arrays)
        tensors = {name: watched.placed.tensor for name, watched in self.inputs.items()}
        absent = dict.fromkeys(input.name for input in op.inputs)
        return {**absent, **op.ignored_attributes, **case.attributes, **tensors}

    def _call(self, request: Request) -> Reply:
        op, case, arrays = self.plugin.operators[request.op], request.case, self.arrays
        binding = self.plugin.bindings[request.op][request.role]
        try:
            offered = self._place(request)
        except MemoryError as error:
            raise Inexpressible("there is not enough memory for it") from error
        except Exception as error:  # It must not pass for the kernel's refusal, or its fault.
            raise Inexpressible(text_of(error)) from error
        watched, arrays.timed = dict(self.inputs), request.timed
        if request.role == "gradient":
            run = self._gradient(op, binding, offered, request, watched)
        elif request.role == "forward":
            run = self._forward(op, offered, request)
        else:
            positional, named = binding.arguments(offered)
            run = lambda: binding.callable(*positional, **named)  # noqa: E731
        width = numpy_dtype(case.dtype).itemsize
        buffers.dirty_the_heap(
            [math.prod(lengths(a)) * width for a in request.axes if a is not None]
        )
        started = time.perf_counter()
        returned = run()
        arrays.wait(returned)
        seconds = time.perf_counter() - started

        slots, items, reply = self.unpacked(request, returned)
        changes = {name: change for name, w in watched.items() if (change := w.change(arrays))}
        for name, array in case.tensors.items():
            if array.layout and array.layout.shares:  # Its host accounts for the whole buffer.
                changes.pop(name, None)
        for made in self.allocations.made:
            if (change := made.change(arrays)) and change.outside:
                changes["a result"] = replace(change, inside=0)
        reply = reply._replace(
            changes=changes,
            spans={name: span for name, w in watched.items() if (span := w.span(arrays))},
            after=self._written(op, request) if request.role == "in_place" else None,
            earlier_spans=tuple(span for w in self.earlier if (span := w.span(arrays))),
            earlier_changed=any(earlier.change(arrays) for earlier in self.earlier),
            seconds=seconds,
        )
        if request.keep:
            self.again = run, request
            aliases = {output.name for output in op.outputs if output.aliases}
            self.earlier += [
                Watched(Placed(item, None)).remember(arrays)
                for name, item, result in zip(slots, items, reply.results, strict=False)
                if arrays.is_tensor(item)
                and name not in aliases
                and isinstance(result, Result)
                and result.span
                and not any(
                    a < result.span[1] and result.span[0] < b for a, b in reply.spans.values()
                )
            ]
        return reply

    def unpacked(
        self, request: Request, returned: Any
    ) -> tuple[Sequence[str], Sequence[Any], Reply]:
        """The names of a function's results, what it returned for each, and the reply with them."""
        op = self.plugin.operators[request.op]
        slots = op.differentiable if request.role == "gradient" else [o.name for o in op.outputs]
        items, malformed = self._items(returned, len(slots))
        expected = [*request.axes, *[None] * len(items)]
        results = tuple(
            self._result(self._densified(op, name, item, request), axes)
            for name, item, axes in zip(slots, items, expected, strict=False)
        )
        return slots, items, Reply("returned", results=results, malformed=malformed)

    def _forward(
        self, op: Operator, offered: dict[str, Any], request: Request
    ) -> Callable[[], Any]:
        """The forward call. An output that it is given to write is read from there."""
        binding = self.plugin.bindings[op.name]["forward"]
        given = self.allocations.for_outputs(op, request.case, binding.buffers(op))
        positional, named = binding.arguments({**offered, **given})
        if self.arrays.mutable:
            given = {**given, **{o.name: offered[o.updates] for o in op.outputs if o.updates}}
        if not given:
            return lambda: binding.callable(*positional, **named)

        def run() -> tuple[Any, ...]:
            returned = self._items(binding.callable(*positional, **named), len(op.outputs))[0]
            return tuple(
                given.get(output.name, returned[at] if at < len(returned) else None)
                for at, output in enumerate(op.outputs)
            )

        return run

    def _gradient(
        self,
        op: Operator,
        binding: Binding,
        offered: dict[str, Any],
        request: Request,
        watched: dict[str, Watched],
    ) -> Callable[[], Any]:
        """Run what comes before the backward pass, and return that pass."""
        present = [name for name in op.differentiable if offered[name] is not None]
        offered["wrt"] = request.case.wrt or tuple(present)
        if binding.function.autograd:
            return self._autograd(op, binding, offered, request)
        if request.second:
            raise NotImplementedError("second derivatives are taken only through autograd")
        for output, name in op.cotangents.items():
            if name not in offered and binding.names(name):  # An absent cotangent is zero.
                layout = output_layouts(op, request.case)[0][output]
                offered[name] = layout and self._placed(Array.dense(np.zeros(*layout)))
        outputs = [output.name for output in op.outputs]
        if any(map(binding.names, outputs)):
            try:
                returned = self._forward(op, offered, request)()
            except Exception as error:
                raise _ForwardFailed(f"the forward call raised {type(error).__name__}") from error
            items = self._items(returned, len(outputs))[0]
            for name, item in zip(outputs, [*items, *[None] * len(outputs)], strict=False):
                offered[name] = item
                if self.arrays.is_tensor(item) and binding.names(name):
                    watched[name] = Watched(Placed(item, None)).remember(self.arrays)
        positional, named = binding.arguments(offered)
        return lambda: binding.callable(*positional, **named)

    def _autograd(
        self, op: Operator, binding: Binding, offered: dict[str, Any], request: Request
    ) -> Callable[[], Any]:
        arrays, wrt = self.arrays, offered["wrt"]
        pulled = {
            output: offered[name] for output, name in op.cotangents.items() if name in offered
        }

        def forward(**arguments: Any) -> tuple[Any, ...]:
            returned = binding(arguments)
            items = returned if isinstance(returned, tuple | list) else [returned]
            outputs = {output.name: item for output, item in zip(op.outputs, items, strict=False)}
            if missing := [name for name in pulled if outputs.get(name) is None]:
                raise Inexpressible(f"{missing[0]} is not returned")
            return tuple(outputs[name] for name in pulled)

        named = {name: offered[name] for name in binding.function.parameters.values()}
        arrays.overwritten = self.plugin.description.domains[op.name].overwrites
        cotangents = tuple(pulled.values())
        if request.second:
            directions = {name: self._placed(array) for name, array in request.second.items()}
            pull = partial(arrays.differentiate_twice, forward, named, wrt, cotangents, directions)
        else:
            pull = partial(arrays.differentiate(forward, named, wrt), *cotangents)
        return lambda: tuple(map(dict(zip(wrt, pull(), strict=True)).get, op.differentiable))

    def _placed(self, array: Array) -> Any:
        return self.arrays.place(*buffers.filled(array)).tensor

    def _items(self, returned: Any, count: int) -> tuple[Sequence[Any], str]:
        several = isinstance(returned, tuple) or (
            isinstance(returned, list) and any(map(self.arrays.is_tensor, returned))
        )
        items = list(returned) if several else [returned]
        if not 1 <= len(items) <= count:
            return (
                [],
                f"{len(items)} results, where {count} {'is' if count == 1 else 'are'} specified",
            )
        return items, ""

    def _read(self, item: Any) -> NDArray[Any] | None:
        for arrays in (self.arrays, _NUMPY):
            if arrays.is_tensor(item):
                return arrays.read(item)
        return None

    def _result(self, item: Any, axes: Axes | None) -> Result | str | None:
        if item is None:
            return None
        if type(item) is float or (type(item) is int and abs(item) < 1 << 62):
            return buffers.packed(np.array(item, np.float64), axes, python_number=True)
        try:
            values = self._read(item)
        except Exception as error:
            return f"a tensor that cannot be read ({text_of(error)[:80]})"
        if values is None:
            return f"{type(item).__name__} {text_of(item, repr)[:80]}"
        is_number = values.dtype.kind in "fiub" and values.itemsize <= 8
        if not is_number and dtype_name(values.dtype) not in STORAGE:
            return Result(values.shape, values.dtype.name, None)
        span = self.arrays.extent(item) if self.arrays.is_tensor(item) else None
        dense = span is not None and span[1] - span[0] <= values.nbytes
        return buffers.packed(values, axes, span=span, dense=dense)

    def _densified(self, op: Operator, name: str, item: Any, request: Request) -> Any:
        """A gradient given as (rows, values), as the dense one that it stands for."""
        flag = next((input.sparse_when for input in op.inputs if input.name == name), None)
        if not (flag and request.case.attributes[flag] and isinstance(item, tuple | list)):
            return item
        if len(item) != 2 or name not in request.case.tensors:
            return item
        rows, values = (
            np.asarray(item[0]) if type(item[0]) is list else self._read(item[0]),
            self._read(item[1]),
        )
        shape = request.case.tensors[name].shape
        if rows is None or values is None or values.shape != (*rows.shape, *shape[1:]):
            return item
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= shape[0]):
            return item
        distinct, inverse = np.unique(rows.astype(np.int64), return_inverse=True)
        sums = np.zeros((len(distinct), *shape[1:]))
        np.add.at(sums, inverse, values.astype(np.float64))
        dense = np.zeros(shape, values.dtype)
        dense[distinct] = sums
        return dense

    def _written(self, op: Operator, request: Request) -> Result:
        """What an in-place call left in its first input, or as much of it as the output fills."""
        values, axes = self.inputs[op.inputs[0].name].current(self.arrays), request.axes[0]
        if axes is not None and (size := math.prod(lengths(axes))) < values.size:
            values = values.flat[:size]
        return buffers.packed(values, axes)


def _updated(op: Operator) -> tuple[str, ...]:
    return tuple(output.updates for output in op.outputs if output.updates)


def _is_writable(name: str, tensors: Mapping[str, Array]) -> bool:
    """Whether a tensor's elements can be written without changing each other or another tensor."""
    if any(array.layout and array.layout.shares == name for array in tensors.values()):
        return False
    layout = tensors[name].layout
    return not (layout and (layout.readonly or layout.shares or 0 in layout.steps))
