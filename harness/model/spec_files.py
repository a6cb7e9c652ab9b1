"""Telling a PyTorch reference from a declared operator by its text. Nothing here runs a file."""

import ast
import re
from pathlib import Path

EXAMPLES_SUFFIX = "_inputs"
# What failures of format 2 add to a spec's path, and the files that they keep beside them.
_SIZE_MODES = ("::tied", "::given")
SAVED_SUFFIXES = (".reference.py", ".kernel.py")


def file_of(recorded: str) -> Path:
    """The file of a spec that a failure recorded."""
    return Path(recorded.rpartition("::")[0] if recorded.endswith(_SIZE_MODES) else recorded)


def is_pytorch(path: Path) -> bool:
    """A folder or a definition is one. So is a file that imports torch or gives examples."""
    if path.is_dir() or path.suffix == ".json":
        return True
    packages = imports(path)
    return "opconform" not in packages and ("torch" in packages or bool(operator_names(path)))


def imports(path: Path) -> set[str]:
    nodes = _nodes(path)
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules}


def bound_names(path: Path) -> list[str]:
    nodes = _nodes(path)
    bound = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    bound += [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    bound += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    return list(dict.fromkeys(bound))


def operator_names(path: Path) -> list[str]:
    """The operators that a file gives examples for, going by the names that it binds."""
    bound = bound_names(path)
    if path.suffix == ".json" or ("Model" in bound and "get_inputs" in bound):
        return [model_name(path)]
    return [name for name in bound if name + EXAMPLES_SUFFIX in bound]


def model_name(path: Path) -> str:
    """A Model's operator is called after its file."""
    stem = path.name.removesuffix(SAVED_SUFFIXES[0]).removesuffix(path.suffix)
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"problem_{name}"


def problem_names(path: Path) -> list[str]:
    """The same in a folder of problems, where a file that does not even parse may be one."""
    if path.suffix == ".json":
        return operator_names(path) if '"reference"' in path.read_text(errors="replace") else []
    return operator_names(path) if _nodes(path) else [model_name(path)]


def is_source(path: Path) -> bool:
    """Whether it is Python, or a solution file that holds some."""
    return path.suffix == ".py" or '"sources"' in path.read_text(errors="replace")


def _nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []  # Loading it then says what is wrong with it.
