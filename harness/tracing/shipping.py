"""A kernel, its reference and an example, written out as a plug-in and a spec."""

import inspect
import keyword
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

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
    name: str
    spec: Path
    plugin: Path


class Forwarded:
    """A function under the reference's parameter names, called as the user's own test calls it.

    The example's arguments go by position. One of `defaults` is passed only if it differs.
    """

    def __init__(self, function: Any, names: Sequence[str], defaults: Mapping[str, Any]) -> None:
        self.function, self.names, self.defaults = function, names, defaults
        named = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        later = [named(name, default=value) for name, value in defaults.items()]
        self.__signature__ = inspect.Signature([*map(named, names), *later])

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        given = self.__signature__.bind(*positional, **keywords).arguments
        changed = {
            k: given[k] for k, usual in self.defaults.items() if given.get(k, usual) != usual
        }
        return self.function(*(given[name] for name in self.names), **changed)


def shipped(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    example: Sequence[Any],
    constants: Mapping[str, Any],
    home: Mapping[str, Any],
    folder: Path,
) -> Shipment:
    """Write the two files. `constants` are the plug-in's, and `home` is the caller's globals."""
    tensors = [each for each in example if isinstance(each, torch.Tensor)]
    if not (callable(kernel) and callable(reference) and tensors):
        raise UsageError(
            "assert_conforms takes the kernel and the reference themselves, uncalled, and then the "
            "tensors to call them with: assert_conforms(kernel, reference, x, weight)."
        )
    name = name_of(reference) or name_of(kernel) or "function"
    plugin = {"DEVICE": str(tensors[0].device), **constants}
    plugin.setdefault("GRADIENTS", any(t.requires_grad for t in tensors) or _differentiates(kernel))
    inputs = partial(tuple, [_portable(each) for each in example])
    if isinstance(reference, torch.nn.Module) and isinstance(kernel, torch.nn.Module):
        model = partial(_fresh, _pickled("reference", {"": reference}, home))
        spec = {"Model": model, "get_inputs": inputs}
        plugin[CANDIDATE] = partial(_fresh, _pickled("kernel", {"": kernel}, home))
    else:
        names, defaults = _parameters(kernel, reference, len(example))
        spec = {name: Forwarded(reference, names, defaults), name + EXAMPLES_SUFFIX: inputs}  # type: ignore[dict-item]
        plugin[name] = Forwarded(kernel, names, defaults)
        plugin |= {} if plugin["GRADIENTS"] else {f"{name}_grad": None}
    # With a dot in its stem, neither file can be imported in place of a module of the user's.
    shipment = Shipment(name, folder / (name + SAVED_SUFFIX), folder / f"{name}.kernel.py")
    for what, path, members in (
        ("reference", shipment.spec, spec),
        ("kernel", shipment.plugin, plugin),
    ):
        path.with_suffix(".pickle").write_bytes(_pickled(what, members, home))
        path.write_text(_LOADER.format(what=f"A {what}"))
    return shipment


def name_of(function: Any) -> str:
    """A name fit for an operator, or none for such as a lambda."""
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__).strip("_")
    return name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else ""


def _pickled(what: str, members: Mapping[str, Any], home: Mapping[str, Any]) -> bytes:
    try:
        return pickling.dumps(members, home, on_cpu=what == "reference")
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise UsageError(
            f"The {what} cannot be sent to the process that runs it: {error}. Define it, or what "
            "it uses, at the top level of a module that can be imported."
        ) from error


def _fresh(content: bytes) -> Any:
    return pickle.loads(content)[""]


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
    except ValueError:  # PyTorch's built-in functions have none.
        return {}


def _parameters(kernel: Any, reference: Any, count: int) -> tuple[list[str], dict[str, Any]]:
    """Names for the example's arguments, and the defaults of others that both functions take."""
    own, theirs = _signature(reference).values(), _signature(kernel)
    positional = [p.name for p in own if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [positional[at] if at < len(positional) else f"arg{at}" for at in range(count)]
    later = [p for p in own if p.name in theirs and p.name not in (*names, *_RESERVED)]
    defaults = {p.name: p.default for p in later if isinstance(p.default, int | float)}
    return [name + "_" * (name in _RESERVED) for name in names], defaults


def _differentiates(kernel: Any) -> bool:
    """Whether a kernel is, or plainly calls, an autograd function with a backward of its own."""
    function = inspect.unwrap(getattr(kernel, "forward", getattr(kernel, "func", kernel)))
    used = [getattr(function, "__self__", None)]
    if inspect.isfunction(function) or inspect.ismethod(function):
        found = inspect.getclosurevars(function)
        used += [*found.globals.values(), *found.nonlocals.values()]
    return any(has_backward(each) or has_backward(getattr(each, "__self__", None)) for each in used)
