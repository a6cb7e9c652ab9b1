"""A PyTorch file given as a spec. Nothing here imports the file, or torch."""

import ast
import hashlib
import re
from functools import lru_cache
from pathlib import Path
from typing import cast, get_args

from ...reference.definition import Definition
from ..model.errors import UsageError, nearest
from . import client
from .client import FILES_KEPT, SAVED_SUFFIX, SpecFile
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
    return "opconform" not in packages and ("torch" in packages or bool(operator_names(path)))


def operator_names(path: Path) -> list[str]:
    """The operators that a file gives examples for, going by the names that it binds."""
    nodes = _nodes(path)
    bound = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    bound += [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    bound += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    if "Model" in bound and "get_inputs" in bound:
        return [model_name(path)]
    return [name for name in dict.fromkeys(bound) if name + EXAMPLES_SUFFIX in bound]


def model_name(path: Path) -> str:
    """A Model's operator is called after its file."""
    stem = file_of(path).name.removesuffix(SAVED_SUFFIX).removesuffix(".py")
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"problem_{name}"


def _nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file_of(path).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []  # Loading it as any other spec then says what is wrong with it.


def definitions(path: Path) -> list[Definition]:
    """Raises UsageError for a reference that cannot be traced."""
    file = file_of(path)
    mode = cast(SizeMode, str(path).removeprefix(str(file)).removeprefix(_MODE) or "varied")
    return _defined(SpecFile(str(file), hashlib.sha256(file.read_bytes()).hexdigest(), mode))


@lru_cache(maxsize=FILES_KEPT)
def _defined(spec: SpecFile) -> list[Definition]:
    from .declaration import defined

    return [defined(spec, outline) for outline in client.ask(spec)]
