"""A plug-in for a PyTorch spec: the constants that it need not set, and ModelNew as a function."""

import inspect
import os
import pickle
import sys
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import torch

from ...spec import Operator
from ..model.errors import UsageError
from ..model.protocol import Load
from . import weights
from .constructor import Construction, with_integers
from .declaration import TracedOperator, named
from .modes import Sparing
from .outline import Outline

CANDIDATE = "ModelNew"

# Triton's interpreter takes milliseconds for each program, so a right kernel would time out on a
# large case. A program usually takes one row, or one tile if the kernel multiplies matrices.
_MOST_IN_ROWS, _MOST_IN_TILES = 1100, 1 << 14
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "scaled_dot_product_attention"}


def adapted(module: Any, operators: Mapping[str, Operator], order: Load) -> Any:
    """A copy of the plug-in that meets the ordinary contract. One for no such spec is unchanged."""
    outlines = [op.outline for op in operators.values() if isinstance(op, TracedOperator)]
    members = dict(vars(module))
    offered = [
        each for each in outlines if (CANDIDATE if each.construction else each.name) in members
    ]
    if not offered:
        if any(each.construction for each in outlines):
            raise UsageError(f"it defines no class {CANDIDATE}, to stand for the spec's Model")
        return module
    if sum(bool(each.construction) for each in offered) > 1:
        raise UsageError(f"its {CANDIDATE} can stand for one Model only. Give one such spec")
    members.setdefault("ARRAYS", "torch")
    if "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1":
        members.setdefault("SIMULATED", True)
        if any(each.sizes for each in offered):
            in_tiles = all(each.operators & _PRODUCTS for each in offered)
            members.setdefault("MAX_ELEMENTS", _MOST_IN_TILES if in_tiles else _MOST_IN_ROWS)
    usual = [example.call.dtype for each in offered for example in each.examples]
    taken = [dtype for dtype in order.dtypes if all(dtype in each.outputs for each in offered)]
    members.setdefault("DTYPES", tuple(dict.fromkeys(taken or usual)))
    for outline in offered:
        _narrow(members, outline, operators)
        if outline.construction:
            _wrap_module(members, outline, outline.construction)
        elif outline.fixed:
            members[outline.name] = _with_fixed(members[outline.name], outline)
        if outline.construction or outline.fixed:
            members[outline.name].__module__ = module.__name__
    copy = ModuleType(module.__name__)
    vars(copy).update(members)
    return copy


def _narrow(members: dict[str, Any], outline: Outline, operators: Mapping[str, Operator]) -> None:
    """Make each constant a dictionary by operator, in which this one gets its defaults."""

    def by_operator(constant: str) -> dict[str, Any]:
        own = members.get(constant, {})
        if not (isinstance(own, dict) and own.keys() <= operators.keys()):
            own = {name: own for name in operators if name in members or name == outline.name}
        copy: dict[str, Any] = dict(own)
        members[constant] = copy
        return copy

    by_operator("VALIDATES").setdefault(outline.name, False)
    if not outline.strided:
        by_operator("LAYOUTS").setdefault(outline.name, "contiguous")
    accepts = by_operator("ACCEPTS")
    if isinstance(own := accepts.get(outline.name, {}), dict):
        accepts[outline.name] = _by_dimension(own, outline)


def _by_dimension(accepts: Mapping[str, Any], outline: Outline) -> dict[str, Any]:
    """ACCEPTS may call a dimension after any axis that has it, and may name one that is fixed."""
    axes = {f"{t.name}_{at}" for t in outline.tensors for p in t.patterns for at in range(len(p))}
    fixed = axes - outline.aliases.keys()
    found: dict[str, Any] = {}
    for name, sizes in accepts.items():
        if name not in fixed and not (isinstance(sizes, str) and sizes in fixed):
            name = outline.aliases.get(name, name)
            sizes = outline.aliases.get(sizes, sizes) if isinstance(sizes, str) else sizes
            found |= {} if sizes == name else {name: sizes}
    return found


def _with_fixed(function: Callable[..., Any], outline: Outline) -> Any:
    """The function, given those of the example's arguments that no case holds."""
    signature = inspect.signature(function)
    fixed = {k: pickle.loads(v) for k, v in outline.fixed.items() if k in signature.parameters}
    rest = [name for name in signature.parameters if name not in fixed]
    return named(partial(function, **fixed), rest, outline.name)


def _wrap_module(members: dict[str, Any], outline: Outline, construction: Construction) -> None:
    candidate = _Candidate(members[CANDIDATE], outline, construction)
    names = [*(each.name for each in outline.tensors), *outline.scalars]
    members[outline.name] = named(candidate, names, outline.name)
    members["CALLS"] = {**members.get("CALLS", {}), outline.name: CANDIDATE}
    if not members.get("GRADIENTS", any(map(has_backward, members.values()))):
        members[f"{outline.name}_grad"] = None


def has_backward(member: Any) -> bool:
    """Whether this is an autograd function whose author wrote its backward pass."""
    is_function = isinstance(member, type) and issubclass(member, torch.autograd.Function)
    return is_function and "backward" in vars(member) and member is not torch.autograd.Function


class _Candidate:
    """Builds ModelNew for each call's sizes, and calls it with the call's weights."""

    def __init__(self, model: Any, outline: Outline, construction: Construction) -> None:
        self.model, self.construction = model, construction
        self.arguments = pickle.loads(construction.arguments)
        self.fixed = {name: pickle.loads(value) for name, value in outline.fixed.items()}
        self.built = lru_cache(maxsize=2)(self._built)
        torch.manual_seed(0)
        with Sparing():
            module = model(*self.arguments)
        paths = weights.matched(construction.weights, module)
        self.paths = {}
        for name in (each.name for each in outline.tensors if each.name in construction.weights):
            if name not in paths:
                raise weights.missing(construction.weights[name], module)
            self.paths[name] = paths[name]
        if not construction.random_constants:
            self._refuse_copies(paths.values())
        self.usual = outline.examples[0].call.dtype
        self.follower = next(each.name for each in outline.tensors if None in each.dtypes)

    def _refuse_copies(self, paths: Collection[str]) -> None:
        """A tensor made from the initial weights would be stale, and the kernel wrongly blamed."""
        build = partial(self.model, *with_integers(self.arguments, self.construction.small))
        try:
            with Sparing():
                seeded = weights.seeded_tensors(build)
        except Exception:  # It refuses these sizes, which its calls will show.
            return
        if copy := next((path for path in seeded if path not in paths), None):
            raise UsageError(
                f"{CANDIDATE} makes {copy} from its weights or at random when it is built, so it "
                "cannot be given other weights. Compute that in forward."
            )

    def __call__(self, /, **arguments: Any) -> Any:
        shapes = {name: each.shape for name, each in arguments.items() if torch.is_tensor(each)}
        like = arguments[self.follower]
        module = self.built(self.construction.numbers_for(shapes), like.device, like.dtype)
        # A module's weights lie contiguously in memory, whatever the layout of its arguments.
        given = {path: arguments[name].contiguous() for name, path in self.paths.items()}
        positional = tuple((self.fixed | arguments)[name] for name in self.construction.positional)
        return torch.func.functional_call(module, given, positional)

    def _built(self, numbers: tuple[int, ...], device: Any, dtype: Any) -> Any:
        torch.manual_seed(0)
        module = self.model(*with_integers(self.arguments, numbers)).requires_grad_(False)
        return (
            module.to(device) if dtype == getattr(torch, self.usual) else module.to(device, dtype)
        )
