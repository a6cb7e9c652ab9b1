"""A Python file as a spec: functions beside their examples, or KernelBench's Model."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ...model.errors import UsageError
from ...model.spec_files import EXAMPLES_SUFFIX, SAVED_SUFFIXES, model_name
from .. import modules, saved
from ..calls import Call, Program, Scalar, Tensors, is_real
from ..kernels.plugins import Brief
from ..learning.guard import place_of
from ..learning.sparing import OnCpu, Sparing
from ..memory import is_out_of_memory, within_free_memory
from ..reference import Reference
from .spec import Spec, brief_of


def read(path: Path, skip_example: bool) -> list[Spec]:
    """Raises UsageError for an unusable file, and MemoryError for too large an example."""
    before, folder = set(sys.modules), str(path.parent)
    sparing = Sparing() if skip_example else None
    placing = placing_for(path)
    sys.path.insert(0, folder)
    try:
        torch.manual_seed(0)
        with placing(), within_free_memory():
            members = _members(path)
            is_model = "Model" in members and "get_inputs" in members
            found = (
                [_model(members, path, sparing)] if is_model else [*_functions(members, sparing)]
            )
    except UsageError as error:
        raise UsageError(f"Cannot use {path} as a reference: {error}.") from None
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise MemoryError from None
        place = place_of(traceback.extract_tb(error.__traceback__), str(path))
        place = f"{path}, line {error.lineno}" if isinstance(error, SyntaxError) else place
        raise UsageError(
            f"Cannot load the spec in {place}: {type(error).__name__}: {error}"
        ) from None
    finally:
        sys.path.remove(folder)
        for name in sys.modules.keys() - before:  # Another spec may have siblings of these names.
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if str(Path(file).parent) == folder:
                del sys.modules[name]
    if not found:
        raise UsageError(
            f"Cannot use {path} as a reference: it has no function NAME beside a function "
            f"NAME{EXAMPLES_SUFFIX}, and no Model beside get_inputs."
        )
    return [
        each.changed(file=str(path), program=within(placing, each.reference.program))
        for each in found
    ]


def placing_for(path: Path) -> Callable[[], AbstractContextManager[Any]]:
    """A file that asks for a GPU runs on the CPU where there is none."""
    return OnCpu if b"cuda" in path.read_bytes() and not torch.cuda.is_available() else nullcontext


def within(context: Callable[[], AbstractContextManager[Any]], program: Program) -> Program:
    def wrapped(call: Call) -> Any:
        with context():
            return program(call)

    return program if context is nullcontext else wrapped


def _members(path: Path) -> dict[str, Any]:
    if path.name.endswith(SAVED_SUFFIXES):
        return vars(saved.module_of(path))
    module = sys.modules["_spec"] = ModuleType("_spec")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _samples(example: Call, sparing: Sparing | None) -> Tensors:
    found = {k: sparing.sample(x) for k, x in example.tensors.items() if sparing and x.is_meta}
    return {name: each for name, each in found.items() if each is not None}


def _functions(members: Mapping[str, Any], sparing: Sparing | None) -> Iterator[Spec]:
    for name, function in list(members.items()):
        make = members.get(name + EXAMPLES_SUFFIX)
        if not (callable(function) and callable(make)):
            continue
        with sparing or nullcontext():
            made = make()
            given = list(made) if isinstance(made, Iterator) else [made]
        if not given:
            raise UsageError(f"{name}{EXAMPLES_SUFFIX} gives no example")
        signature = inspect.signature(getattr(function, "forward", function))
        examples = [_example(name, signature, each) for each in given]
        own = signature.parameters.values()
        defaults = {each.name: each.default for each in own if each.default is not each.empty}
        reference = Reference(
            name, modules.program_of(function), examples, defaults=defaults,
            samples=_samples(examples[0], sparing),
        )  # fmt: skip
        floats = {k for each in examples for k, x in each.tensors.items() if is_real(x)}
        differentiable = [name for name in examples[0].arguments if name in floats]
        yield Spec(reference, replace(brief_of(reference), differentiable=differentiable))


def _positional(given: Any) -> Sequence[Any]:
    return given if isinstance(given, tuple | list) else (given,)


def _example(name: str, signature: inspect.Signature, given: Any) -> Call:
    try:
        is_named = isinstance(given, Mapping)
        bound = signature.bind(**given) if is_named else signature.bind(*_positional(given))
    except TypeError as error:
        raise UsageError(f"the example does not fit {name}: {error}") from error
    bound.apply_defaults()
    own = signature.parameters.values()
    for each in (p for p in own if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)):
        if bound.arguments.pop(each.name):
            raise UsageError(f"{name} takes *{each.name}. Give each argument a name")
    return Call.of(bound.arguments, tuple(p.name for p in own if p.kind <= p.POSITIONAL_OR_KEYWORD))


def named_arguments(function: Any, values: Sequence[Any], prefix: str = "") -> Call:
    """A call with these values by position, each under its parameter's name if that is known."""
    try:
        own = [*inspect.signature(function).parameters.values()]
    except (TypeError, ValueError):  # PyTorch's built-in functions have no signature.
        own = []
    names = [each.name for each in own if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names = [prefix + (names[at] if at < len(names) else f"arg{at}") for at in range(len(values))]
    return Call.of(dict(zip(names, values, strict=True)), tuple(names))


def _model(members: Mapping[str, Any], path: Path, sparing: Sparing | None) -> Spec:
    model, cpu = members["Model"], torch.device("cpu")
    with sparing or nullcontext():
        constructor = named_arguments(model, [*members.get("get_init_inputs", list)()], "init_")
        inputs = _positional(members["get_inputs"]())
    dtype = Call.of({"inputs": inputs}, ()).dtype
    constructed = modules.Constructed(model, constructor, dtype)
    module = constructed.built({}, cpu, dtype, sparing is not None)
    example = named_arguments(module.forward, inputs)
    own = modules.weights_of(module)
    paths = modules.named(list(own), [*example.tensors, *example.scalars])
    integers = {name: each for name, each in constructor.scalars.items() if type(each) is int}

    def weights(scalars: Mapping[str, Scalar], spared: bool) -> Tensors:
        built = modules.weights_of(constructed.built(scalars, cpu, dtype, spared))
        if list(built) != list(paths.values()):
            raise ValueError("the module has other weights at these sizes")
        return dict(zip(paths, built.values(), strict=True))

    def program(call: Call) -> Any:
        is_meta = any(each.is_meta for each in call.tensors.values())
        built = constructed.built(call.scalars, call.device, call.dtype, is_meta)
        with modules.holding(built, call, modules.places_of(built, paths)):
            return call.applied(built)

    example = replace(
        example.with_tensors({name: own[path] for name, path in paths.items()}),
        scalars={**example.scalars, **integers},
        paths=paths | dict.fromkeys(integers, ""),
    )
    reference = Reference(
        model_name(path), program, [example], samples=_samples(example, sparing), weights=weights
    )
    brief: Brief = replace(brief_of(reference), constructor=constructor, dtype=dtype)
    return Spec(reference, brief, prefers_gpu=True)
