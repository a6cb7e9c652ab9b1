"""Cuts a plug-in for some operators out of the NumPy starter kernels."""

import ast
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from ...spec import Operator
from ...spec.ops import OPERATORS

_TRUSTING = "# These kernels trust their caller, so they are sent no invalid call.\nVALIDATES = "


def python_source(operators: Sequence[Operator]) -> str:
    """Imports and functions. An operator without a starter gets a function to fill in."""
    built_in = [op for op in operators if OPERATORS.get(op.name) is op]
    blanks = [
        f"def {op.name}({', '.join([*(input.name for input in op.inputs), *op.defaults])}):\n"
        f'    raise NotImplementedError("{op.name} is not written yet")'
        for op in operators
        if op not in built_in
    ]
    chosen: dict[str, str] = {}
    offered = [op.name + suffix for op in built_in for suffix in ("", "_grad")]
    for name in offered:
        _collect(name, chosen)
    # A helper must not be taken for an operator that the plug-in offers.
    for helper in [name for name in chosen if name not in offered and name[0] != "_"]:
        call = re.compile(rf"(?<![\w.]){helper}\(")
        chosen = {name: call.sub(f"_{helper}(", text) for name, text in chosen.items()}
    head = "import math\n\n" * any("math." in text for text in chosen.values())
    head += "import numpy as np"
    if trusting := [op.name for op in built_in if op.library]:
        entries = "".join(f'    "{name}": False,\n' for name in trusting)
        head += f"\n\n{_TRUSTING}" + (f"{{\n{entries}}}" if operators[len(trusting) :] else "False")
    return "\n\n\n".join([head, *chosen.values(), *blanks]) + "\n"


def _collect(name: str, chosen: dict[str, str]) -> None:
    """Add this function's text, after that of every function that it calls."""
    if name in chosen or name not in _functions():
        return
    node, lines = _functions()[name]
    body = lines[node.body[0].lineno - 1 : node.end_lineno]
    if check := _functions().get(f"check_{name}"):
        _collect(check[0].name, chosen)
        body = [f"    {check[0].name}({_parameters(check[0])})", *body]
    for part in ast.walk(node):
        if isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
            _collect(part.func.id, chosen)
    chosen[name] = "\n".join([f"def {name}({_parameters(node)}):", *body])


def _parameters(node: ast.FunctionDef) -> str:
    """The parameters without their annotations, as a first plug-in has no use for them."""
    names = [argument.arg for argument in node.args.args]
    for at, default in enumerate(node.args.defaults, len(names) - len(node.args.defaults)):
        names[at] += f"={ast.unparse(default)}"
    return ", ".join(names)


@cache
def _functions() -> dict[str, tuple[ast.FunctionDef, list[str]]]:
    """Each starter function, with the lines of its module."""
    found = {}
    for file in files(f"{__package__}.kernels").iterdir():
        if file.name.endswith(".py"):
            source = file.read_text(encoding="utf-8")
            for node in ast.parse(source).body:
                if isinstance(node, ast.FunctionDef):
                    found[node.name] = node, source.splitlines()
    return found
