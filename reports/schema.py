"""JSON to and from the classes of the results format, and the JSON Schema that they amount to.

All three follow the classes' annotations, so they cannot drift apart. A field that this version
does not know is ignored, which lets a format gain optional fields.

`python -m opconform.reports.schema FOLDER` writes the schemas.
"""

import dataclasses
import inspect
import json
import math
import sys
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from . import text
from .results import FORMAT, Failure, Number, Results

Record = TypeVar("Record")
Reader = Callable[[Any], Any]

_INTEGER_BITS = 256  # Room for any seed, and still convertible to a float.
_SCALARS: dict[Any, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    type(None): "null",
}


class Misfit(Exception):
    """A value that the format does not allow, and the path to it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the file'} {self.problem}"


def encode(value: Any) -> Any:
    """A record as plain JSON values, with the non-finite numbers spelt as strings."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(float(value))
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {name: encode(getattr(value, name)) for name in value.__dataclass_fields__}
    return encode(value.item())  # A NumPy scalar.


def decode(kind: type[Record], value: Any) -> Record:
    """Check plain JSON values against a class and build it, in one pass. Raises Misfit."""
    annotation: Any = kind
    record: Record = _reader(annotation)(value)
    return record


def schema(kind: type) -> dict[str, Any]:
    """The JSON Schema of a file that holds one `kind`."""
    definitions: dict[str, Any] = {}
    _describe(kind, definitions)
    root = definitions.pop(kind.__name__)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"opconform {kind.__name__.lower()}, format {FORMAT}",
        **root,
        "$defs": dict(sorted(definitions.items())),
    }


def published(kind: type) -> str:
    return json.dumps(schema(kind), indent=2) + "\n"


def _required(kind: Any) -> list[str]:
    return [
        field.name
        for field in dataclasses.fields(kind)
        if field.name == "format" or field.default is field.default_factory is dataclasses.MISSING
    ]


def _alternatives(kind: Any) -> tuple[Any, ...]:
    """A union's members. The only strings that a Number allows are the non-finite ones."""
    members = get_args(kind)
    if set(members) - {type(None)} == set(get_args(Number)):
        spelt: Any = Literal["nan", "inf", "-inf"]
        return tuple(spelt if member is str else member for member in members)
    return members


def _is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, types.UnionType)


def _expectation(kind: Any) -> str:
    if _is_union(kind):
        return " or ".join(map(_expectation, _alternatives(kind)))
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(json.dumps, get_args(kind)))
    word = _SCALARS.get(kind) or ("array" if get_origin(kind) in (list, tuple) else "object")
    return word if word == "null" else f"{'an' if word[0] in 'aio' else 'a'} {word}"


def _misfit(kind: Any, value: Any) -> Misfit:
    if isinstance(value, list | dict):
        found = "an array" if isinstance(value, list) else "an object"
    else:
        found = json.dumps(value)
    return Misfit(f"must be {_expectation(kind)}, but is {text.name(found)}")


def _test(kind: Any) -> Callable[[Any], bool]:
    """Whether a value is of `kind`, leaving aside what it contains."""
    if get_origin(kind) is Literal:
        allowed = get_args(kind)
        return lambda value: value in allowed
    if kind is int:
        return lambda value: type(value) is int and value.bit_length() <= _INTEGER_BITS
    if kind is float:
        is_integer = _test(int)
        return lambda value: math.isfinite(value) if type(value) is float else is_integer(value)
    outer = kind if kind in _SCALARS else list if get_origin(kind) in (list, tuple) else dict
    return lambda value: type(value) is outer


def _within(key: str | int, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except Misfit as misfit:
        step = f"[{key}]" if isinstance(key, int) else f".{text.name(key)}"
        misfit.path = step + misfit.path
        raise


@cache
def _reader(kind: Any) -> Reader:
    members = _alternatives(kind) if _is_union(kind) else (kind,)
    choices = [(_test(member), _builder(member)) for member in members]

    def read(value: Any) -> Any:
        for fits, build in choices:
            if fits(value):
                return build(value) if build else value
        raise _misfit(kind, value)

    return read


def _builder(kind: Any) -> Reader | None:
    """What reads the contents of a container. A scalar needs nothing."""
    origin = get_origin(kind)
    if origin is list:
        item = _reader(get_args(kind)[0])
        return lambda value: [_within(at, item, entry) for at, entry in enumerate(value)]
    if origin is dict:
        item = _reader(get_args(kind)[1])
        return lambda value: {key: _within(key, item, entry) for key, entry in value.items()}
    if origin is tuple:
        items = [_reader(argument) for argument in get_args(kind)]

        def build_tuple(value: Any) -> Any:
            if len(value) != len(items):
                raise Misfit(f"must have {len(items)} items, but has {len(value)}")
            return tuple(_within(at, items[at], entry) for at, entry in enumerate(value))

        return build_tuple
    if not dataclasses.is_dataclass(kind):
        return None
    make: Any = kind
    fields = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
    required = _required(kind)

    def build_record(value: Any) -> Any:
        for name in required:
            if name not in value:
                raise Misfit(f'lacks the field "{name}"')
        return make(**{n: _within(n, read, value[n]) for n, read in fields.items() if n in value})

    return build_record


def _describe(kind: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if _is_union(kind):
        members = [m for m in _alternatives(kind) if not (m is int and float in arguments)]
        return {"anyOf": [_describe(member, definitions) for member in members]}
    if origin is list:
        return {"type": "array", "items": _describe(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _describe(arguments[1], definitions)}
    if origin is tuple:
        items = [_describe(argument, definitions) for argument in arguments]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "items": False}
    if kind.__name__ not in definitions:
        properties = {
            name: {"enum": [1, FORMAT]} if name == "format" else _describe(hint, definitions)
            for name, hint in get_type_hints(kind).items()
        }
        # A dataclass with no docstring is given its signature as one.
        doc = inspect.cleandoc(kind.__doc__)
        described = {} if doc.startswith(f"{kind.__name__}(") else {"description": doc}
        definitions[kind.__name__] = described | {
            "type": "object",
            "required": _required(kind),
            "properties": properties,
        }
    return {"$ref": f"#/$defs/{kind.__name__}"}


if __name__ == "__main__":
    for each in (Results, Failure):
        Path(sys.argv[1], f"{each.__name__.lower()}.schema.json").write_text(published(each))
