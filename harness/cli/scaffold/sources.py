"""The text of a new plug-in, a new operator file or the C header."""

import pkgutil
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from ....spec import Operator
from ...model import catalog

# What is particular to an operator or to the C interface lives in impls, which is reached by name.
_HEADER = "opconform.impls.c_abi.header"
_STARTERS = "opconform.impls.starters.excerpts"


def operators(spec_files: Sequence[Path], names: Sequence[str] = ()) -> list[Operator]:
    """The named operators, or all that are known."""
    known = catalog.load(spec_files)
    return [known[name].operator for name in catalog.select(known, names) or known]


def header(operators: Sequence[Operator]) -> str:
    return str(pkgutil.resolve_name(_HEADER).render(operators))


def has_starter(op: Operator) -> bool:
    return bool(pkgutil.resolve_name(_STARTERS).has_starter(op))


def python_plugin(operators: Sequence[Operator]) -> str:
    return _render("plugin.py", code=pkgutil.resolve_name(_STARTERS).python_source(operators))


def c_plugin(operators: Sequence[Operator]) -> str:
    return _render("plugin.c", code=pkgutil.resolve_name(_STARTERS).c_source(operators))


def operator_file(name: str) -> str:
    return _render("operator.py", name=name)


def _render(template: str, **values: str) -> str:
    text = files(__package__).joinpath(f"{template}.jinja").read_text(encoding="utf-8")
    return jinja2.Environment().from_string(text).render(values).rstrip() + "\n"
