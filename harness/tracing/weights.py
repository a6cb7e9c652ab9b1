"""A module's weights, and which of a candidate's stand for which of the reference's."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..model.errors import UsageError
from .constructor import Weight

# The buffers that a normalisation layer learns. Other buffers are constants of the module.
STATISTICS = ("running_mean", "running_var")
_VALUES_COMPARED = 4


def weights_of(module: Any) -> dict[str, Any]:
    """A module's parameters and then its running statistics, by their dotted names."""
    statistics = {path: b for path, b in module.named_buffers() if path.endswith(STATISTICS)}
    return dict(module.named_parameters()) | statistics


def summaries(module: Any) -> list[Weight]:
    found = []
    for path, tensor in weights_of(module).items():
        start = () if tensor.is_meta else tensor.detach().flatten()[:_VALUES_COMPARED].tolist()
        found.append(Weight(path, tuple(tensor.shape), tuple(start)))
    return found


def matched(wanted: Mapping[str, Weight], module: Any) -> dict[str, str]:
    """The path in `module` of each wanted weight that has a counterpart of its shape.

    If the names differ, those that the same seed initialises alike are paired first, then those
    with like names, and the rest by position.
    """
    spare = summaries(module)
    tests: list[Callable[[Weight, Weight], bool]] = [
        lambda a, b: len(set(a.start)) > 1 and a.start == b.start,
        lambda a, b: a.path.replace(".", "_") == b.path.replace(".", "_"),
        lambda a, b: a.start == b.start,
        lambda a, b: True,
    ]
    if {weight.path for weight in wanted.values()} <= {weight.path for weight in spare}:
        tests = [lambda a, b: a.path == b.path]
    paths: dict[str, str] = {}
    for test in tests:
        for name, weight in wanted.items():
            alike = (each for each in spare if each.shape == weight.shape and test(weight, each))
            if name not in paths and (own := next(alike, None)):
                paths[name] = own.path
                spare.remove(own)
    return paths


def seeded_tensors(build: Callable[[], Any]) -> list[str]:
    """The paths of all the tensors in a module whose values depend on the random seed."""
    found = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        module = build()
        tensors = dict(module.named_parameters()) | dict(module.named_buffers())
        for prefix, part in module.named_modules():
            own = {k: v for k, v in vars(part).items() if torch.is_tensor(v)}
            tensors |= {f"{prefix}.{name}".lstrip("."): each for name, each in own.items()}
        found.append({path: each for path, each in tensors.items() if not each.is_meta})
    first, second = found
    return [k for k in first if k in second and not torch.equal(first[k], second[k])]


def missing(weight: Weight, module: Any) -> UsageError:
    own = ", ".join(f"{each.path} {list(each.shape)}" for each in summaries(module)) or "none"
    return UsageError(
        f"it has no parameter for the reference's {weight.path} of shape {list(weight.shape)}, "
        f"so it cannot be given the same weights. It has: {own}."
    )
