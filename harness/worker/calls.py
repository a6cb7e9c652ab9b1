"""Making one call to a plug-in, and describing what came back."""

import math
import numbers
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes, lengths
from ...spec import Operator
from ...spec.shapes import Dim, Equalities
from ..model.case import OUT_GRAD, numpy_dtype
from ..model.protocol import Reply, Request, Result
from . import buffers
from .arrays import Inexpressible
from .arrays.base import Placed
from .arrays.numpy_arrays import NumpyArrays, view
from .bindings import Binding
from .buffers import Watched
from .plugin import Plugin

TEXT_LIMIT = 4000

_NUMPY = NumpyArrays()


class _ForwardFailed(Exception):
    """The forward call that a gradient starts from gave nothing to go on."""


class UnequalError(ValueError):
    """What `equal` raises for two different integers. A shape function may let it pass."""


class Allocations:
    """Poisoned, guarded outputs for native kernels, which allocate none of their own."""

    def __init__(self) -> None:
        self.made: list[Watched] = []

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        buffer, geometry = buffers.guarded(tuple(shape), np.dtype(dtype), None)
        buffer.view(np.uint8).fill(buffers.POISON)
        self.made.append(Watched(_NUMPY.place(buffer, geometry), geometry).remember(_NUMPY))
        return view(buffer, geometry)


class Caller:
    def __init__(self, plugin: Plugin, allocations: Allocations) -> None:
        self.plugin = plugin
        self.arrays = plugin.arrays
        self.allocations = allocations
        self.inputs: dict[str, Watched] = {}
        self.earlier: list[Watched] = []
        self.again: tuple[Callable[[], object], Request] | None = None

    def serve(self, request: Request) -> Reply:
        try:
            return self._shapes(request) if request.role == "shape" else self._call(request)
        except (Inexpressible, _ForwardFailed) as error:
            return Reply("not_exercised", _text(error))
        except NotImplementedError as error:
            return Reply("unsupported", _text(error))
        except BaseException as error:
            return self._raised(error)
        finally:
            self.allocations.made.clear()
            if not request.keep:
                self.inputs, self.earlier, self.again = {}, [], None

    def _raised(self, error: BaseException) -> Reply:
        kinds = tuple(kind.__name__ for kind in type(error).__mro__)
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if "/harness/worker/" not in frame.filename]
        log = "".join(traceback.format_list(theirs[-4:]))[-TEXT_LIMIT:]
        if isinstance(error, SystemExit):
            return Reply("crash", f"it called sys.exit({_text(error)})", log=log)
        if (lost := self.arrays.is_lost()) or not isinstance(error, Exception):
            return Reply("crash", f"{kinds[0]}: {_text(error)}", log=log, restart=lost)
        return Reply("raised", _text(error), kinds, log)

    def _place(self, request: Request) -> dict[str, Any]:
        """The call's arguments, with each tensor in new memory or in the last call's."""
        op, case = self.plugin.operators[request.op], request.case
        if not request.refill:
            self.inputs, self.earlier, self.again = {}, [], None
        if request.scribble:
            for earlier in self.earlier:
                if (memory := self.arrays.read(earlier.placed.tensor)).flags.writeable:
                    memory[...] = 77
                earlier.remember(self.arrays)
        hosts: dict[str, NDArray[Any]] = {}
        for name, array in case.tensors.items():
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
            raise Inexpressible(_text(error)) from error
        watched, arrays.timed = dict(self.inputs), request.timed
        if request.role == "gradient":
            run = self._gradient(op, binding, offered, request, watched)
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
            if (change := made.change(_NUMPY)) and change.outside:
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
        offered["wrt"] = wrt = request.case.wrt or tuple(present)
        if binding.function.autograd:

            def first(**arguments: Any) -> Any:
                returned = binding(arguments)
                return returned[0] if isinstance(returned, tuple | list) else returned

            named = {name: offered[name] for name in binding.function.parameters.values()}
            pull = self.arrays.differentiate(first, named, wrt)

            def backward() -> tuple[Any, ...]:
                pulled = dict(zip(wrt, pull(offered[OUT_GRAD]), strict=True))
                return tuple(pulled.get(name) for name in op.differentiable)

            return backward
        outputs = [output.name for output in op.outputs]
        if any(map(binding.names, outputs)):
            try:
                returned = self.plugin.bindings[op.name]["forward"](offered)
            except Exception as error:
                raise _ForwardFailed(f"the forward call raised {type(error).__name__}") from error
            items = self._items(returned, len(outputs))[0]
            for name, item in zip(outputs, [*items, *[None] * len(outputs)], strict=False):
                offered[name] = item
                if self.arrays.is_tensor(item) and binding.names(name):
                    watched[name] = Watched(Placed(item, None)).remember(self.arrays)
        positional, named = binding.arguments(offered)
        return lambda: binding.callable(*positional, **named)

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
            return f"a tensor that cannot be read ({_text(error)[:80]})"
        if values is None:
            return f"{type(item).__name__} {_text(item, repr)[:80]}"
        is_number = values.dtype.kind in "fiub" and values.itemsize <= 8
        if not is_number and values.dtype != numpy_dtype("bfloat16"):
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

    def _shapes(self, request: Request) -> Reply:
        op, case = self.plugin.operators[request.op], request.case
        equalities = Equalities()

        def equal(a: Any, b: Any) -> None:
            left, right = _dim(a), _dim(b)
            if left is None or right is None:
                raise TypeError(f"equal takes two dimensions, but got {a!r} and {b!r}")
            if not equalities.add(left, right):
                raise UnequalError(f"dimensions {left} and {right} cannot be equal")

        absent = dict.fromkeys(input.name for input in op.inputs)
        offered = {**absent, **op.ignored_attributes, **case.attributes, **case.symbols}
        returned = self.plugin.bindings[op.name]["shape"](offered | {"equal": equal})
        shapes = [returned] if _is_shape(returned) else returned
        if not (
            isinstance(shapes, tuple | list)
            and len(shapes) <= len(op.outputs)
            and _is_shape(shapes[0])
            and all(shape is None or _is_shape(shape) for shape in shapes)
        ):
            return Reply("returned", malformed=f"{_text(returned, repr)[:80]}, not shapes")
        plain: Any = tuple(None if shape is None else tuple(map(_dim, shape)) for shape in shapes)
        return Reply("returned", shapes=plain, equalities=tuple(equalities.pairs))


def _dim(value: Any) -> Dim | None:
    if isinstance(value, numbers.Integral):
        return int(value)
    return "".join(value)[:80] if isinstance(value, str) else None


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(_dim(dim) is not None for dim in value)


def _text(value: object, show: Callable[[object], str] = str) -> str:
    try:
        return "".join(show(value)[:TEXT_LIMIT])
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"
