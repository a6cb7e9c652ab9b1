"""One C function, as the Python function that a plug-in would have in its place."""

import ctypes
import inspect
from collections.abc import Mapping
from typing import Any

from .descriptors import Described, Memory
from .interface import ERROR_BYTES, TEXT, Function, Status, computed_outputs

_NUMBERS: dict[str, Any] = {
    "double": ctypes.c_double,
    "int64_t": ctypes.c_int64,
    "bool": ctypes.c_bool,
}
_ERRORS: dict[int, type[Exception]] = {
    Status.INVALID_ARGUMENT: ValueError,
    Status.UNSUPPORTED: NotImplementedError,
    Status.FAILED: RuntimeError,
}
# What an in-place function may change in its first descriptor, to return another view.
_VIEW_FIELDS = ("ndim", "shape", "strides")


class _Call(ctypes.Structure):
    """OpconformCall. A library of version 1 knows only its first field."""

    _fields_ = (("text", ctypes.c_char * ERROR_BYTES), ("stream", ctypes.c_void_p))


class NativeCall:
    """Takes every tensor by name, the buffers for its results too, and validates none of them."""

    def __init__(self, function: Function, pointer: Any, memory: Memory) -> None:
        self._function, self._pointer, self._memory = function, pointer, memory
        op = function.op
        names = [parameter.name for parameter in function.parameters]
        names += ["wrt"] * (function.variant == "gradient" and len(op.differentiable) > 1)
        self.__name__ = function.name
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        )

    def __call__(self, **given: Any) -> Any:
        function, op = self._function, self._function.op
        for input in op.inputs:
            if given[input.name] is None and not input.optional:
                raise NotImplementedError(f"the C interface cannot leave out {input.name}")
        tensors = {
            each.name: Described(given[each.name], self._memory)
            for each in function.parameters
            if each.kind in ("in", "out") and given[each.name] is not None
        }
        target = op.inputs[0].name
        flags = getattr(given[target], "flags", None)
        if function.variant == "in_place" and not getattr(flags, "writeable", True):
            raise NotImplementedError("the C interface cannot mark a tensor as read-only")
        self._invoke(given, tensors)
        for name, tensor in tensors.items():
            fields = [each for each in tensor.changed() if not self._may_set(name, each, tensor)]
            if fields:
                raise RuntimeError(
                    f"{function.symbol} changed {', '.join(fields)} in the descriptor of {name}"
                )
        if function.variant == "in_place":
            return tensors[target].view()
        if function.variant == "gradient":
            return tuple(given[f"{name}_grad"] for name in op.differentiable)
        kept = {name for name, tensor in tensors.items() if not tensor.changed()}
        return tuple(given[out.name] if out.name in kept else None for out in op.outputs)

    def _may_set(self, name: str, field: str, tensor: Described) -> bool:
        op, variant = self._function.op, self._function.variant
        if variant == "in_place":
            return name == op.inputs[0].name and field in _VIEW_FIELDS
        is_secondary = name in computed_outputs(op) and name != op.outputs[0].name
        is_declined = field == "data" and not tensor.descriptor.data
        return variant == "forward" and is_secondary and is_declined

    def _invoke(self, given: Mapping[str, Any], tensors: Mapping[str, Described]) -> None:
        arguments = [
            ctypes.byref(tensors[each.name].descriptor)
            if each.name in tensors
            else _in_c(given[each.name], each.kind)
            for each in self._function.parameters
        ]
        call = _Call(stream=self._memory.stream)
        if (status := self._pointer(*arguments, ctypes.byref(call))) == Status.OK:
            return
        text, symbol = call.text.decode(errors="replace"), self._function.symbol
        if status in _ERRORS:
            raise _ERRORS[status](text or f"{symbol} gave no error text")
        raise RuntimeError(f"{symbol} returned the unknown status {status}. {text}")


def _in_c(value: Any, kind: str) -> Any:
    """An attribute's value as its C type. None is NULL."""
    if kind in _NUMBERS:
        return _NUMBERS[kind](value)
    if value is None:
        return None
    if kind == TEXT:
        return str(value).encode()
    values = value if isinstance(value, tuple | list) else [value]
    return (_NUMBERS[kind.split()[1]] * len(values))(*values)
