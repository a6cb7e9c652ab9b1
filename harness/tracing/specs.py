"""A PyTorch file given as a spec. Nothing here imports the file, or torch."""

import ast
import hashlib
from pathlib import Path
from typing import cast, get_args

from ...reference.definition import Definition
from ..model.errors import UsageError, nearest
from . import client
from .client import SpecFile
from .outline import SizeMode

EXAMPLES_SUFFIX = "_inputs"

# A path may end in this and a size mode, so that every process and stored failure knows the mode.
_MODE = "::"


def with_sizes(path: Path, sizes: str) -> Path:
    """A spec's path, marked with how its sizes may vary if it is a PyTorch file."""
    if sizes not in get_args(SizeMode):
        raise UsageError(f"--sizes is {sizes!r}. {nearest(sizes, get_args(SizeMode))}")
    return (
        Path(f"{file_of(path)}{_MODE}{sizes}") if sizes != "varied" and is_pytorch(path) else path
    )


def file_of(path: Path) -> Path:
    file, _, mode = str(path).rpartition(_MODE)
    return Path(file) if file and mode in get_args(SizeMode) else path


def is_pytorch(path: Path) -> bool:
    """Whether a file imports nothing of ours, and either imports torch or gives examples."""
    nodes = _nodes(path)
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {module.partition(".")[0] for module in modules}
    return "opconform" not in packages and ("torch" in packages or gives_examples(path))


def gives_examples(path: Path) -> bool:
    names = (getattr(node, "name", None) or getattr(node, "id", "") for node in _nodes(path))
    return any(name.endswith(EXAMPLES_SUFFIX) for name in names)


def _nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file_of(path).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []  # Loading it as any other spec then says what is wrong with it.


def definitions(path: Path) -> list[Definition]:
    """Raises UsageError for a reference that cannot be traced."""
    from .declaration import defined

    file = file_of(path)
    mode = cast(SizeMode, str(path).removeprefix(str(file)).removeprefix(_MODE) or "varied")
    spec = SpecFile(str(file), hashlib.sha256(file.read_bytes()).hexdigest(), mode)
    return [defined(spec, outline) for outline in client.ask(spec)]
