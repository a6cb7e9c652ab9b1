"""Making one call to a plug-in, and describing what came back."""

import math
import re
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import lengths
from ...reports.reasons import Gap, Reason
from ...reports.text import first_line
from ...spec import Operator
from ..model.case import Array, numpy_dtype
from ..model.protocol import Fault, Reply, Request, Result
from . import buffers, compilers, returns
from .arrays import Inexpressible
from .arrays.base import NoGradient, Placed
from .bindings import Binding
from .buffers import Watched
from .outputs import Allocations, output_forms
from .plugin import Plugin
from .shapes import call_shape_function
from .texts import TEXT_LIMIT, text_of
from .torch_compile import CompiledCalls

# After a call this large, cached device memory goes back to the workers that share the device.
_RELEASE_ELEMENTS = 1 << 22
# What CUDA and HIP say of the errors after which every call in the context fails.
_ASSERTED = re.compile("device-side assert|CUDA_ERROR_ASSERT|cudaErrorAssert")
_STICKY = re.compile(
    "illegal (memory access|instruction)|misaligned address|unspecified launch failure|"
    "CUDA_ERROR_(ILLEGAL|MISALIGNED|LAUNCH_FAILED)"
)
_OUR_FILES = re.compile("/harness/worker/|/impls/c_abi/")


class _ForwardFailed(Exception):
    """The forward call that a gradient starts from gave nothing to go on."""


class Caller:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.arrays = plugin.arrays
        self.allocations = Allocations(plugin.arrays)
        self.inputs: dict[str, Watched] = {}
        self.earlier: list[Watched] = []
        self.again: tuple[Callable[[], object], Request] | None = None
        self._compiled = CompiledCalls()

    def serve(self, request: Request) -> Reply:
        reply = self._compiled.make(request.op, partial(self._attempt, request))
        if not request.keep:
            self.inputs, self.earlier, self.again = {}, [], None
            sizes = (math.prod(lengths(axes)) for axes in request.axes if axes)
            if max(request.case.elements, *sizes, 0) >= _RELEASE_ELEMENTS and not reply.fault:
                self.arrays.release()
        return reply

    def _attempt(self, request: Request) -> Reply:
        try:
            if request.role != "shape":
                return self._call(request)
            op, bindings = self.plugin.operators[request.op], self.plugin.bindings[request.op]
            return call_shape_function(op, bindings["shape"], request.case)
        except BaseException as error:
            is_ours = isinstance(error, _ForwardFailed | NoGradient)
            if compilers.recovered((error.__cause__ if is_ours else None) or error):
                return self._attempt(request)
            return self._unreturned(error)
        finally:
            self.allocations.made.clear()

    def _unreturned(self, error: BaseException) -> Reply:
        """A lost device comes first, whatever it was that noticed: it would spoil later calls."""
        is_ours = isinstance(error, Inexpressible | _ForwardFailed | NoGradient)
        cause = (error.__cause__ if is_ours else None) or error
        fault = self._fault(cause, isinstance(error, Inexpressible))
        kinds, message = tuple(kind.__name__ for kind in type(cause).__mro__), text_of(error)
        if not fault and isinstance(error, NoGradient):
            return Reply("unsupported", message, gap=Gap(Reason.NO_AUTOGRAD, detail=message))
        if not fault and (is_ours or isinstance(error, NotImplementedError)):
            return Reply("not_exercised" if is_ours else "unsupported", message)
        frames = traceback.extract_tb(cause.__traceback__)
        theirs = [frame for frame in frames if not _OUR_FILES.search(frame.filename)]
        log = "".join(traceback.format_list(theirs[-4:]))[-TEXT_LIMIT:]
        if isinstance(error, SystemExit):
            return Reply("crash", f"it called sys.exit({message})", log=log)
        if fault or not isinstance(error, Exception):
            said = f"{kinds[0]}: {first_line(text_of(cause))}"
            return Reply("crash", said, kinds, log, fault=fault)
        return Reply("raised", message, kinds, log)

    def _fault(self, error: BaseException, while_placing: bool) -> Fault | None:
        is_asserted = _ASSERTED.search(said := first_line(text_of(error)))
        if not (is_asserted or _STICKY.search(said) or self.arrays.is_lost()):
            return None
        return "while_placing" if while_placing else "asserted" if is_asserted else "other"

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
            run = binding.applied(offered)
        width = numpy_dtype(case.dtype).itemsize
        buffers.dirty_the_heap(
            [math.prod(lengths(a)) * width for a in request.axes if a is not None]
        )
        started = time.perf_counter()
        returned = run()
        arrays.wait(returned)
        seconds = time.perf_counter() - started

        slots, items, reply = returns.unpacked(arrays, op, request, returned)
        changes = {name: change for name, w in watched.items() if (change := w.change(arrays))}
        for name, array in case.tensors.items():
            if array.layout and array.layout.shares:  # Its host accounts for the whole buffer.
                changes.pop(name, None)
        for name, made in self.allocations.made.items():
            if (change := made.change(arrays)) and change.outside:
                inside = changes[name].inside if name in changes else 0
                changes[name] = replace(change, inside=inside)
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

    def _forward(
        self, op: Operator, offered: dict[str, Any], request: Request
    ) -> Callable[[], Any]:
        binding = self.plugin.bindings[op.name]["forward"]
        given = self.allocations.for_outputs(op, request.case, binding.buffers(op))
        run = binding.applied({**offered, **given})
        updated = {o.name: offered[o.updates] for o in op.outputs if o.updates}
        if not (given or (updated and self.arrays.mutable)):
            return run

        def outputs() -> tuple[Any, ...]:
            """An output that it was given to write is read from there, unless it is declined."""
            items = returns.split(self.arrays, run(), len(op.outputs))[0]
            found = dict(zip((output.name for output in op.outputs), items, strict=False))
            for name, buffer in given.items():
                if name == op.outputs[0].name or found.get(name, buffer) is not None:
                    found[name] = buffer
            return tuple((found | updated).get(output.name) for output in op.outputs)

        return outputs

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
                form = output_forms(op, request.case)[0][output]
                offered[name] = form and self._placed(Array.dense(np.zeros(*form)))
        outputs = [output.name for output in op.outputs]
        if any(map(binding.names, outputs)):
            try:
                returned = self._forward(op, offered, request)()
            except Inexpressible:
                raise
            except Exception as error:
                raise _ForwardFailed(f"the forward call raised {type(error).__name__}") from error
            items = returns.split(self.arrays, returned, len(outputs))[0]
            for name, item in zip(outputs, [*items, *[None] * len(outputs)], strict=False):
                offered[name] = item
                if self.arrays.is_tensor(item) and binding.names(name):
                    watched[name] = Watched(Placed(item, None)).remember(self.arrays)
        given = self.allocations.for_gradients(op, request.case, binding.gradient_buffers(op))
        run = binding.applied({**offered, **{f"{k}_grad": each for k, each in given.items()}})

        def gradients() -> tuple[Any, ...]:
            items = returns.split(self.arrays, run(), len(op.differentiable))[0]
            found = dict(zip(op.differentiable, items, strict=False)) | given
            return tuple(map(found.get, op.differentiable))

        return gradients if given else run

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
