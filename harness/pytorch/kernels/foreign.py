"""Autograd for a plug-in with another library's arrays, or a gradient function of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...model.case import numpy_dtype
from ...worker import arrays as kinds
from ...worker.arrays.base import Geometry, NoGradient, as_tuple
from ..calls import dtype_name, result_name
from ..memory import raw

Forward = Callable[..., Any]
Backward = Callable[[dict[str, Any]], dict[str, Any]]


class Foreign:
    """Converts tensors for ARRAYS of one `kind`. NumPy's share their memory and strides."""

    def __init__(self, kind: str, device: str | None) -> None:
        self.arrays = None if kind == "torch" else kinds.load(kind, device)
        self.has_strides = kind not in ("jax", "paddle")

    def exported(self, value: Any) -> Any:
        if self.arrays is None or not isinstance(value, Tensor):
            return value
        buffer = (
            raw(value.untyped_storage()).cpu().numpy().view(numpy_dtype(dtype_name(value.dtype)))
        )
        geometry = Geometry(tuple(value.shape), value.stride(), value.storage_offset())
        return self.arrays.place(buffer, geometry).tensor

    def imported(self, value: Any, device: torch.device) -> Any:
        if isinstance(value, tuple | list):
            return tuple(self.imported(each, device) for each in value)
        if self.arrays is None or not self.arrays.is_tensor(value):
            return value
        self.arrays.wait(value)
        array = np.array(self.arrays.read(value), order="C")
        flat = torch.from_numpy(array.reshape(-1).view(np.uint8))
        return flat.view(getattr(torch, array.dtype.name)).view(array.shape).to(device)

    def called(self, forward: Forward, backward: Backward | None, given: dict[str, Any]) -> Any:
        if self.arrays is None and backward is None:
            return forward(**given)
        tensors = {name: each for name, each in given.items() if isinstance(each, Tensor)}
        device = next(iter(tensors.values())).device
        wrt = tuple(name for name, each in tensors.items() if each.requires_grad)
        plain = given | {name: each.detach() for name, each in tensors.items()}
        results = self.imported(forward(**{k: self.exported(x) for k, x in plain.items()}), device)
        results = as_tuple(results)
        if not wrt or not (backward or (self.arrays and self.arrays.differentiates)):
            return results

        def pulled(*cotangents: Tensor) -> list[Any]:
            if backward:
                names = [result_name(at) for at in range(len(results))]
                known = dict(zip(names, results, strict=True)) | plain | {"wrt": wrt}
                found = backward(
                    known | {f"{k}_grad": x for k, x in zip(names, cotangents, strict=True)}
                )
            else:
                found = dict(
                    zip(wrt, self._differentiated(forward, plain, wrt, cotangents), strict=True)
                )
            return [self.imported(found.get(name), device) for name in wrt]

        return _Attached.apply(results, pulled, *(tensors[name] for name in wrt))

    def _differentiated(self, forward: Forward, given: dict[str, Any], wrt: Any, sent: Any) -> Any:
        assert self.arrays
        try:
            pull = self.arrays.differentiate(
                forward, {k: self.exported(x) for k, x in given.items()}, wrt
            )
            return pull(*(self.exported(each.contiguous()) for each in sent))
        except NoGradient as error:
            raise NotImplementedError(str(error)) from error


class _Attached(torch.autograd.Function):  # type: ignore[misc]
    """Puts results that are already there into the graph, with a function that pulls back."""

    @staticmethod
    def forward(context: Any, results: Any, pulled: Any, *inputs: Tensor) -> Any:
        context.pulled = pulled
        return results

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> Any:
        return None, None, *context.pulled(*cotangents)
