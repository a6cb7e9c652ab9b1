"""KernelBench's ModelNew, and which of its weights stand for which of the reference's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .. import modules
from ..calls import Call, Tensors
from ..memory import identical


@dataclass
class Model:
    """It gets the reference's weights if it `takes_weights`, and else those that the seed gives."""

    constructed: modules.Constructed
    takes_weights: bool = True
    _paths: dict[str, str] | None = None

    def __call__(self, call: Call) -> Any:
        module = self.constructed.built(call.scalars, call.device, call.dtype)
        if self._paths is None:
            self._paths = self._paired(module, call)
        with modules.holding(module, call, modules.places_of(module, self._paths)):
            return call.applied(module)

    def _paired(self, module: Any, call: Call) -> dict[str, str]:
        """By name if it has them all. Otherwise by the values that the seed gave, then by order."""
        wanted: Tensors = {name: call.tensors[name] for name in call.paths if name in call.tensors}
        spare, found = modules.weights_of(module), dict[str, str]()
        tests: list[Callable[[str, str, Tensor], bool]] = [
            lambda name, _, own: (
                len(own.flatten()[:4].unique()) > 1 and identical(own, wanted[name])
            ),
            lambda name, path, _: call.paths[name].replace(".", "_") == path.replace(".", "_"),
            lambda name, _, own: identical(own, wanted[name]),
            lambda *_: not is_rearranged,
        ]
        if {call.paths[name] for name in wanted} <= spare.keys():
            tests = [lambda name, path, _: call.paths[name] == path]
        is_rearranged = any(
            own.ndim > 1 and not identical(own, weight) and own.numel() == weight.numel()
            and identical(own.flatten().sort().values, weight.flatten().sort().values)
            for own in spare.values() for weight in wanted.values()
        )  # fmt: skip
        for test in tests:
            for name, weight in wanted.items():
                alike = (
                    k
                    for k, own in spare.items()
                    if own.shape == weight.shape and test(name, k, own)
                )
                if name not in found and (path := next(alike, None)):
                    found[name] = path
                    del spare[path]
        self.takes_weights = (
            len(found) == len(wanted)
            and not is_rearranged
            and not self._has_copy(module, call, found)
        )
        if self.takes_weights:
            return found
        own = modules.weights_of(module)
        return {name: path for name, path in found.items() if identical(own[path], wanted[name])}

    def _has_copy(self, module: Any, call: Call, paired: Mapping[str, str]) -> bool:
        """Whether it holds another tensor that depends on the seed, as a packed weight would."""
        places = {path for own in modules.places_of(module, paired).values() for path, _ in own}
        rest = {
            k: x for k, x in modules.tensors_of(module).items() if k not in places and x.numel() > 1
        }
        if not rest:
            return False
        other = modules.tensors_of(
            self.constructed.built(call.scalars, call.device, call.dtype, seed=1)
        )
        return any(
            path not in other or not identical(each, other[path]) for path, each in rest.items()
        )
