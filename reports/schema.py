"""The classes of the results format to and from plain JSON values, and their JSON Schema.

A field that this version does not know is ignored, which lets a format gain optional fields.
`python -m opconform.reports.schema FOLDER` writes the schemas.
"""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .results import FORMAT, Failure, Results

Record = TypeVar("Record")


def encode(value: Any) -> Any:
    """A record as plain JSON values. msgspec would write null where this spells "nan" or "inf"."""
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
    """Build a record from plain JSON values. Raises ValueError, with the path to what is wrong."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def schema(kind: type) -> dict[str, Any]:
    """The JSON Schema of a file that holds one `kind`."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"opconform {kind.__name__.lower()}, format {FORMAT}",
        **msgspec.json.schema(kind),
    }


def published(kind: type) -> str:
    return json.dumps(schema(kind), indent=2) + "\n"


if __name__ == "__main__":
    for each in (Results, Failure):
        Path(sys.argv[1], f"{each.__name__.lower()}.schema.json").write_text(published(each))
