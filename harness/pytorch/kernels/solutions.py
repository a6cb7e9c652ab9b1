"""A solution file of FlashInfer-Bench or SOL-ExecBench as a plug-in."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from types import ModuleType, SimpleNamespace
from typing import Any

from ...model.errors import UsageError
from ...model.sources import Source
from ...worker import plugin
from ..json_files import parsed, record, text_of
from .plugins import Brief

# The function that a definition's reference, and a Python file for it, must have.
ENTRY = "run"
_LANGUAGES = ("python", "pytorch", "triton")
_PACKAGE = "_solution"


@dataclass(frozen=True)
class _File:
    path: str
    content: str

    def __post_init__(self) -> None:
        path = PurePosixPath(self.path)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise ValueError(f"the path {self.path!r} is not inside the solution's folder")


@dataclass(frozen=True)
class _Build:
    entry_point: str
    language: str = ""
    languages: list[str] = field(default_factory=list)
    destination_passing_style: bool = True


@dataclass(frozen=True)
class _Solution:
    spec: _Build
    sources: list[_File]


def imported(path: Path, brief: Brief, folder: Path) -> Any:
    """Its entry module, with the entry point as `run`. The sources are written into `folder`."""
    try:
        if not brief.by_position:
            raise UsageError("a solution file needs a definition as --spec")
        solution = record(parsed(text_of(path)), _Solution)
        file, _, name = solution.spec.entry_point.partition("::")
        _check(solution, file, name)
        module = _module(solution, file, folder)
        if not callable(function := getattr(module, name, None)):
            raise UsageError(f"spec.entry_point: {file} defines no function {name!r}")
        run = _called_as_declared(function, solution.spec.destination_passing_style, brief)
    except UsageError as error:
        raise UsageError(f"Cannot load {path}: {str(error).rstrip('.')}.") from None
    return SimpleNamespace(**vars(module) | {ENTRY: run})


def _check(solution: _Solution, file: str, name: str) -> None:
    build = solution.spec
    for language in build.languages or [build.language]:
        if language.lower() not in _LANGUAGES:
            raise UsageError(
                f"spec.language{'s' if build.languages else ''}: {language!r} is not supported, "
                f"only Python and Triton. Build it, and call it from a Python file with `{ENTRY}`"
            )
    if not (name and file.endswith(".py") and any(x.path == file for x in solution.sources)):
        raise UsageError(
            f"spec.entry_point: {build.entry_point!r} is not FILE.py::FUNCTION for a source"
        )


def _module(solution: _Solution, file: str, folder: Path) -> ModuleType:
    """Its files may import each other by relative names or by absolute ones."""
    for at, source in enumerate(solution.sources):
        try:
            (folder / source.path).parent.mkdir(parents=True, exist_ok=True)
            with (folder / source.path).open("x", encoding="utf-8") as stream:
                stream.write(source.content)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UsageError(f"sources[{at}]: cannot write {source.path!r}: {cause}") from None
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(folder)]
    sys.path[:0] = [str((folder / file).parent), str(folder)]
    try:
        return importlib.import_module(".".join([_PACKAGE, *Path(file).with_suffix("").parts]))
    except BaseException as error:
        cause = plugin.where(error, Source(file, str(folder / file)))
        raise UsageError(file + cause.replace(f"{folder}/", "")) from None


def _called_as_declared(function: Callable[..., Any], fills: bool, brief: Brief) -> Any:
    """The solution says whether it fills buffers, whatever defaults its parameters have."""
    count = len(brief.parameters) + len(brief.results) * fills
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError as error:
        raise UsageError(
            f"spec.destination_passing_style is {str(fills).lower()}, so the entry point must "
            f"take {count} arguments: {error}"
        ) from None
    run: Any = functools.partial(function)
    own = [inspect.Parameter(f"_{at}", inspect.Parameter.POSITIONAL_ONLY) for at in range(count)]
    run.__signature__ = inspect.Signature(own)
    return run
