"""One call of a PyTorch function, with a name for each tensor and scalar in it."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten_with_path, tree_map, tree_unflatten

Tensors = Mapping[str, Tensor]
Scalar = bool | int | float | str | None
# The size of each axis, named as in "x_1", and the value of each integer scalar.
Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Placeholder:
    """Stands for a named tensor or scalar among a call's arguments."""

    name: str


@dataclass(frozen=True, eq=False)
class Call:
    """`arguments` has each parameter's value, with placeholders. `positional` go by position.

    A scalar in `defaults` is passed only if it differs from its value there. Tensors and scalars
    that no argument holds belong to a module, and `paths` says where in it. The tensors in `wrt`
    require a gradient, and those in `interior` are then no leaves of autograd's graph. There is a
    backward pass if there are `cotangents`, which go by the names of results.
    """

    arguments: Mapping[str, Any]
    positional: tuple[str, ...]
    tensors: Tensors
    scalars: Mapping[str, Scalar]
    defaults: Mapping[str, Scalar] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    wrt: tuple[str, ...] = ()
    interior: frozenset[str] = frozenset()
    cotangents: Tensors = field(default_factory=dict)
    home: torch.device = torch.device("cpu")  # The device, if meta tensors do not show it.  # noqa: RUF009

    @classmethod
    def of(cls, arguments: Mapping[str, Any], positional: tuple[str, ...]) -> "Call":
        """A tensor that is given twice, as in self-attention, keeps one name."""
        tensors: dict[str, Tensor] = {}
        scalars: dict[str, Scalar] = {}

        def placeholder(parameter: str, path: Any, leaf: Any) -> Any:
            name = identifier("_".join([parameter, *map(str, path)])) if path else parameter
            if is_dense(leaf):
                name = next((known for known, each in tensors.items() if each is leaf), name)
                tensors[name] = leaf
            elif type(leaf) in (bool, int, float, str, type(None)):
                scalars[name] = leaf
            else:
                return leaf
            return Placeholder(name)

        named = {}
        for parameter, value in arguments.items():
            leaves, tree = tree_flatten_with_path(value)
            named[parameter] = tree_unflatten([placeholder(parameter, *x) for x in leaves], tree)
        wrt = tuple(name for name, each in tensors.items() if each.requires_grad)
        interior = frozenset(name for name in wrt if not tensors[name].is_leaf)
        return cls(named, positional, tensors, scalars, wrt=wrt, interior=interior)

    def by_name(self) -> dict[str, Any]:
        """Each parameter's value."""

        def value(leaf: Any) -> Any:
            if not isinstance(leaf, Placeholder):
                return leaf
            return (self.tensors if leaf.name in self.tensors else self.scalars)[leaf.name]

        given = {name: tree_map(value, each) for name, each in self.arguments.items()}
        changed = (name for name, usual in self.defaults.items() if self.scalars[name] != usual)
        return given | {name: self.scalars[name] for name in changed}

    def applied(self, function: Callable[..., Any]) -> Any:
        keywords = self.by_name()
        return function(*[keywords.pop(name) for name in self.positional], **keywords)

    def with_tensors(self, changes: Tensors) -> "Call":
        return replace(self, tensors={**self.tensors, **changes})

    def forward_only(self) -> "Call":
        return replace(self, wrt=(), cotangents={})

    @property
    def sizes(self) -> dict[str, int]:
        found = {
            axis_name(name, axis): size
            for name, tensor in self.tensors.items()
            for axis, size in enumerate(tensor.shape)
        }
        return found | {k: value for k, value in self.scalars.items() if type(value) is int}

    @property
    def elements(self) -> int:
        """The size of the largest input."""
        return max((each.numel() for each in self.tensors.values()), default=0)

    @property
    def device(self) -> torch.device:
        """The accelerator that any tensor is on, or else the CPU."""
        devices = (each.device for each in self.tensors.values())
        return next((d for d in devices if d.type not in ("cpu", "meta")), self.home)

    @property
    def dtype(self) -> torch.dtype:
        """The dtype that the call is reported under: the narrowest of 16 bits or more."""
        floats = [t.dtype for t in self.tensors.values() if t.is_floating_point()]
        wide_enough = (dtype for dtype in floats if dtype.itemsize > 1)
        return min(wide_enough, key=lambda dtype: dtype.itemsize, default=torch.float32)


# A reference or a kernel, as something that can be put to a call.
Program = Callable[[Call], Any]


def axis_name(tensor: str, axis: int) -> str:
    return f"{tensor}_{axis}"


def identifier(text: str) -> str:
    return re.sub(r"^(?=\d)", "_", "_".join(re.findall(r"\w+", text)).replace("__", "_"))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_dense(value: Any) -> bool:
    """Sparse, nested and quantised tensors, and subclasses, are passed on but never varied."""
    is_plain = type(value) in (Tensor, torch.nn.Parameter)
    return (
        is_plain and value.layout == torch.strided and not (value.is_nested or value.is_quantized)
    )


def is_real(tensor: Tensor) -> bool:
    """Whether it holds rounded numbers, complex ones included, and not integers or flags."""
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def is_continuous(tensor: Tensor) -> bool:
    """Whether its rounding is small enough to pass for noise, which that of fp8 is not."""
    return is_real(tensor) and tensor.element_size() > 1


def result_name(position: int) -> str:
    return f"out{position or ''}"


def named_results(returned: Any) -> dict[str, Tensor]:
    """The tensors and numbers in a result: "out", "out1" and so on, or "out_key" in a mapping."""
    parts = returned if isinstance(returned, tuple | list) else (returned,)
    return dict(item for at, part in enumerate(parts) for item in _leaves(result_name(at), part))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value if value.layout == torch.strided else value.to_dense()
    elif isinstance(value, bool | int | float):
        yield name, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    elif isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(identifier(f"{name}_{key}"), part)
    elif dataclasses.is_dataclass(value):
        yield from _leaves(name, vars(value))
