"""Rebuilding a stored case in memory, and calling the plug-in on it."""

import faulthandler
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .frameworks import dtype_of, strided

Record = dict[str, Any]

POISON = 0x7B
GUARD_BYTES = 512


class Remains(BaseException):
    """The fault is still there. No handler for a plug-in's own errors catches this."""


def rebuild(record: Record) -> tuple[Any, tuple[Any, ...]]:
    """An aligned, poisoned buffer that holds a tensor, and the shape, strides and offset of it."""
    shape, dtype = record["shape"], dtype_of(record["dtype"])
    stretches = record.get("stretches") or [None] * len(shape)
    pairs = zip(shape, stretches, strict=True)
    stored = [each["period"] + len(each["positions"]) if each else size for size, each in pairs]
    values = np.frombuffer(bytes.fromhex(record["bits"]), dtype).reshape(stored)
    for axis, each in enumerate(stretches):
        if each:  # A long axis repeats a few entries, and has the rest planted in it.
            entry = np.arange(each["length"]) % each["period"]
            entry[each["positions"]] = each["period"] + np.arange(len(each["positions"]))
            values = values.take(entry, axis)
    dense = [int(np.prod(np.maximum(shape[axis + 1 :], 1))) for axis in range(len(shape))]
    layout = record.get("layout") or {"strides": dense, "offset": 0}
    strides, offset = layout["strides"], layout["offset"] + GUARD_BYTES // dtype.itemsize
    reach = sum(max(size - 1, 0) * max(step, 0) for size, step in zip(shape, strides, strict=True))
    size = (offset + reach + min(values.size, 1)) * dtype.itemsize + GUARD_BYTES
    raw = np.full(size + 64, POISON, np.uint8)
    buffer = raw[-raw.ctypes.data % 64 :][:size].view(dtype)
    strided(buffer, shape, strides, offset)[...] = values
    return buffer, (shape, strides, offset)


class Call:
    """A case's arguments, by the spec's names, and the ways to call the plug-in with them."""

    def __init__(self, failure: Record, plugin: Any, tensors: Any, case: Record) -> None:
        self.failure, self.plugin, self.tensors, self.case = failure, plugin, tensors, case
        attributes = case["attributes"].items()
        self.arguments: Record = {k: float(v) if isinstance(v, str) else v for k, v in attributes}
        self.flats: Record = {}
        self.places: Record = {}
        for name, record in case["tensors"].items():
            buffer, self.places[name] = rebuild(record)
            host = record.get("layout", {}).get("shares")
            self.flats[name] = self.flats[host] if host else tensors.upload(buffer)
            self.arguments[name] = tensor = tensors.view(self.flats[name], *self.places[name])
            if isinstance(tensor, np.ndarray):
                tensor.flags.writeable = not record.get("layout", {}).get("readonly")
        present = [name for name in failure["differentiable"] if name in self.flats]
        self.arguments["wrt"] = tuple(case.get("wrt") or present)
        self.is_gradient = "out_grad" in self.flats
        self.slots = failure["differentiable" if self.is_gradient else "outputs"]

    def on(self, case: Record) -> "Call":
        return Call(self.failure, self.plugin, self.tensors, case)

    def refill(self, case: Record) -> None:
        """Put another case's values in the same memory."""
        if self.tensors.address(next(iter(map(self.arguments.get, self.flats)))) is None:
            vars(self).update(vars(self.on(case)))  # Immutable tensors can only be replaced.
            return
        for name, record in case["tensors"].items():
            if not record.get("layout", {}).get("shares"):
                self.tensors.refill(self.flats[name], rebuild(record)[0])

    def invoke(self, function: Record, **changes: Any) -> Any:
        """One call, which ends the process with a traceback if it takes too long."""
        callee, offered = getattr(self.plugin, function["name"]), self.arguments | changes
        named = {own: offered.get(meant) for own, meant in function["parameters"].items()}
        parameters = inspect.signature(callee).parameters.values()
        positional = [named.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return self.timed(lambda: callee(*positional, **named))

    def timed(self, work: Callable[[], Any]) -> Any:
        if self.failure["timeout"]:
            faulthandler.dump_traceback_later(self.failure["timeout"], exit=True)
        return work()

    def items(self, returned: Any) -> list[Any]:
        holds_tensors = isinstance(returned, list) and any(hasattr(r, "shape") for r in returned)
        return list(returned) if isinstance(returned, tuple) or holds_tensors else [returned]

    def prepare(self) -> "Call":
        """Make the forward call whose outputs a gradient takes."""
        if "forward" in self.failure:
            outputs = self.items(self.invoke(self.failure["forward"]))
            self.arguments |= dict(zip(self.failure["outputs"], outputs, strict=False))
        return self

    def run(self) -> list[Any]:
        """What the function returns, as a list in the order of `slots`."""
        function, wrt = self.failure["function"], self.arguments["wrt"]
        # Freed poison keeps an output that is left unwritten from finding an old answer.
        sizes = [1 << power for power in range(2, 11)] + self.failure["result_bytes"]
        [np.full(size, POISON, np.uint8) for size in sizes if size <= 1 << 20 for _ in range(3)]
        if not function["autograd"]:
            return self.items(self.invoke(function))

        def forward(*leaves: Any) -> Any:
            return self.items(self.invoke(function, **dict(zip(wrt, leaves, strict=True))))[0]

        inputs, out_grad = [self.arguments[name] for name in wrt], self.arguments["out_grad"]
        found = dict(zip(wrt, self.tensors.gradients(forward, inputs, out_grad), strict=True))
        return [found.get(name) for name in self.slots]

    def read(self, results: list[Any], position: int) -> Any:
        """One result in NumPy. A sparse gradient, (rows, values), is made dense."""
        name, result = self.slots[position], [*results, *[None] * len(self.slots)][position]
        if self.is_gradient and isinstance(result, tuple | list) and len(result) == 2:
            rows = result[0] if isinstance(result[0], list) else self.tensors.read(result[0])
            values = self.tensors.read(result[1])
            dense = np.zeros(self.case["tensors"][name]["shape"])
            np.add.at(dense, np.asarray(rows, np.int64), values.astype(np.float64))
            return dense.astype(values.dtype)
        values = np.asarray(result) if type(result) in (int, float) else self.tensors.read(result)
        if values is None or len(results) > len(self.slots):
            raise Remains(f"it returned {results!r:.200}, where {name} should be a tensor")
        return values
