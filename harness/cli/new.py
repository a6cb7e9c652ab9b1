"""opconform new: a working plug-in or operator file to start from."""

import os
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import UsageError


class Language(StrEnum):
    PYTHON = "python"
    C = "c"


_SUFFIXES = {Language.PYTHON: ".py", Language.C: ".c"}
_PACKAGES = ("cupy", "jax", "numba", "numpy", "opconform", "paddle", "torch", "triton")


def new(
    name: Annotated[str, typer.Argument(help="The file to write. Its suffix may be left out.")],
    ops: Annotated[
        list[str] | None,
        typer.Option("--op", metavar="NAME", help="An operator to write. Repeatable."),
    ] = None,
    language: Annotated[
        Language | None, typer.Option(help="By default, that of NAME's suffix, or else python.")
    ] = None,
    in_c: Annotated[bool, typer.Option("--c", help="Short for --language c.")] = False,
    operator: Annotated[
        bool, typer.Option("--operator", help="Declare a new operator, instead of a plug-in.")
    ] = False,
    spec_files: Annotated[
        list[Path] | None,
        typer.Option("--spec", metavar="FILE", help="A file that declares operators. Repeatable."),
    ] = None,
) -> None:
    """Write a working plug-in, in Python or C, or a new operator's file. Never overwrites."""
    path = _path(name, language, in_c)
    if not operator:
        _write_plugin(path, ops or [], spec_files or [])
    elif ops or spec_files or path.suffix != ".py":
        raise UsageError("--operator writes one Python file. Leave out --op, --spec and C.")
    else:
        _write_operator(path)


def _path(name: str, language: Language | None, in_c: bool) -> Path:
    path = Path(name)
    if name.endswith(("/", os.sep)) or not path.name or path.name.startswith("."):
        raise UsageError(f"{name!r} does not name a file. Try: opconform new mine")
    by_suffix = next((key for key, suffix in _SUFFIXES.items() if suffix == path.suffix), None)
    if path.suffix and not by_suffix:
        raise UsageError(f"{name!r} ends in {path.suffix}. Use .py, .c or no suffix.")
    asked = {choice for choice in (language, by_suffix, Language.C if in_c else None) if choice}
    if len(asked) > 1:
        raise UsageError(f"{name!r} and the options ask for both Python and C. Choose one.")
    path = path.with_suffix(_SUFFIXES[asked.pop() if asked else Language.PYTHON])
    if path.suffix == ".py" and path.stem in {*_PACKAGES, *sys.stdlib_module_names}:
        raise UsageError(f"{path} would hide the module {path.stem}. Choose another name.")
    return path


def _write_plugin(path: Path, names: list[str], spec_files: list[Path]) -> None:
    from .scaffold import sources

    operators = sources.operators(spec_files, names)
    if not names:  # The library's would come to a thousand lines.
        operators = [op for op in operators if not op.library]
    specs = [word for file in spec_files for word in ("--spec", file)]
    if path.suffix == ".py":
        _create({path: sources.python_plugin(operators)})
        steps = [_command("opconform", "run", path, *specs)]
    else:
        texts = {path: sources.c_plugin(operators)}
        header = path.with_name("opconform.h")
        declarations = sources.header(sources.operators(spec_files))
        if not _holds(header, declarations):
            texts[header] = declarations
        _create(texts)
        library = path.with_name(f"lib{path.stem}.so")
        steps = [
            _command("cc", "-O2", "-shared", "-fPIC", path, "-o", library, "-lm"),
            _command("opconform", "run", library, *specs),
        ]
    if blank := [op.name for op in operators if not sources.has_starter(op)]:
        typer.echo(f"Fill in {', '.join(blank)}: only built-in operators come with a kernel.")
    typer.echo("\n  ".join(["Next:", *steps]))


def _write_operator(path: Path) -> None:
    import keyword

    from .scaffold import sources

    name = path.stem
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot name a function. Use letters, digits and underscores.")
    built_in = next((op for op in sources.operators([]) if op.name == name), None)
    if built_in and not built_in.library:
        raise UsageError(f"{name} is a built-in operator. Choose another name.")
    _create({path: sources.operator_file(name)})
    if built_in:
        typer.echo(f"With --spec, it takes the place of the built-in {name}.")
    show = _command("opconform", "spec", name, "--spec", path)
    start = _command("opconform", "new", f"my_{name}", "--op", name, "--spec", path)
    typer.echo("\n  ".join(["Edit it. Next:", show, start]))


def _holds(path: Path, text: str) -> bool:
    try:
        return path.read_bytes() == text.encode()
    except OSError:
        return False


def _create(texts: dict[Path, str]) -> None:
    for path in texts:
        if os.path.lexists(path):
            raise UsageError(f"{path} already exists. Move it away, or write to another place.")
    for path, text in texts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(text.encode())
        except OSError as error:
            raise UsageError(
                f"Cannot write {path}: {error.strerror}. Choose a folder that you can write to."
            ) from error
        typer.echo(f"Wrote {path}")


def _command(*words: str | Path) -> str:
    """A line to paste into a shell, in which no file can be taken for an option or a module."""
    return shlex.join(os.path.join(".", w) if isinstance(w, Path) else w for w in words)
