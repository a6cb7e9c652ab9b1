"""Reading the JSON of FlashInfer-Bench and SOL-ExecBench, with errors that name the field."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..model.errors import UsageError

Record = TypeVar("Record")


def text_of(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, UnicodeError) as error:
        raise UsageError(f"it cannot be read: {getattr(error, 'strerror', error)}") from None


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not JSON: {error}") from None


def record(value: Any, kind: type[Record], field: str = "") -> Record:
    """`field` is where the value stands in its file."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).partition(" - at `$")
        place = (field + inner.rstrip("`")).lstrip(".")
        raise UsageError(f"{place}: {cause}" if place else cause) from None


def records(values: Mapping[str, Any], kind: type[Record], field: str) -> dict[str, Record]:
    """One at a time, since msgspec's errors leave out the keys of a dictionary."""
    return {key: record(each, kind, f"{field}.{key}") for key, each in values.items()}
