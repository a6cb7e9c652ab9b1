"""A kernel, its reference and an example, written out as a plug-in and a spec."""

import copy
import inspect
import keyword
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ..model.errors import UsageError
from . import pickling
from .client import SAVED_SUFFIX
from .modes import MOST_ALLOCATED
from .plugins import CANDIDATE, has_backward
from .specs import EXAMPLES_SUFFIX

# Names that an operator's declaration keeps for itself.
_RESERVED = ("out_grad", "wrt", "equal", "random", "shape")

_LOADER = '''"""{what}, as assert_conforms was given it."""

import pickle
from pathlib import Path

import torch

globals().update(pickle.loads(Path(__file__).with_suffix(".pickle").read_bytes()))
'''


@dataclass(frozen=True)
class Shipment:
    """The members of a spec and of a plug-in. `home` is the globals of whoever gave them."""

    name: str
    reference_name: str
    spec: Mapping[str, Any]
    plugin: Mapping[str, Any]
    home: Mapping[str, Any]

    def written(self, folder: Path, whole: bool) -> tuple[Path, Path]:
        """The two files. `whole` is as for `pickling.dumps`."""
        # With a dot in its stem, neither file can be imported in place of a module of the user's.
        spec = folder / (self.reference_name + SAVED_SUFFIX)
        plugin = folder / f"{self.name}.kernel.py"
        for what, path, members in (
            ("reference", spec, self.spec),
            ("kernel", plugin, self.plugin),
        ):
            path.with_suffix(".pickle").write_bytes(_pickled(what, members, self.home, whole))
            path.write_text(_LOADER.format(what=f"A {what}"))
        return spec, plugin


class Forwarded:
    """A function under the reference's parameter names, called as the user's own test calls it.

    `names` go by position and `keywords` by name. One of `defaults` is passed only if it differs.
    """

    def __init__(
        self,
        function: Any,
        names: Sequence[str],
        keywords: Sequence[str],
        defaults: Mapping[str, Any],
    ) -> None:
        self.function, self.names, self.keywords, self.defaults = (
            function,
            names,
            keywords,
            defaults,
        )
        named = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        later = [named(name, default=value) for name, value in defaults.items()]
        self.__signature__ = inspect.Signature([*map(named, [*names, *keywords]), *later])

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        given = self.__signature__.bind(*positional, **keywords).arguments
        named = {k: given[k] for k, usual in self.defaults.items() if given.get(k, usual) != usual}
        named |= {name: given[name] for name in self.keywords}
        return self.function(*(given[name] for name in self.names), **named)


def shipped(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    example: Sequence[Any],
    keywords: Mapping[str, Any],
    constants: Mapping[str, Any],
    home: Mapping[str, Any],
) -> Shipment:
    """`keywords` are more of the example's arguments, and `constants` are the plug-in's."""
    arguments = [*example, *keywords.values()]
    tensors = [each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)]
    if not (callable(kernel) and callable(reference) and tensors):
        raise UsageError(
            "assert_conforms takes the kernel and the reference themselves, uncalled, and then the "
            "tensors to call them with: assert_conforms(kernel, reference, x, weight)."
        )
    name = name_of(reference) or name_of(kernel) or "function"
    plugin = {"DEVICE": str(tensors[0].device), **constants}
    plugin.setdefault("GRADIENTS", any(t.requires_grad for t in tensors) or _differentiates(kernel))
    inputs = partial(tuple, [_portable(each) for each in arguments])
    spec: dict[str, Any]
    if all(isinstance(each, torch.nn.Module) for each in (kernel, reference)) and not keywords:
        spec = {"Model": partial(copy.deepcopy, reference), "get_inputs": inputs}
        plugin[CANDIDATE] = partial(copy.deepcopy, kernel)
    else:
        parameters = _parameters(kernel, reference, len(example), list(keywords))
        spec = {name: Forwarded(reference, *parameters), name + EXAMPLES_SUFFIX: inputs}
        plugin[name] = Forwarded(kernel, *parameters)
        plugin |= {} if plugin["GRADIENTS"] else {f"{name}_grad": None}
    return Shipment(name, name_of(reference) or "lambda", spec, plugin, home)


def takes(function: Any, name: str) -> bool | None:
    """Whether a function has a parameter. None if its signature leaves that open."""
    own = _signature(function)
    is_open = not own or any(each.kind is each.VAR_KEYWORD for each in own.values())
    return name in own or (None if is_open else False)


def name_of(function: Any) -> str:
    """A name fit for an operator, or none for such as a lambda."""
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__).strip("_")
    return name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else ""


def _pickled(what: str, members: Mapping[str, Any], home: Mapping[str, Any], whole: bool) -> bytes:
    try:
        return pickling.dumps(members, home, what == "reference", whole)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        if whole:
            return _pickled(what, members, home, whole=False)
        raise UsageError(
            f"The {what} cannot be sent to the process that runs it: {error}. Define it, or what "
            "it uses, at the top level of a module that can be imported."
        ) from error


def _portable(argument: Any) -> Any:
    """A tensor's own values alone, or just its shape if it is too large to be judged whole."""
    if not isinstance(argument, torch.Tensor):
        return argument
    if argument.numel() > MOST_ALLOCATED:
        return torch.empty(argument.shape, dtype=argument.dtype, device="meta")
    return argument.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def _signature(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(getattr(function, "forward", function)).parameters
    except (ValueError, TypeError):  # PyTorch's built-in functions have none.
        return {}


def _parameters(
    kernel: Any, reference: Any, count: int, keywords: list[str]
) -> tuple[list[str], list[str], dict[str, Any]]:
    """Names for the example's arguments, and the defaults of others that both functions take."""
    own, theirs = _signature(reference), _signature(kernel)
    positional = max(
        (
            [p.name for p in each.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
            for each in (own, theirs)
        ),
        key=len,
    )
    names = [*positional, *(f"arg{at}" for at in range(len(positional), count))]
    later = [p for p in own.values() if p.name in theirs.keys() - {*names, *keywords, *_RESERVED}]
    defaults = {p.name: p.default for p in later if isinstance(p.default, int | float)}
    return [name + "_" * (name in _RESERVED) for name in names], keywords, defaults


def _differentiates(kernel: Any) -> bool:
    """Whether a kernel is, or plainly calls, an autograd function with a backward of its own."""
    function = inspect.unwrap(getattr(kernel, "forward", getattr(kernel, "func", kernel)))
    used = [getattr(function, "__self__", None)]
    if inspect.isfunction(function) or inspect.ismethod(function):
        found = inspect.getclosurevars(function)
        used += [*found.globals.values(), *found.nonlocals.values()]
    return any(has_backward(each) or has_backward(getattr(each, "__self__", None)) for each in used)
