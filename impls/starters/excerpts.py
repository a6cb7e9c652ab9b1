"""Cuts the code for some operators out of the starter kernels.

The files in c/ are not compiled as they stand. After its opening comment, each is a series of
definitions with an empty line between them and none inside, and may use those of common.c.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files

from ...spec import Operator
from ...spec.ops import OPERATORS
from ..c_abi.header import prototypes
from .python_source import python_source

__all__ = ["c_source", "has_starter", "python_source"]

_OPENING = """\
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "opconform.h"

OPCONFORM_LIBRARY("float32 float64");"""
_TRUSTING = "/* These kernels trust their caller, so they are sent no invalid call. */"


def has_starter(op: Operator) -> bool:
    return OPERATORS.get(op.name) is op


def c_source(operators: Sequence[Operator]) -> str:
    """Includes and functions. An operator without a starter gets a function to fill in."""
    built_in = [op for op in operators if has_starter(op)]
    parts = [_OPENING]
    if trusting := [op.name for op in built_in if op.library]:
        entries = "".join(f'    "{name}": False,\n' for name in trusting)
        value = f"{{\n{entries}}}" if operators[len(trusting) :] else "False"
        parts.append(f"{_TRUSTING}\nOPCONFORM_DECLARE(VALIDATES, {value});")
    roots = [f"opconform_{op.name}{end}" for op in built_in for end in ("", "_grad")]
    blanks = [
        f"{prototypes(op)[0]} {{\n"
        f'    return OPCONFORM_ERROR(call, OPCONFORM_UNSUPPORTED, "not written yet");\n}}'
        for op in operators
        if op not in built_in
    ]
    return "\n\n".join([*parts, *_reached(roots, _definitions()), *blanks]) + "\n"


@cache
def _definitions() -> dict[str, str]:
    """Each C definition by its name, after all that it uses."""
    sources = files(__package__).joinpath("c").iterdir()
    return {
        _c_name(paragraph): paragraph
        for file in sorted(sources, key=lambda file: (file.name != "common.c", file.name))
        for paragraph in file.read_text(encoding="utf-8").strip().split("\n\n")[1:]
    }


def _code(paragraph: str) -> str:
    return re.sub(r"/\*.*?\*/", "", paragraph, flags=re.DOTALL).strip()


def _c_name(paragraph: str) -> str:
    code = _code(paragraph)
    return str(re.findall(r"(\w+);$" if code.startswith("typedef") else r"(\w+)\(", code)[0])


def _reached(roots: Collection[str], texts: Mapping[str, str]) -> list[str]:
    """The roots' texts, and those of the types, macros and functions that they refer to."""
    wanted = set(roots)
    for name in reversed(list(texts)):
        if name in wanted:
            wanted.update(re.findall(r"\b[A-Z]\w+|\b\w+(?=\()|\bget\w*", _code(texts[name])))
    return [text for name, text in texts.items() if name in wanted]
