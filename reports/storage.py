"""Reading and writing results and failures. A file is data: nothing that it names is ever run."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from . import text
from .results import DTYPE, FORMAT, CaseRecord, Failure, Results, TensorRecord
from .schema import Record, decode, encode

SIZE_LIMIT = 128 * 2**20

_ID = re.compile(r"[\w.,+=@~-]+")
_ID_BYTES = 240  # Leaves room for a suffix within a file name's 255.
_DIGITS = 77  # Of an integer: room for any seed, and still convertible to a float.


class FormatError(Exception):
    """A file that cannot be used. The message names the cause and the mend."""


def load_results(path: Path) -> Results:
    return _load(path, Results, _results_problems)


def load_failure(path: Path, data: bytes | None = None) -> Failure:
    """`data` is the failure's JSON, if that is only a part of the file."""
    return _load(path, Failure, _failure_problems, data)


def dumps(record: Results | Failure) -> str:
    """Strict JSON in ASCII, with a line for each row, so that files diff and grep well."""

    def compact(value: object) -> str:
        return json.dumps(value, allow_nan=False)

    def member(value: object) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n  " + ",\n  ".join(map(compact, value)) + "\n ]"
        if value and isinstance(value, dict):
            pairs = (f"{compact(key)}: {compact(item)}" for key, item in value.items())
            return "{\n  " + ",\n  ".join(pairs) + "\n }"
        return compact(value)

    members = (f' "{key}": {member(value)}' for key, value in encode(record).items())
    return "{\n" + ",\n".join(members) + "\n}\n"


def write_atomically(path: Path, text: str) -> None:
    """Replace a file whole, so that a reader sees the old one or the new one."""
    draft = path.with_name(f".opconform-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_safe_id(id: str) -> bool:
    """Whether an id, with a suffix, names a file in a folder and can lead nowhere else."""
    return _ID.fullmatch(id) is not None and len(id.encode()) <= _ID_BYTES


def _load(
    path: Path,
    kind: type[Record],
    problems: Callable[[Record], Iterator[str]],
    data: bytes | None = None,
) -> Record:
    shown = text.line(str(path))
    wanted = "the results.json of a run" if kind is Results else "a .json file in a run's failures/"
    try:
        value = _parse(path, kind, data)
    except OSError as error:
        raise FormatError(f"Cannot read {shown}: {error.strerror}. Name {wanted}.") from None
    except ValueError as error:
        raise FormatError(f"{shown} {error}. Name {wanted}, or run opconform again.") from None
    if value["format"] > FORMAT:
        raise FormatError(
            f"{shown} has format {text.name(str(value['format']))}, which is newer than the "
            f"format {FORMAT} that this opconform reads. Upgrade opconform."
        )
    try:
        record = decode(kind, value)
        for problem in problems(record):
            raise ValueError(problem)
    except ValueError as error:
        raise FormatError(
            f"{shown} does not follow opconform's format: {text.line(str(error))}. "
            "Run opconform again to write it afresh."
        ) from None
    return record


def _parse(path: Path, kind: type, data: bytes | None) -> Any:
    """A file's JSON. Raises ValueError, with a phrase that says what the file is instead."""
    if data is None:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise ValueError(f"is larger than the limit of {SIZE_LIMIT >> 20} MiB")
    try:
        # Unlike msgspec's parser, this one takes the lone surrogates that a plug-in may print.
        value = json.loads(data, parse_constant=_refuse, parse_int=_integer)
    except (ValueError, RecursionError) as error:
        is_ours = re.match(rb'\s*\{\s*"format"', data)
        what = "cut short or damaged" if is_ours else "not JSON" if data.strip() else "empty"
        raise ValueError(f"is {what} ({text.line(str(error), 100)})") from None
    if not isinstance(value, dict) or type(value.get("format")) is not int:
        raise ValueError('was not written by opconform: it has no "format" number')
    if kind is Failure and "results" in value:
        raise ValueError("holds a whole run, not one failure")
    if kind is Results and "case" in value:
        raise ValueError("holds one failure, not a whole run")
    return value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it holds a bare {constant}")


def _integer(digits: str) -> int:
    if len(digits) > _DIGITS:
        raise ValueError(f"it holds a number of {len(digits):,} digits")
    return int(digits)


def _results_problems(results: Results) -> Iterator[str]:
    """What a schema cannot say: that names are distinct and refer to something."""
    names = {implementation.name for implementation in results.implementations}
    ids = {failure.id for failure in results.failures}
    rows = {(row.impl, row.clause, row.check, row.dtype) for row in results.results}
    if len(names) < len(results.implementations):
        yield "two implementations have one name"
    if len(ids) < len(results.failures):
        yield "two failures have one id"
    if len(rows) < len(results.results):
        yield "a row repeats an earlier row"
    if (
        not {row.impl for row in results.results} | {each.impl for each in results.failures}
        <= names
    ):
        yield "it names an implementation that is not listed"
    if not {row.failure for row in results.results} <= {None, *ids}:
        yield "a row names a failure that is not listed"
    for at, failure in enumerate(results.failures):
        yield from (f"in failures[{at}], {problem}" for problem in _failure_problems(failure))


def _failure_problems(failure: Failure) -> Iterator[str]:
    if not is_safe_id(failure.id):
        yield f'the id "{text.name(failure.id)}" is not a plain file name'
    if not re.fullmatch(DTYPE, failure.dtype):
        yield f'the dtype "{text.name(failure.dtype)}" is not one that a tensor can have'
    for case in filter(None, (failure.case, failure.before)):
        yield from case_problems(case)
    if mismatch := failure.mismatch:
        for element in (mismatch.worst, *mismatch.elements):
            inside = (0 <= i < n for i, n in zip(element.index, mismatch.shape, strict=True))
            if len(element.index) != len(mismatch.shape) or not all(inside):
                yield "an element of the mismatch lies outside its shape"


def case_problems(case: CaseRecord) -> Iterator[str]:
    earlier: set[str | None] = {None}
    for name, tensor in case.tensors.items():
        said, rank, layout = f'the tensor "{text.name(name)}"', len(tensor.shape), tensor.layout
        stretches = [None] * rank if tensor.stretches is None else tensor.stretches
        if layout and layout.shares not in earlier:
            yield f"{said} shares the memory of no earlier tensor"
        earlier.add(name)
        if len(stretches) != rank or (layout and len(layout.strides) != rank):
            yield f"{said} does not have one stride and one stretch, or null, for each axis"
            return
        for size, stretch in zip(tensor.shape, stretches, strict=True):
            if stretch and (stretch.length != size or max(stretch.positions, default=-1) >= size):
                yield f"{said} has a stretch that does not fit its axis"
        width = int(re.findall(r"\d+", f"{tensor.dtype} 8")[0])  # A bool has 8 bits.
        entries = 0 if tensor.recipe or tensor.file else math.prod(stored_shape(tensor))
        if len(tensor.bits) != entries * width // 4:
            yield f"{said} has bits that do not fit its shape and dtype"


def stored_shape(tensor: TensorRecord) -> list[int]:
    """The shape of the entries in `bits`, which is smaller than the tensor's where it stretches."""
    stretches = tensor.stretches or [None] * len(tensor.shape)
    return [
        stretch.period + len(stretch.positions) if stretch else size
        for size, stretch in zip(tensor.shape, stretches, strict=True)
    ]
