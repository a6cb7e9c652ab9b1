"""The operators that a run knows: the built-in ones, installed ones and those in --spec files."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from ...reference.definition import Definition
from ...reference.ops import DEFINITIONS
from . import spec_files, watchdog
from .errors import UsageError, nearest

ENTRY_POINTS = "opconform.operators"

# How long a spec file may take to import, with whatever it imports itself.
IMPORT_SECONDS = 30.0


def load(files: Sequence[Path] = ()) -> dict[str, Definition]:
    """Every operator by name. A user's own replaces a built-in one of the same name."""
    own: dict[str, Definition] = {}
    groups = [*_installed(), *(_from_file(Path(file).resolve()) for file in files)]
    for definition in (definition for group in groups for definition in group):
        name = definition.operator.name
        if is_built_in(definition):  # The spec file only imported it.
            continue
        earlier = own.setdefault(name, definition)
        if Path(earlier.file).resolve() != Path(definition.file).resolve():
            raise UsageError(
                f"{definition.file} declares the operator {name!r}, which {earlier.file} declares "
                "too. Give it another name."
            )
    return {**DEFINITIONS, **own}


def is_built_in(definition: Definition) -> bool:
    built_in = DEFINITIONS.get(definition.operator.name)
    return built_in is not None and built_in.operator is definition.operator


def notes(definitions: Iterable[Definition]) -> list[str]:
    """What a reader should know about the specs that these operators are judged by."""
    own = (each.operator.name for each in definitions if not is_built_in(each))
    return [
        f"{name} is judged by your spec, not by the built-in one of that name."
        for name in own
        if name in DEFINITIONS
    ]


def select(known: dict[str, Definition], names: Sequence[str]) -> list[str]:
    """Operators by their own or their legacy names."""
    aliases = {
        legacy: name
        for name, definition in known.items()
        for legacy, meant in definition.operator.legacy_names.items()
        if meant == name and legacy not in known
    }
    for name in names:
        if name not in known and name not in aliases:
            raise UsageError(
                f"No operator is called {name!r}. {nearest(name, known)} "
                "Your own operators load with --spec FILE."
            )
    return list(dict.fromkeys(aliases.get(name, name) for name in names))


@cache
def _installed() -> list[list[Definition]]:
    return [
        _definitions(f"the entry point {entry.name} ({entry.value})", entry.load)
        for entry in entry_points(group=ENTRY_POINTS)
    ]


def _from_file(path: Path) -> list[Definition]:
    if not path.is_file():
        raise UsageError(f"The spec file {path} does not exist. Check the path after --spec.")
    if spec_files.is_pytorch(path):
        raise UsageError(
            f"{path} is a PyTorch reference, which declares no operator. Only run, replay and "
            "bench take one."
        )
    return _imported(path)


@cache
def _imported(path: Path) -> list[Definition]:
    def run() -> ModuleType:
        name = f"opconform_spec_{path.stem}_{len(sys.modules)}"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a .py file")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))
        try:
            spec.loader.exec_module(module)
        finally:
            sys.path.remove(str(path.parent))
        return module

    return _definitions(str(path), run)


def _definitions(where: str, run: Callable[[], object]) -> list[Definition]:
    try:
        with watchdog.guarding([where], IMPORT_SECONDS):
            loaded = run()
    except UsageError as error:
        raise UsageError(f"Cannot load the spec in {error}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == where]
        raise UsageError(
            f"Cannot load the spec in {where}{lines[-1] if lines else ''}: "
            f"{type(error).__name__}: {error}"
        ) from error
    members = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
    found = [member for member in members if isinstance(member, Definition)]
    if not found:
        raise UsageError(
            f"The spec in {where} defines no operator. Decorate a function with "
            "@formula(Operator(...)); `opconform new NAME --operator` writes an example."
        )
    return found
