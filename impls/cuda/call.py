"""One call of an operator: its validation, and its arrays' way to the device and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...spec import Operator, validation
from .backends import Stream
from .launching import dense
from .plans import Operand
from .queue import Queue
from .tensor import DType, Ints, Tensor

Array = Any  # A device array of any library, or anything that NumPy can convert.
Wanted = Iterable[str] | None


class Call:
    """Validates shapes, attributes and dtypes, before anything reaches the device."""

    def __init__(self, op: Operator, arrays: Mapping[str, Array], **attributes: Any) -> None:
        self.op, self.attributes = op, attributes
        self._arrays: dict[str, Any] = {}  # A Tensor, or a NumPy array until it is uploaded.
        self._on_device: dict[str, Operand] = {}
        self._queue: Queue | None = None
        for name, array in arrays.items():
            if array is None:
                continue
            if isinstance(array, Operand):
                self._on_device[name], self._queue = array, array.queue
                self._arrays[name] = array.tensor
            elif name == "out_grad" and type(array) in (int, float) and self._arrays:
                self._arrays[name] = np.asarray(array, next(iter(self._arrays.values())).dtype)
            elif np.ma.is_masked(np.ma.asarray(array)):
                raise ValueError(
                    f"{name} is or holds a masked array with hidden elements, which the kernels "
                    "would count. Fill them in, or pass only the visible ones."
                )
            else:
                self._arrays[name] = np.asarray(array)
        shapes = {name: array.shape for name, array in self._arrays.items()}
        self.outputs: tuple[Any, ...] = validation.infer(op, shapes, attributes).outputs
        validation.check_dtypes(op, {name: a.dtype.name for name, a in self._arrays.items()})
        if "out_grad" in arrays and arrays["out_grad"] is None:
            raise op.refusals["missing_input"](op=f"{op.name}_grad", name="out_grad")
        for output, wanted in zip(op.outputs, self.outputs, strict=True):
            if (shape := shapes.get(output.name, wanted)) != wanted:  # One given to a gradient.
                pattern = ", ".join(map(str, wanted or ()))
                raise op.refusals["rank"](name=output.name, pattern=pattern, shape=shape)
        self.dtype: DType = next(iter(self._arrays.values())).dtype.newbyteorder("=")

    @property
    def queue(self) -> Queue:
        if self._queue is None:
            self._queue = Queue(Stream(None, [], []), [], [])
        return self._queue

    def has(self, name: str) -> bool:
        return name in self._arrays

    def tensor(self, name: str) -> Tensor:
        array = self._arrays[name]
        if not isinstance(array, Tensor):
            native = np.asarray(array, array.dtype.newbyteorder("="), order="C")
            array = self._arrays[name] = self.queue.upload(native)
        return array

    def out_grad(self) -> Tensor:
        """out_grad, checked, and in just the shape of the first output."""
        validation.check_out_grad(self.op, self._arrays["out_grad"].shape, self.outputs[0])
        tensor = self.tensor("out_grad")
        return tensor if self.outputs[0] else tensor.view(())

    def wanted(self, wrt: Wanted) -> tuple[bool, ...]:
        """Whether to compute the gradient of each differentiable input."""
        names = self.op.differentiable
        chosen = names if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)
        for name in chosen:
            if name not in names:
                raise ValueError(f"wrt holds {name!r}, but may hold only {', '.join(names)}.")
        return tuple(name in chosen and self.has(name) for name in names)

    def check_indices(self, *names: str) -> None:
        """Have the spec word the refusal of some index tensors. This reads them back."""
        shapes = {name: array.shape for name, array in self._arrays.items()}
        arrays = (self.queue.download(dense(self.queue, self.tensor(name))) for name in names)
        values = {name: array.ravel().tolist() for name, array in zip(names, arrays, strict=True)}
        validation.check_indices(self.op, shapes, self.attributes, values)

    def empty(self, shape: Ints, dtype: DType | None = None) -> Tensor:
        return self.queue.empty(shape, self.dtype if dtype is None else dtype)

    def empty_like(self, name: str) -> Tensor:
        """A result shaped like an input, and transposed if it is, so that both coalesce.

        Matrices alone get this: `run` never has to copy one, and it cannot copy a result.
        """
        like = self.tensor(name)
        return (
            self.empty(like.shape[::-1]).permute((1, 0))
            if like.transposed
            else self.empty(like.shape)
        )

    def result(self, tensor: Tensor | None) -> Array:
        """A tensor for `planned` to export, or a NumPy array if no input was on the device."""
        if tensor is None:
            return None
        return tensor if self._on_device else self.queue.download(tensor)

    def check_writable(self, name: str, array: Array) -> bool:
        """Refuse what cannot be changed in place. True for a device array."""
        if name in self._on_device:
            writable = self._on_device[name].writable
        else:
            writable = isinstance(array, np.ndarray) and array.flags.writeable
        if not writable:
            raise ValueError(
                f"{self.op.name}_ cannot write to {name}, which is read-only, tracked by autograd "
                f"or not an array. Pass a writable array, or call {self.op.name}."
            )
        return name in self._on_device
