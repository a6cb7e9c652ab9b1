"""The `CALLS` of an adapter, read from its source so that the two cannot drift apart."""

import ast
from pathlib import Path

from ...spec.ops import OPERATORS

COMPOSED = "composed"


def calls_in(file: str) -> dict[str, str]:
    """For each operator of a module or a package: its docstring, or else what it returns."""
    home, found = Path(file), {}
    for path in sorted(home.parent.glob("*.py")) if home.stem == "__init__" else [home]:
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name in OPERATORS:
                returned = ast.unparse(node.body[-1]).removeprefix("return ")
                found[node.name] = " ".join((ast.get_docstring(node) or returned).split())
    return found


def composed(calls: dict[str, str]) -> list[str]:
    """The operators whose formula is the adapter's.

    No function of the library sees their calls whole, so none can refuse an invalid one.
    """
    return [name for name, call in calls.items() if call.startswith(COMPOSED)]
