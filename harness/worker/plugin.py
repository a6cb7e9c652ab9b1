"""Importing a plug-in, and describing what it offers."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...reports.results import Implementation
from ...spec import Operator
from ...spec.dtypes import FORMATS
from ..model import catalog
from ..model.errors import UsageError, nearest
from ..model.protocol import Description, Load, Role
from ..model.sources import Source
from . import arrays as kinds
from . import compilers, declarations
from .arrays import Arrays
from .bindings import Binding
from .matching import Matcher


@dataclass(frozen=True)
class Plugin:
    arrays: Arrays
    operators: Mapping[str, Operator]
    bindings: Mapping[str, Mapping[Role, Binding]]
    description: Description


def load(order: Load) -> Plugin:
    source, definitions = order.source, catalog.load([Path(file) for file in order.specs])
    operators = {name: each.operator for name, each in definitions.items()}
    try:
        module = imported(order, operators)
        if callable(prepare := getattr(module, "_prepare", None)) and source.module:
            prepare()
    except BaseException as error:
        if compilers.recovered(error):
            return load(order)
        raise UsageError(f"Cannot load {source.argument}{where(error, source)}") from error
    try:
        return _inspect(module, order, operators)
    except UsageError as error:
        raise UsageError(f"Cannot load {source.argument}: {error}") from error


def imported(order: Load, operators: Mapping[str, Operator]) -> Any:
    source = order.source
    if source.native:
        native = importlib.import_module("opconform.impls.c_abi")
        known = list(operators.values())
        return native.load(Path(source.argument), known, lambda each: _arrays(each, order)[1])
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


def where(error: BaseException, source: Source) -> str:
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


def _arrays(module: Any, order: Load) -> tuple[str, Arrays]:
    kind = getattr(module, "ARRAYS", "numpy")
    if kind not in kinds.KINDS:
        raise UsageError(f"ARRAYS is {kind!r}. {nearest(str(kind), kinds.KINDS)}")
    device = getattr(module, "DEVICE", None)
    device = order.device if order.device and kind != "numpy" else device and str(device)
    try:
        return kind, kinds.load(kind, device)
    except ImportError as error:
        raise UsageError(f"ARRAYS is {kind!r}, but {error}. Install it.") from error


def _inspect(module: Any, order: Load, operators: Mapping[str, Operator]) -> Plugin:
    kind, arrays = _arrays(module, order)
    matcher = Matcher(module, order, operators, arrays)
    bindings = matcher.bindings()
    offered = [operators[name] for name in bindings]
    dtypes = declarations.dtypes(module, offered, operators)
    every_dtype = tuple(name for name in FORMATS if any(name in own for own in dtypes.values()))
    slips = declarations.slips(module).items()
    implementation = Implementation(
        name=order.source.name,
        source=order.source.argument,
        kind="native" if order.source.native else "python",
        arrays=kind,
        device=arrays.device,
        simulated=getattr(module, "SIMULATED", arrays.simulated) is True,
        dtypes=list(every_dtype),
        versions=arrays.versions() | declarations.texts(module, "VERSIONS"),
        calls=declarations.texts(module, "CALLS"),
        notes=matcher.notes
        + [f"{slip} has no effect. Did you mean {name}?" for slip, name in slips],
    )
    description = Description(
        implementation,
        functions={
            op: {role: binding.function for role, binding in found.items()}
            for op, found in bindings.items()
        },
        max_elements=declarations.limit(module, "MAX_ELEMENTS"),
        max_cases=declarations.limit(module, "MAX_CASES"),
        domains=declarations.domains(module, offered, operators, order.precision),
        gaps={op.name: gaps for op in offered if (gaps := matcher.gaps(op, bindings[op.name]))},
        dtypes={op: own for op, own in dtypes.items() if own != every_dtype},
    )
    return Plugin(arrays, operators, bindings, description)
