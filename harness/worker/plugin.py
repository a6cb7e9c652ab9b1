"""Importing a plug-in, and checking its functions and constants against the contract."""

import difflib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...reports.results import Function, Implementation
from ...spec import Operator
from ...spec.dtypes import FORMATS
from ..model.errors import UsageError, nearest
from ..model.protocol import Description, Load, Role
from ..model.sources import Source
from . import arrays as kinds
from .arrays import Arrays

SUFFIXES: dict[Role, str] = {"forward": "", "gradient": "_grad", "shape": "_shape", "in_place": "_"}


@dataclass(frozen=True)
class Binding:
    """A plug-in's function. `positional` of its parameters cannot be passed by name."""

    callable: Callable[..., Any]
    function: Function
    positional: int = 0

    def names(self, name: str) -> bool:
        return name in self.function.parameters.values()

    def arguments(self, offered: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        pairs = [(own, offered[meant]) for own, meant in self.function.parameters.items()]
        return [value for _, value in pairs[: self.positional]], dict(pairs[self.positional :])

    def __call__(self, offered: Mapping[str, Any]) -> Any:
        positional, named = self.arguments(offered)
        return self.callable(*positional, **named)


@dataclass(frozen=True)
class Plugin:
    arrays: Arrays
    operators: Mapping[str, Operator]
    bindings: Mapping[str, Mapping[Role, Binding]]
    description: Description


def load(order: Load, operators: Mapping[str, Operator], allocate: Callable[..., Any]) -> Plugin:
    source = order.source
    try:
        module = _import(source, operators, allocate)
        if callable(prepare := getattr(module, "_prepare", None)) and source.module:
            prepare()
    except BaseException as error:
        raise UsageError(f"Cannot load {source.argument}{_where(error, source)}") from error
    try:
        return _inspect(module, order, operators)
    except UsageError as error:
        raise UsageError(f"Cannot load {source.argument}: {error}") from error


def _import(source: Source, operators: Mapping[str, Operator], allocate: Any) -> Any:
    if source.native:
        native = importlib.import_module("opconform.impls.c_abi")
        return native.load(Path(source.argument), list(operators.values()), allocate)
    if source.module:
        if not source.module.startswith("opconform."):
            sys.path.append(os.getcwd())
        found: Any = importlib.import_module(source.module)
        for part in source.member.split(".") if source.member else ():
            found = getattr(found, part)
        return found(source.built) if source.built else found
    path = Path(source.argument)
    home = path.parent if path.name == "__init__.py" else path
    sys.path.insert(0, str(home.parent))
    # Under its own name where that is free, as its siblings and Numba's cache expect.
    name = home.stem if home.stem.isidentifier() and home.stem not in sys.modules else "_plugin"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    # From the source: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _where(error: BaseException, source: Source) -> str:
    if isinstance(error, SyntaxError):
        place = "" if error.filename == source.argument else f" of {error.filename}"
        text = (error.text or "").strip()
        return f": syntax error on line {error.lineno}{place}: {error.msg}\n    {text}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == source.argument]
    ours = source.native or (source.module or "").startswith("opconform.")
    kind = "" if ours else f"{type(error).__name__}: "
    mend = ". Install it, or mend the import." if isinstance(error, ModuleNotFoundError) else ""
    return f"{lines[-1] if lines else ''}: {kind}{error}{mend}"


def _inspect(module: Any, order: Load, operators: Mapping[str, Operator]) -> Plugin:
    kind = getattr(module, "ARRAYS", "numpy")
    if kind not in kinds.KINDS:
        raise UsageError(f"ARRAYS is {kind!r}. {nearest(str(kind), kinds.KINDS)}")
    device = getattr(module, "DEVICE", None)
    device = order.device if order.device and kind != "numpy" else device and str(device)
    try:
        arrays = kinds.load(kind, device)
    except ImportError as error:
        raise UsageError(f"ARRAYS is {kind!r}, but {error}. Install it.") from error
    notes: list[str] = []
    bindings = {
        name: found
        for name, op in operators.items()
        if (found := _bindings(module, op, arrays, notes))
    }
    expected = [op + suffix for op in operators for suffix in SUFFIXES.values()]
    for name, value in vars(module).items():
        own = callable(value) and not _is_imported(module, value) and not name.startswith("_")
        close = difflib.get_close_matches(name, expected, n=1, cutoff=0.85) if own else []
        if close and not hasattr(module, close[0]):
            notes.append(f"{name} is not judged. Did you mean {close[0]!r}?")
    if not bindings:
        raise UsageError(
            f"it defines no operator. Define a function called one of {', '.join(operators)}, or "
            f"declare your own with --spec FILE. {' '.join(notes)}".strip()
        )
    implementation = Implementation(
        name=order.source.name,
        source=order.source.argument,
        kind="native" if order.source.native else "python",
        arrays=kind,
        device=arrays.device,
        simulated=getattr(module, "SIMULATED", False) is True,
        dtypes=_dtypes(module),
        versions=arrays.versions() | _texts(module, "VERSIONS"),
        calls=_texts(module, "CALLS"),
        notes=notes,
    )
    functions = {
        op: {role: binding.function for role, binding in found.items()}
        for op, found in bindings.items()
    }
    limits = (_limit(module, "MAX_ELEMENTS"), _limit(module, "MAX_CASES"))
    return Plugin(arrays, operators, bindings, Description(implementation, functions, *limits))


def _dtypes(module: Any) -> list[str]:
    declared = getattr(module, "DTYPES", ("float32", "float64"))
    listed = declared if isinstance(declared, tuple | list | set | frozenset) else [declared]
    # np.float32 and torch.float32 say what they mean as clearly as their names do.
    names = [str(getattr(each, "__name__", each)).rpartition(".")[2] for each in listed]
    for name in names or [""]:
        if name not in FORMATS:
            raise UsageError(f"DTYPES holds {name or 'nothing'!r}. {nearest(name, FORMATS)}")
    return [name for name in FORMATS if name in names]


def _limit(module: Any, name: str) -> int | None:
    value = getattr(module, name, None)
    if value is not None and not (isinstance(value, int | float) and 1 <= value < 1e30):
        raise UsageError(f"{name} is {value!r}. Make it a positive number, or leave it out.")
    return None if value is None else int(value)


def _texts(module: Any, name: str) -> dict[str, str]:
    found = getattr(module, name, None)
    return {str(k): str(v) for k, v in found.items()} if isinstance(found, dict) else {}


def _is_imported(module: Any, value: object) -> bool:
    home, own = getattr(value, "__module__", None), getattr(module, "__name__", None)
    return own is not None and home != own and not str(home).startswith(f"{own}.")


def _bindings(module: Any, op: Operator, arrays: Arrays, notes: list[str]) -> dict[Role, Binding]:
    stems = [op.name, *(old for old, meant in op.legacy_names.items() if meant == op.name)]
    found: dict[Role, Binding] = {}
    for role, suffix in SUFFIXES.items():
        name = next((stem + suffix for stem in stems if hasattr(module, stem + suffix)), None)
        if name is None or (value := getattr(module, name)) is None or inspect.ismodule(value):
            continue
        if {"in_place": not op.in_place, "gradient": not op.differentiable}.get(role):
            notes.append(f"{name} is not judged: {op.name} specifies no such function.")
            continue
        try:
            found[role] = _bind(value, name, op, role)
        except UsageError as error:
            if not _is_imported(module, value):
                raise
            notes.append(f"The imported name {name} is passed over: {error}")
    outputs = [output.name for output in op.outputs]
    gradient, forward = found.get("gradient"), found.get("forward")
    if gradient and not forward and any(map(gradient.names, outputs)):
        raise UsageError(
            f"{gradient.function.name} takes an output of {op.name}, which is not defined. "
            f"Define {op.name} too."
        )
    if forward and not gradient and arrays.differentiates and op.differentiable:
        own = forward.function
        derived = Function(name=own.name, parameters=own.parameters, autograd=True)
        found["gradient"] = Binding(forward.callable, derived, forward.positional)
    return found


def _bind(value: Any, name: str, op: Operator, role: Role) -> Binding:
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not a function with a signature. Wrap it in a def.") from error
    inputs = [input.name for input in op.inputs]
    common = [*inputs, *op.defaults]
    extras = {
        "gradient": [*(output.name for output in op.outputs), "out_grad", "wrt"],
        "shape": ["equal"],
    }.get(role, [])
    known = {each: each for each in (*common, *extras, *op.ignored_attributes)}
    known |= {old: meant for old, meant in op.legacy_names.items() if meant in known}
    parameters: dict[str, str] = {}
    positional = 0
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = [*common, "out_grad"] if role == "gradient" else common
            parameters |= {each: each for each in rest if each not in parameters.values()}
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            if parameter.name not in known:
                unused = [each for each in (*common, *extras) if each not in signature.parameters]
                raise UsageError(
                    f"{name} takes {parameter.name!r}, which {op.name} does not have. "
                    f"{nearest(parameter.name, unused or common)}"
                )
            parameters[parameter.name] = known[parameter.name]
            positional += parameter.kind is parameter.POSITIONAL_ONLY
    required = {"gradient": ["out_grad"], "shape": []}.get(
        role, [input.name for input in op.inputs if not input.optional]
    )
    for each in required:
        if each not in parameters.values():
            raise UsageError(f"{name} does not take {each!r}. Add that parameter.")
    return Binding(value, Function(name=name, parameters=parameters), positional)
