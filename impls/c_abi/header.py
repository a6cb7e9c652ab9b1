"""Writes opconform.h for any list of operators."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files

import jinja2

from ...spec import Operator
from . import interface
from .interface import Function, Status, functions

_WIDTH = 100
_TYPES = {"in": "const OpconformTensor *", "out": "OpconformTensor *"}

# Python identifiers that mean something to a C or C++ compiler, and our own last parameter.
_TAKEN = re.compile(
    "alignas|alignof|asm|auto|bitand|bitor|bool|call|case|catch|char|compl|complex|concept|const"
    "|constexpr|decltype|default|delete|do|double|enum|errno|explicit|export|extern|false"
    "|float|friend|goto|inline|int|int64_t|linux|long|mutable|namespace|new|noexcept|nullptr"
    "|operator|private|protected|public|register|requires|restrict|short|signed|sizeof|static"
    "|stderr|stdin|stdout|struct|switch|template|this|throw|true|typedef|typeid|typename|typeof"
    "|union|unix|unsigned|using|virtual|void|volatile|xor|EOF|I|NULL"
)


def render(operators: Sequence[Operator]) -> str:
    template = files(__package__).joinpath("opconform.h.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(template).render(
        abi_version=interface.ABI_VERSION,
        error_bytes=interface.ERROR_BYTES,
        exports=interface.EXPORTS,
        declares=interface.DECLARES,
        constants=interface.CONSTANTS,
        statuses=Status,
        fingerprints=[function.fingerprint for op in operators for function in functions(op)],
        sections=[_section(op) for op in operators],
    )


def prototypes(op: Operator) -> list[str]:
    """The heads of an operator's C functions."""
    return [_prototype(function) for function in functions(op)]


def _prototype(function: Function) -> str:
    names: list[str] = []
    opening = f"int {function.symbol}("
    pieces = []
    for parameter in function.parameters:
        name = parameter.name
        while name in names or _TAKEN.fullmatch(name):
            name += "_"
        names.append(name)
        kind = _TYPES.get(parameter.kind, parameter.kind)
        pieces.append(f"{kind}{name}," if kind.endswith("*") else f"{kind} {name},")
    lines = [opening + pieces[0]]
    for piece in [*pieces[1:], "OpconformCall *call)"]:
        if len(lines[-1]) + len(piece) + 3 <= _WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(" " * len(opening) + piece)
    return "\n".join(lines)


def _section(op: Operator) -> str:
    # Whatever an operator's author wrote must stay inside the comment.
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", "\n".join(_description(op)))
    body = "\n".join(f" * {line}".rstrip(" \\") for line in text.splitlines())
    heads = [*prototypes(op), *[f"OPCONFORM_DECLARABLE({op.name}_grad)"] * bool(op.differentiable)]
    return f"/*\n{body}\n */\n" + "".join(f"{head};\n" for head in heads)


def _description(op: Operator) -> Iterator[str]:
    yield from textwrap.wrap(f"{op.name}. {op.summary}", _WIDTH - 4)
    yield textwrap.indent(f"\n{op.formula}\n", "  ") if op.formula else ""
    for input in op.inputs:
        dtypes = " or ".join(dtype or "the call's dtype" for dtype in input.dtypes)
        notes = [dtypes] * any(input.dtypes) + ["may be NULL"] * input.optional
        notes += ["updated in place"] * any(each.updates == input.name for each in op.outputs)
        yield _entry(input.name, f"[{input.shape}]", *notes, input.doc)
    for attribute in op.attributes:
        yield _entry(attribute.name, attribute.domain, attribute.doc)
    computed = interface.computed_outputs(op)
    for output in (output for output in op.outputs if output.name in computed):
        shape = f"[{output.shape}]" if isinstance(output.shape, str) else ""
        yield _entry(output.name, shape, isinstance(output.dtype, str) and output.dtype, output.doc)


def _entry(name: str, *notes: object) -> str:
    return f"{name}: {'; '.join(str(note) for note in notes if note)}"
