"""Recording a function as ATen operators, on tensors that hold no values.

An operator that has a lowering is recorded whole, and any other is replaced by PyTorch's own
decomposition of it. Writes are recorded as new values, so the program has no side effects.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.utils._pytree import tree_leaves, tree_map_only

from .lowering import LOWERINGS
from .modes import DispatchMode, OnCpu, dtype_name, place_of, type_of
from .program import (
    CONSTANT,
    INPUT,
    OVERWRITE,
    UNSEEN_WRITE,
    Program,
    Step,
    TensorType,
    TooLongError,
    UntraceableError,
    Value,
)

aten = torch.ops.aten

_MOST_STEPS = 2000
# Overloads that share a name with a lowering, but stand for other operators.
_ALIASES = (
    *(aten.max.other, aten.min.other, aten.where.default),
    *(aten.var.default, aten.var.dim, aten.var_mean.default, aten.var_mean.dim),
)
_READS_VALUES = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


@dataclass
class _Memory:
    """A tensor that owns its memory, and what it holds now. `argument` names an input."""

    value: Value
    argument: str | None = None
    written: bool = False


@dataclass
class _Tracked:
    """A tensor: the steps that view it from its memory, and its value when that held `seen`."""

    tensor: Any  # Kept alive, since its id is the key.
    memory: _Memory
    views: tuple[Value, ...]
    value: Value
    seen: Value


@cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return {**decomposition_table, **core_aten_decompositions()}


def record(function: Callable[..., Any], tensors: Mapping[str, Any]) -> Program:
    """The program that `function` runs on a dictionary of meta tensors."""
    recorder = _Recorder(tensors)
    # Inference mode lets operators such as layer_norm arrive whole. Gradients are enabled inside
    # it only so that a reference's own no_grad shows.
    with torch.inference_mode(), torch.enable_grad(), OnCpu(), recorder:
        returned = function(tensors)
    return recorder.program(returned)


class _Recorder(DispatchMode):
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.running: list[Any] = []  # An operator, and then those that it was decomposed into.
        self.tracked: dict[int, _Tracked] = {}
        for name, tensor in inputs.items():
            value = self._add(Step(INPUT, {"name": name}, (type_of(tensor),)))
            self._own(tensor, value).argument = name

    def program(self, returned: Any) -> Program:
        results = [leaf for leaf in tree_leaves(returned) if leaf is not None]
        if not results or not all(isinstance(leaf, torch.Tensor) for leaf in results):
            raise UntraceableError(f"it must return tensors, but returns {returned!r:.80}")
        outputs = tuple(map(self._read, results))
        needed = {value.step for value in outputs}
        for number in reversed(range(len(self.steps))):
            if number in needed:
                needed.update(value.step for value in self.steps[number].operands)
        views = any(self.tracked[id(result)].memory.argument for result in results)
        return Program({number: self.steps[number] for number in sorted(needed)}, outputs, views)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.running.append(func)
        try:
            return self._dispatched(func, args, kwargs or {})
        finally:
            self.running.pop()

    def _dispatched(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__
        is_aten = func.namespace == "aten"
        if func is aten.detach.default and self._is_new(args[0]):
            # PyTorch detaches what a factory makes, and that must not hide later writes' gradients.
            result = func(*args)
            self.tracked[id(result)] = replace(self.tracked[id(args[0])], tensor=result)
            return result
        if is_aten and name in LOWERINGS and not func._schema.is_mutable and func not in _ALIASES:
            return self._recorded(func, args, kwargs)
        with self:
            result = func.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise self._refusal(
                f"{func} draws random numbers, so no result is the right one. Pass them in as an "
                "argument, or turn dropout off with .eval()"
            )
        if func._schema.is_mutable and is_aten:
            return self._written(func, args, kwargs)
        known = all(map(self._is_known, _tensors(args, kwargs)))
        if any(tag in func.tags for tag in _READS_VALUES) and not known:
            raise self._refusal(
                f"{func} makes control flow or a shape depend on a tensor's values. Use "
                "torch.where or a mask instead"
            )
        if func in _decompositions():
            with self:
                result = _decompositions()[func](*args, **kwargs)
            if result is not NotImplemented:
                return result
        if known:
            return func(*args, **kwargs)  # Its result becomes a constant.
        raise self._refusal(f"{func} has no formula here. Write that step with other operators")

    def _refusal(self, reason: str) -> UntraceableError:
        within = f"in {self.running[0]}, " if len(self.running) > 1 else ""
        return UntraceableError(f"{place_of(sys._getframe())}: {within}{reason}")

    def _is_new(self, tensor: Any) -> bool:
        """Whether a tensor is as a factory made it."""
        self._read(tensor)
        memory = self.tracked[id(tensor)].memory
        made = self.steps[memory.value.step]
        return not (memory.argument or memory.written or any(made.operands))

    def _is_known(self, tensor: Any) -> bool:
        """Whether a tensor holds its real values: it is a constant, or made of constants."""
        tracked = self.tracked.get(id(tensor))
        return not tensor.is_meta and not (tracked and tracked.memory.written)

    def _recorded(self, func: Any, args: Any, kwargs: Any) -> Any:
        lowering, arguments = (
            LOWERINGS[func.overloadpacket.__name__],
            self._named(func, args, kwargs),
        )
        if refusal := lowering.refusal(arguments, self._type):
            raise self._refusal(f"{func} {refusal}")
        tensors = _tensors(args, kwargs)
        if tensors and all(map(self._is_known, tensors)):
            result = func(*args, **kwargs)
        else:
            on_meta = tree_map_only(torch.Tensor, lambda each: each.to("meta"), (args, kwargs))
            device = {"device": "meta"} if "device" in arguments else {}
            result = func(*on_meta[0], **on_meta[1] | device)
        results = _tensors(result)
        if any(each.is_complex() for each in results):
            raise self._refusal(f"{func} gives complex numbers. Write it with real ones")
        step = Step(
            func.overloadpacket.__name__,
            lowering.read(arguments, self._type),
            tuple(map(type_of, results)),
            place_of(sys._getframe()),
            detached=not torch.is_grad_enabled() and not func.is_view,
        )
        number = self._add(step).step
        for item, tensor in enumerate(results):
            value = Value(number, item)
            if func.is_view:
                of = self.tracked[id(args[0])]
                views = (*of.views, value)
                self.tracked[id(tensor)] = _Tracked(tensor, of.memory, views, value, of.seen)
            else:
                self._own(tensor, value)
        return result

    def _written(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Record the operator's functional form, and a write of its result."""
        name = func.overloadpacket.__name__
        outs = [each.name for each in func._schema.arguments if each.is_out]
        functional = getattr(aten, name.removesuffix("_"), None)
        if functional is None or not (outs or name.endswith("_")):
            raise self._refusal(f"{func} has no formula here. Write it without the side effect")
        with self:
            result = functional(*args, **{k: v for k, v in kwargs.items() if k not in outs})
        if torch.Tag.inplace_view in func.tags:
            self.tracked[id(args[0])] = replace(self.tracked[id(result)], tensor=args[0])
            return func(*args, **kwargs)
        targets = [kwargs[out] for out in outs] or [args[0]]
        for target, new in zip(targets, _tensors(result), strict=True):
            if new.shape != target.shape:
                raise RuntimeError(f"a result of shape {list(new.shape)} cannot be written here")
            with self:
                new = new.to(target.dtype)
            self._write(func, target, self._read(new))
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _write(self, func: Any, tensor: Any, value: Value) -> None:
        old = self._read(tensor)
        if not torch.is_grad_enabled() and tensor.is_floating_point():
            value = self._add(Step(UNSEEN_WRITE, {"x": old, "values": value}, (type_of(tensor),)))
        tracked = self.tracked[id(tensor)]
        memory = tracked.memory
        if memory.argument:
            raise self._refusal(
                f"{func} writes over the argument {memory.argument}. Return a new tensor instead"
            )
        if tracked.views:
            whole = self._type(memory.value)
            flat = self._add(Step("arange", {}, (TensorType((whole.size,), "int64"),)))
            positions = self._add(Step("view", {"x": flat}, (whole._replace(dtype="int64"),)))
            positions = self._viewed(positions, tracked.views)
            arguments = {"x": memory.value, "positions": positions, "values": value}
            value = self._add(Step(OVERWRITE, arguments, (whole,)))
        memory.value, memory.written = value, True

    def _read(self, tensor: Any) -> Value:
        if id(tensor) not in self.tracked:
            stored = tensor.detach().double() if tensor.is_floating_point() else tensor
            values = None if tensor.is_meta else stored.numpy(force=True).copy()
            self._own(tensor, self._add(Step(CONSTANT, {"values": values}, (type_of(tensor),))))
        tracked = self.tracked[id(tensor)]
        if tracked.seen != tracked.memory.value:
            tracked.seen = tracked.memory.value
            tracked.value = self._viewed(tracked.seen, tracked.views)
        return tracked.value

    def _viewed(self, value: Value, views: tuple[Value, ...]) -> Value:
        """Take the same views again, of another value."""
        dtype = self._type(value).dtype
        for view in views:
            step = self.steps[view.step]
            results = tuple(each._replace(dtype=dtype) for each in step.results)
            again = replace(step, arguments={**step.arguments, "x": value}, results=results)
            value = Value(self._add(again).step, view.item)
        return value

    def _own(self, tensor: Any, value: Value) -> _Memory:
        memory = _Memory(value)
        self.tracked[id(tensor)] = _Tracked(tensor, memory, (), value, value)
        return memory

    def _add(self, step: Step) -> Value:
        if len(self.steps) == _MOST_STEPS:
            raise TooLongError(f"it runs more than {_MOST_STEPS} operators")
        self.steps.append(step)
        return Value(len(self.steps) - 1)

    def _type(self, value: Value) -> TensorType:
        return self.steps[value.step].results[value.item]

    def _named(self, func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        named = {}
        for at, parameter in enumerate(func._schema.arguments):
            given = args[at] if at < len(args) else kwargs.get(parameter.name)
            if at >= len(args) and parameter.name not in kwargs:
                given = parameter.default_value
            name = "x" if parameter.name in ("self", "input") else parameter.name
            named[name] = self._plain(given)
        return named

    def _plain(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return self._read(argument)
        if isinstance(argument, list | tuple):
            return tuple(map(self._plain, argument))
        if isinstance(argument, torch.dtype):
            return dtype_name(argument)
        return argument if isinstance(argument, int | float | str) else None


def _tensors(*trees: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]
