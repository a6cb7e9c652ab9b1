"""A user's function or module, called by the names of its arguments and weights."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..model.errors import UsageError
from .constructor import integers_of, with_integers
from .modes import OnCpu, Sparing, place_of, type_of
from .program import Call, InvalidSizesError, Program, UntraceableError
from .recorder import record
from .specs import EXAMPLES_SUFFIX, model_name
from .weights import STATISTICS, weights_of


@dataclass(frozen=True)
class Example:
    """One call. A large tensor is on the meta device, and has no values."""

    tensors: Mapping[str, Any]
    scalars: Mapping[str, Any]


class Reference:
    """A function. `numbers` are the integers among a module's constructor arguments."""

    numbers: tuple[int, ...] = ()

    def __init__(self, name: str, function: Any, examples: Sequence[Any]) -> None:
        self.name, self.function = name, function
        self.signature = inspect.signature(function)
        self.examples = [self._example(each) for each in examples]
        if not self.examples:
            raise UsageError(f"{name}{EXAMPLES_SUFFIX} gives no example")

    def weights(self, numbers: tuple[int, ...]) -> Mapping[str, Any]:
        return {}

    def is_statistic(self, name: str) -> bool:
        """Whether an argument is a module's buffer, which has no gradient."""
        return False

    def __call__(self, numbers: tuple[int, ...], arguments: Mapping[str, Any]) -> Any:
        bound = inspect.BoundArguments(self.signature, self._ordered(arguments))
        return self.function(*bound.args, **bound.kwargs)

    def _ordered(self, arguments: Mapping[str, Any]) -> Any:
        """A tensor that is left out is None, and an argument that never varies is the example's."""
        usual = self.examples[0].scalars
        return {name: arguments.get(name, usual.get(name)) for name in self.parameters}

    @property
    def parameters(self) -> list[str]:
        found = self.signature.parameters.values()
        return [p.name for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def traced(self, numbers: tuple[int, ...], call: Call, transposed: bool = False) -> Program:
        """With `transposed`, the arguments' axes lie in memory in reverse order."""
        try:
            weights = self.weights(numbers)
            tensors = {}
            for name, (shape, dtype) in call.tensors:
                order = range(len(shape))[:: -1 if transposed and name not in weights else 1]
                with torch.inference_mode():
                    tensors[name] = torch.empty_permuted(
                        shape, tuple(order), dtype=getattr(torch, dtype), device="meta"
                    )
            return record(lambda given: self(numbers, {**dict(call.scalars), **given}), tensors)
        except (UntraceableError, InvalidSizesError):
            raise
        except (Exception, SystemExit) as error:
            raise InvalidSizesError(described(error)) from error

    def _example(self, given: Any) -> Example:
        try:
            if isinstance(given, Mapping):
                bound = self.signature.bind(**given)
            else:
                bound = self.signature.bind(*_positional(given))
        except TypeError as error:
            raise UsageError(f"the example does not fit {self.name}: {error}") from error
        if extra := bound.arguments.keys() - self.parameters:
            raise UsageError(f"{self.name} takes *{min(extra)}. Give each argument a name")
        bound.apply_defaults()
        return _sorted({name: bound.arguments[name] for name in self.parameters})


class ModuleReference(Reference):
    """KernelBench's form. The module's weights are arguments too, and it stays in its own mode."""

    def __init__(self, name: str, model: Any, constructor: Sequence[Any], inputs: Any) -> None:
        self.name, self.model, self.constructor = name, model, constructor
        self.numbers = integers_of(constructor)
        self.built = lru_cache(maxsize=16)(self._built)
        module, given = self.built(self.numbers), _positional(inputs)
        own = inspect.signature(module.forward).parameters.values()
        names = [p.name for p in own if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.names = [names[at] if at < len(names) else f"arg{at}" for at in range(len(given))]
        self.examples = [_sorted(dict(zip(self.names, given, strict=True)))]
        self.paths: dict[str, str] = {}
        for path in weights_of(module):
            identifier = re.sub(r"\W|^(?=\d)", "_", path)
            while identifier in (*self.names, *self.paths):
                identifier += "_"
            self.paths[identifier] = path

    @property
    def parameters(self) -> list[str]:
        return self.names

    def weights(self, numbers: tuple[int, ...]) -> Mapping[str, Any]:
        try:
            found = weights_of(self.built(numbers))
        except Exception as error:
            raise InvalidSizesError(described(error)) from error
        if list(found) != list(self.paths.values()):
            raise InvalidSizesError("the module has other weights at these sizes")
        return dict(zip(self.paths, found.values(), strict=True))

    def is_statistic(self, name: str) -> bool:
        return self.paths.get(name, "").endswith(STATISTICS)

    def __call__(self, numbers: tuple[int, ...], arguments: Mapping[str, Any]) -> Any:
        weights = {path: arguments[name] for name, path in self.paths.items() if name in arguments}
        module, given = self.built(numbers), tuple(self._ordered(arguments).values())
        # In another dtype than the example's, the buffers follow, as they do in `module.to`.
        dtypes = {t.dtype: arguments[name].dtype for name, t in self.examples[0].tensors.items()}
        buffers = {path: b.to(dtypes.get(b.dtype, b.dtype)) for path, b in module.named_buffers()}
        return torch.func.functional_call(module, buffers | weights, given)

    def _built(self, numbers: tuple[int, ...]) -> Any:
        torch.manual_seed(0)
        return self.construct(numbers)

    def construct(self, numbers: tuple[int, ...]) -> Any:
        with OnCpu(), Sparing():
            return self.model(*with_integers(self.constructor, numbers))


def described(error: BaseException) -> str:
    sentence = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{place_of(error)}: {type(error).__name__}: {sentence}"


def load(path: Path) -> list[Reference]:
    """The references in a file. Raises whatever the user's code does."""
    before, folder = set(sys.modules), str(path.parent)
    module = sys.modules["_spec"] = ModuleType("_spec")
    module.__file__ = str(path)
    sys.path.insert(0, folder)
    try:
        torch.manual_seed(0)
        with OnCpu(), Sparing():
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
            return list(_references(vars(module), path))
    finally:
        sys.path.remove(folder)
        for name in sys.modules.keys() - before:  # Another spec may have siblings of these names.
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if str(Path(file).parent) == folder:
                del sys.modules[name]


def _references(members: Mapping[str, Any], path: Path) -> Iterator[Reference]:
    if "Model" in members and "get_inputs" in members:
        constructor = list(members.get("get_init_inputs", list)())
        yield ModuleReference(
            model_name(path), members["Model"], constructor, members["get_inputs"]()
        )
        return
    for name, function in list(members.items()):
        make: Callable[[], Any] | None = members.get(name + EXAMPLES_SUFFIX)
        if callable(function) and callable(make):
            made = make()
            yield Reference(name, function, list(made) if isinstance(made, Iterator) else [made])


def _positional(given: Any) -> Sequence[Any]:
    return given if isinstance(given, tuple | list) else (given,)


def _sorted(arguments: Mapping[str, Any]) -> Example:
    tensors = {name: each for name, each in arguments.items() if isinstance(each, torch.Tensor)}
    for name, tensor in tensors.items():
        if not type_of(tensor).size:
            raise UsageError(f"the example's {name} is empty. Give it elements")
    return Example(tensors, {k: v for k, v in arguments.items() if k not in tensors})
