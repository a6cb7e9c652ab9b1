"""Cuts the code for some operators out of the starter kernels."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files

from ...spec import Operator
from ...spec.ops import OPERATORS
from ..c_abi.header import prototypes


def has_starter(op: Operator) -> bool:
    return OPERATORS.get(op.name) is op


def python_source(operators: Sequence[Operator]) -> str:
    """Imports and functions. An operator without a starter gets a function to fill in."""
    source = _read("kernels.py")
    defined = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    texts = {node.name: _untyped(node, source) for node in defined}
    roots = [op.name + end for op in operators if has_starter(op) for end in ("", "_grad")]
    blanks = [
        f"def {op.name}({', '.join(item.name for item in (*op.inputs, *op.attributes))}):\n"
        f'    raise NotImplementedError("{op.name} is not written yet")'
        for op in operators
        if not has_starter(op)
    ]
    chosen = _reached(roots, texts, r"\b_\w+")
    return "\n\n\n".join(["import numpy as np", *chosen, *blanks]) + "\n"


def c_source(operators: Sequence[Operator]) -> str:
    """Includes and functions. An operator without a starter gets a function to fill in."""
    _, system, header, library, *paragraphs = _read("kernels.c").strip().split("\n\n")
    texts = {_c_name(paragraph): paragraph for paragraph in paragraphs}
    roots = [
        f"opconform_{op.name}{end}" for op in operators if has_starter(op) for end in ("", "_grad")
    ]
    blanks = [
        f"{prototypes(op)[0]} {{\n"
        f'    return OPCONFORM_ERROR(error, OPCONFORM_UNSUPPORTED, "not written yet");\n}}'
        for op in operators
        if not has_starter(op)
    ]
    chosen = _reached(roots, texts, r"\b[A-Z]\w+|\b\w+(?=\()")
    return "\n\n".join([system, header, library, *chosen, *blanks]) + "\n"


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _untyped(node: ast.FunctionDef, source: str) -> str:
    """A function's text with its annotations left out, as a first plug-in has no use for them."""
    body = source.splitlines()[node.body[0].lineno - 1 : node.end_lineno]
    return "\n".join([f"def {node.name}({', '.join(a.arg for a in node.args.args)}):", *body])


def _c_name(paragraph: str) -> str:
    code = re.sub(r"/\*.*?\*/", "", paragraph, flags=re.DOTALL).strip()
    return str(re.findall(r"(\w+);$" if code.startswith("typedef") else r"(\w+)\(", code)[0])


def _reached(roots: Collection[str], texts: Mapping[str, str], reference: str) -> list[str]:
    """The roots' texts and all that they refer to. A definition precedes its uses."""
    wanted = set(roots)
    for name in reversed(list(texts)):
        if name in wanted:
            wanted.update(re.findall(reference, texts[name]))
    return [text for name, text in texts.items() if name in wanted]
