"""One C function, as the Python function that a plug-in would have in its place."""

import ctypes
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .descriptors import Descriptor, describe, described_view
from .interface import ERROR_BYTES, Function, Status, computed_outputs
from .sizes import Sizes, output_sizes

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]

_SCALARS: dict[str, Any] = {
    "double": ctypes.c_double,
    "int64_t": ctypes.c_int64,
    "bool": ctypes.c_bool,
}
_ERRORS: dict[int, type[Exception]] = {
    Status.INVALID_ARGUMENT: ValueError,
    Status.UNSUPPORTED: NotImplementedError,
    Status.FAILED: RuntimeError,
}


class NativeCall:
    """Takes NumPy arrays, gives the kernel their descriptors and buffers, and checks nothing."""

    def __init__(self, function: Function, pointer: Any, allocate: Allocate) -> None:
        self._function = function
        self._op = function.op
        self._pointer = pointer
        self._allocate = allocate
        self.__name__ = function.name
        self.__signature__ = _signature(function)
        types = (_SCALARS.get(p.kind, ctypes.POINTER(Descriptor)) for p in function.parameters)
        pointer.argtypes = [*types, ctypes.c_char_p]
        pointer.restype = ctypes.c_int

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        for input in self._op.inputs:
            if given[input.name] is not None:
                given[input.name] = np.asarray(given[input.name])
            elif not input.optional:
                raise NotImplementedError(f"the C interface cannot leave out {input.name}")
        if self._function.variant == "forward":
            return self._forward(given)
        return self._gradient(given) if self._function.variant == "gradient" else self._edit(given)

    def _forward(self, given: Mapping[str, Any]) -> Any:
        op = self._op
        shapes = {input.name: getattr(given[input.name], "shape", None) for input in op.inputs}
        sizes, room = output_sizes(op, shapes, {name: given[name] for name in op.defaults})
        dtype = next(given[name].dtype for name in op.floating if given[name] is not None)
        buffers = {name: self._buffer(sizes[name], dtype, room) for name in computed_outputs(op)}
        descriptors = self._invoke([*given.values(), *buffers.values()])[len(given) :]
        declined = {
            name
            for name, descriptor in zip(buffers, descriptors, strict=True)
            if descriptor is not None and not descriptor.data
        }
        results = [buffers[op.outputs[0].name]]
        for output in op.outputs[1:]:
            if output.name in declined:
                break
            results.append(buffers.get(output.name))
        return tuple(results) if len(results) > 1 else results[0]

    def _gradient(self, given: dict[str, Any]) -> Any:
        wrt = given.pop("wrt", self._op.differentiable)
        gradients = [
            self._allocate(given[name].shape, given[name].dtype)
            if name in wrt and given[name] is not None
            else None
            for name in self._op.differentiable
        ]
        self._invoke([*given.values(), *gradients])
        return tuple(gradients) if len(gradients) > 1 else gradients[0]

    def _edit(self, given: Mapping[str, Any]) -> Any:
        target = given[self._op.inputs[0].name]
        if not target.flags.writeable:
            raise NotImplementedError("the C interface cannot mark a tensor as read-only")
        return described_view(self._invoke(given.values())[0], target)

    def _buffer(self, shape: Sizes | None, dtype: np.dtype[Any], room: int) -> Any:
        if shape is None:
            return None
        if room <= (count := math.prod(shape)):
            return self._allocate(shape, dtype)
        return self._allocate((room,), dtype)[:count].reshape(shape)

    def _invoke(self, values: Iterable[Any]) -> list[Any]:
        """Call the kernel with a value for each parameter. Gives its arguments as it left them."""
        kinds = [parameter.kind for parameter in self._function.parameters]
        kept = [
            value if kind in _SCALARS or value is None else np.asarray(value)
            for kind, value in zip(kinds, values, strict=True)
        ]
        arguments = [
            _SCALARS[kind](value)
            if kind in _SCALARS
            else None
            if value is None
            else describe(value)
            for kind, value in zip(kinds, kept, strict=True)
        ]
        error = ctypes.create_string_buffer(ERROR_BYTES)
        status = self._pointer(*arguments, error)
        if status == Status.OK:
            return arguments
        text = error.value.decode(errors="replace")
        if status in _ERRORS:
            raise _ERRORS[status](text or f"{self._function.symbol} gave no error text")
        raise RuntimeError(f"{self._function.symbol} returned the unknown status {status}. {text}")


def _signature(function: Function) -> inspect.Signature:
    """The C function's parameters in their order, without the buffers, and with `wrt`."""
    op = function.op
    required = inspect.Parameter.empty
    defaults: dict[str, object] = {i.name: None if i.optional else required for i in op.inputs}
    defaults |= op.defaults
    if function.variant == "gradient":
        defaults |= dict.fromkeys(computed_outputs(op)[:1], required)
        defaults |= dict.fromkeys(computed_outputs(op)[1:])
        defaults["out_grad"] = required
        if len(op.differentiable) > 1:
            defaults["wrt"] = op.differentiable
    return inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in defaults.items()
        ]
    )
