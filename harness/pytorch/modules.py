"""Calling a module with other weights, and leaving it as it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .calls import Call, Scalar, axis_name, identifier, is_dense
from .learning.sizes import TILING
from .learning.sparing import Sparing
from .memory import identical

# The buffers that a normalisation layer learns. Other buffers are constants of the module.
STATISTICS = ("running_mean", "running_var")
# Integer attributes that describe a convolution's window, and equal a size only by chance.
_WINDOW = ("dilation", "kernel", "padding", "stride")

# Where a value is in a module: a dotted path, and its position if the attribute is a tuple.
Place = tuple[str, int | None]


def tensors_of(module: Module) -> dict[str, Tensor]:
    """Parameters, buffers and plain attributes, by every path that leads to them."""
    found: dict[str, Tensor] = {}
    for prefix, part in module.named_modules(remove_duplicate=False):
        for home in (part._parameters, part._buffers, vars(part)):
            found |= {f"{prefix}.{k}".lstrip("."): x for k, x in home.items() if is_dense(x)}
    return found


def weights_of(module: Module) -> dict[str, Tensor]:
    """Parameters and running statistics."""
    statistics = {path: each for path, each in module.named_buffers() if path.endswith(STATISTICS)}
    return {k: x for k, x in (dict(module.named_parameters()) | statistics).items() if is_dense(x)}


def named(paths: Sequence[str], taken: Sequence[str]) -> dict[str, str]:
    """The path for each name, which is an identifier that is not taken."""
    found: dict[str, str] = {}
    for path in paths:
        name = identifier(path)
        while name in taken or name in found:
            name += "_"
        found[name] = path
    return found


def places_of(module: Module, paths: Mapping[str, str]) -> dict[str, list[Place]]:
    """For each name, its path and any other to the same tensor."""
    every = tensors_of(module)
    return {
        name: [(other, None) for other, each in every.items() if each is every[path]]
        for name, path in paths.items()
    }


@contextmanager
def holding(module: Module, call: Call, places: Mapping[str, Sequence[Place]]) -> Iterator[None]:
    """Put a call's values in their places. Then undo that, and whatever the module changed."""
    homes = [
        each for part in module.modules() for each in (part._parameters, part._buffers, vars(part))
    ]
    saved = [dict(each) for each in homes]
    try:
        for part in module.modules():
            part._buffers.update({k: x.clone() for k, x in part._buffers.items() if is_dense(x)})
        for name, own in places.items():
            value = call.tensors[name] if name in call.tensors else call.scalars[name]
            for path, position in own:
                prefix, _, key = path.rpartition(".")
                part = module.get_submodule(prefix)
                home = next(
                    each for each in (part._parameters, part._buffers, vars(part)) if key in each
                )
                old = home[key]
                home[key] = (
                    value if position is None else (*old[:position], value, *old[position + 1 :])
                )
        yield
    finally:
        for home, before in zip(homes, saved, strict=True):
            home.clear()
            home.update(before)


def program_of(function: Any, places: Mapping[str, Sequence[Place]] = {}) -> Callable[[Call], Any]:
    def program(call: Call) -> Any:
        with holding(function, call, places) if isinstance(function, Module) else nullcontext():
            return call.applied(function)

    return program


@dataclass
class Pairing:
    """Two built modules, with the reference's state added to the example.

    Their tensors are paired if they are equal. Those that are `kept` have no counterpart, or might
    have a transposed or packed one, so they keep their values. The `frozen` sizes stay too.
    """

    example: Call
    reference: dict[str, list[Place]] = field(default_factory=dict)
    kernel: dict[str, list[Place]] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)
    frozen: set[str] = field(default_factory=set)


