"""Cuts the code for some operators out of the starter kernels."""

import re
from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files

from ...spec import Operator
from ...spec.ops import OPERATORS
from ..c_abi.header import prototypes
from .python_source import python_source

__all__ = ["c_source", "has_starter", "python_source"]


def has_starter(op: Operator) -> bool:
    return OPERATORS.get(op.name) is op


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