def paired(kernel: Any, reference: Any, example: Call) -> Pairing:
    if not (isinstance(kernel, Module) and isinstance(reference, Module)):
        return Pairing(example)
    ours, theirs = weights_of(reference), tensors_of(kernel)
    paths = named(list(ours), [*example.tensors, *example.scalars])
    spare = list({id(x): path for path, x in reversed(theirs.items())}.values())[::-1]
    found: dict[str, str] = {}
    for is_namesake in (True, False):
        for name, path in paths.items():
            alike = (
                k
                for k in spare
                if k.endswith(path) >= is_namesake and _equal(theirs[k], ours[path])
            )
            if name not in found and (own := next(alike, None)):
                found[name] = own
                spare.remove(own)
    constants = [x for path, x in tensors_of(reference).items() if path not in ours]
    derived = [k for k in spare if not any(_equal(theirs[k], each) for each in constants)]
    weights = {name: ours[path] for name, path in paths.items()}
    pairing = Pairing(example, places_of(reference, paths), places_of(kernel, found))
    axes = {axis_name(k, at): (at, n) for k, x in weights.items() for at, n in enumerate(x.shape)}
    widths = {size for at, size in axes.values() if at < 2}
    scalars, is_explained = _pair_integers(pairing, kernel, reference, widths)
    if any(theirs[k].numel() > 1 for k in derived) or len(found) < len(paths):
        pairing.kept, is_explained = set(paths), False
    pairing.frozen = {k for k, (at, _) in axes.items() if at > 1 or not is_explained}
    pairing.frozen |= set() if is_explained else set(scalars)
    pairing.example = replace(
        example,
        tensors={**example.tensors, **weights},
        scalars={**example.scalars, **scalars},
        paths=paths | dict.fromkeys(scalars, ""),
        wrt=(*example.wrt, *(name for name, each in weights.items() if each.requires_grad)),
    )
    return pairing


def _equal(a: Tensor, b: Tensor) -> bool:
    return a.stride() == b.stride() and identical(a, b)


def _integers_of(module: Module) -> dict[Place, int]:
    found: dict[Place, int] = {}
    for prefix, part in module.named_modules():
        for key, value in vars(part).items():
            items = enumerate(value) if isinstance(value, tuple) else [(None, value)]
            if not (key.startswith("_") or any(word in key for word in _WINDOW)):
                path = f"{prefix}.{key}".lstrip(".")
                found |= {(path, at): n for at, n in items if type(n) is int and n > 1}
    return found


def _pair_integers(
    pairing: Pairing, kernel: Module, reference: Module, widths: set[int]
) -> tuple[dict[str, Scalar], bool]:
    """Attributes such as `in_features` vary with the weights. False if the kernel has others."""
    ours, scalars, is_explained = _integers_of(reference), dict[str, Scalar](), True
    names = {place: identifier(f"self.{place[0]}.{place[1] or ''}") for place in ours}
    for place, value in ours.items():
        scalars[names[place]], pairing.reference[names[place]] = value, [place]
    for place, value in _integers_of(kernel).items():
        name = next(
            (
                k
                for own, k in names.items()
                if place[0].endswith(own[0]) and (place[1], value) == (own[1], ours[own])
            ),
            "",
        )
        if not name and value in widths and not any(word in place[0].lower() for word in TILING):
            scalars[name := identifier(f"kernel.{place[0]}.{place[1] or ''}")] = value
        if name:
            pairing.kernel.setdefault(name, []).append(place)
        is_explained &= bool(name)
    return scalars, is_explained


@dataclass
class Constructed:
    """KernelBench's form: a module that is built for each call's sizes, always from one seed.

    `constructor` is the call that builds the example's, and `dtype` that of its example.
    """

    model: Callable[..., Module]
    constructor: Call
    dtype: torch.dtype
    _built: dict[object, Module] = field(default_factory=dict)

    def built(
        self, scalars: Mapping[str, Scalar], device: torch.device, dtype: torch.dtype,
        spared: bool = False, seed: int = 0,
    ) -> Module:  # fmt: skip
        own = {name: scalars.get(name, value) for name, value in self.constructor.scalars.items()}
        if (key := (*own.values(), device, dtype, spared, seed)) not in self._built:
            while len(self._built) > 1:
                del self._built[next(iter(self._built))]
            with _unobserved(), torch.no_grad():
                torch.manual_seed(seed)
                with Sparing() if spared else nullcontext():
                    module = replace(self.constructor, scalars=own).applied(self.model)
                is_whole = not any(each.is_meta for each in module.parameters())
                module = module.to(device) if is_whole else module
                self._built[key] = module if dtype == self.dtype else module.to(dtype)
        return self._built[key].requires_grad_(False)


def _unobserved() -> Any:
    """A module is built outside whatever mode watches the call that needs it."""
    return torch.utils._python_dispatch._disable_current_modes()
