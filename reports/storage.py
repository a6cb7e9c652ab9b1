"""Reading and writing results and failures. A file is data: nothing that it names is ever run."""

import json
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..spec.dtypes import FORMATS
from . import text
from .results import FORMAT, CaseRecord, Failure, Results, TensorRecord
from .schema import Misfit, Record, decode, encode

SIZE_LIMIT = 128 * 2**20
MAX_RANK = 64

_ID = re.compile(r"[\w.,+=@~-]+")
_ID_BYTES = 240  # Leaves room for a suffix within a file name's 255.
_HEX = re.compile(r"[0-9a-fA-F]*")
_DTYPE = re.compile(r"(?:b?float|u?int)(8|16|32|64)(?:_e4m3fn|_e5m2)?|bool")


class FormatError(Exception):
    """A file that cannot be used. The message names the cause and the mend."""


def load_results(path: Path) -> Results:
    results = _load(path, Results)
    _refuse(path, _results_problems(results))
    return results


def load_failure(path: Path) -> Failure:
    failure = _load(path, Failure)
    _refuse(path, _failure_problems(failure))
    return failure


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


def _shown(path: Path) -> str:
    return text.line(str(path))


def _read(path: Path, wanted: str) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise FormatError(f"{_shown(path)} is a folder. Name {wanted}.")
        if status.st_size <= SIZE_LIMIT:
            with path.open("rb") as file:
                data = file.read(SIZE_LIMIT + 1)  # A pipe's size is not known beforehand.
            if len(data) <= SIZE_LIMIT:
                return data
    except OSError as error:
        raise FormatError(f"Cannot read {_shown(path)}: {error.strerror}. Name {wanted}.") from None
    raise FormatError(
        f"{_shown(path)} is larger than the limit of {SIZE_LIMIT >> 20} MiB. "
        "Judge fewer implementations or operators in one run."
    )


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"it holds a bare {name}")


def _parse(path: Path, wanted: str) -> Any:
    data = _read(path, wanted)
    try:
        return json.loads(data.decode("utf-8-sig"), parse_constant=_reject_constant)
    except json.JSONDecodeError as error:
        if not data.strip():
            problem = "is empty"
        elif re.match(rb'\s*\{\s*"format"', data):
            problem = f"is cut short or damaged: its JSON breaks off at line {error.lineno}"
        else:
            problem = f"is not JSON (line {error.lineno}: {error.msg})"
    except UnicodeDecodeError:
        problem = "is not JSON: it is not UTF-8 text"
    except RecursionError:
        problem = "is nested too deeply to be a file of opconform's"
    except ValueError as error:
        problem = f"is not strict JSON: {text.line(str(error), 100)}"
    raise FormatError(f"{_shown(path)} {problem}. Name {wanted}, or run opconform again.")


def _load(path: Path, kind: type[Record]) -> Record:
    names = {Results: "the results.json of a run", Failure: "a .json file in a run's failures/"}
    wanted = next(name for known, name in names.items() if known is kind)
    value = _parse(path, wanted)
    format = value.get("format") if isinstance(value, dict) else None
    if type(format) is not int or format < 1:
        raise FormatError(
            f'{_shown(path)} was not written by opconform: it has no "format" number. '
            f"Name {wanted}."
        )
    if format > FORMAT:
        raise FormatError(
            f"{_shown(path)} has format {text.name(str(format))}, which is newer than the "
            f"format {FORMAT} that this opconform reads. Upgrade opconform."
        )
    if kind is Failure and "results" in value:
        raise FormatError(f"{_shown(path)} holds a whole run, not one failure. Name {wanted}.")
    if kind is Results and "results" not in value and "case" in value:
        raise FormatError(f"{_shown(path)} holds one failure, not a whole run. Name {wanted}.")
    try:
        return decode(kind, value)
    except Misfit as misfit:
        raise _invalid(path, str(misfit)) from None


def _invalid(path: Path, problem: str) -> FormatError:
    return FormatError(
        f"{_shown(path)} does not follow opconform's format {FORMAT}: {problem}. "
        "Run opconform again to write it afresh."
    )


def _refuse(path: Path, problems: Iterator[str]) -> None:
    for problem in problems:
        raise _invalid(path, problem)


def _results_problems(results: Results) -> Iterator[str]:
    """What a schema cannot say: that names are distinct and refer to something."""
    names = {implementation.name for implementation in results.implementations}
    ids = {failure.id for failure in results.failures}
    if len(names) < len(results.implementations):
        yield "two implementations have one name"
    if len(ids) < len(results.failures):
        yield "two failures have one id"
    seen = set()
    for at, row in enumerate(results.results):
        key = (row.impl, row.clause, row.check, row.dtype)
        if key in seen:
            yield f"results[{at}] repeats an earlier row"
        seen.add(key)
        if row.impl not in names:
            yield f"results[{at}] names an implementation that is not listed"
        if row.failure is not None and row.failure not in ids:
            yield f"results[{at}] names a failure that is not listed"
        if min(row.cases, row.failed, row.skipped) < 0:
            yield f"results[{at}] has a negative count"
    for at, failure in enumerate(results.failures):
        if failure.impl not in names:
            yield f"failures[{at}] names an implementation that is not listed"
        for problem in _failure_problems(failure):
            yield f"in failures[{at}], {problem}"


def _failure_problems(failure: Failure) -> Iterator[str]:
    if not 1 <= failure.format <= FORMAT:
        yield f"the format is {failure.format}"
    if not is_safe_id(failure.id):
        yield f'the id "{text.name(failure.id)}" is not a plain file name'
    if failure.dtype not in FORMATS:
        yield f'the dtype "{text.name(failure.dtype)}" is not one of {", ".join(FORMATS)}'
    for case in (failure.case, failure.before):
        if case:
            yield from _case_problems(case)
    if mismatch := failure.mismatch:
        rank = len(mismatch.shape)
        if not _is_shape(mismatch.shape) or mismatch.position < 0:
            yield "the mismatch has an impossible shape or position"
        if len(mismatch.grid) > 32 or any(len(row) > 64 for row in mismatch.grid):
            yield "the mismatch's grid is larger than 32 by 64"
        for element in (mismatch.worst, *mismatch.elements):
            inside = (0 <= i < n for i, n in zip(element.index, mismatch.shape, strict=True))
            if len(element.index) != rank or not all(inside):
                yield "an element of the mismatch lies outside its shape"


def _is_shape(shape: list[int]) -> bool:
    return len(shape) <= MAX_RANK and all(0 <= size < 2**63 for size in shape)


def _case_problems(case: CaseRecord) -> Iterator[str]:
    earlier: set[str | None] = {None}
    for name, tensor in case.tensors.items():
        if tensor.layout and tensor.layout.shares not in earlier:
            yield f'the tensor "{text.name(name)}" shares the memory of no earlier tensor'
        earlier.add(name)
        for problem in _tensor_problems(tensor):
            yield f'the tensor "{text.name(name)}" {problem}'


def _tensor_problems(tensor: TensorRecord) -> Iterator[str]:
    rank = len(tensor.shape)
    width = _DTYPE.fullmatch(tensor.dtype)
    if width is None:
        yield f'has the unknown dtype "{text.name(tensor.dtype)}"'
    elif not _is_shape(tensor.shape):
        yield "has an impossible shape"
    elif tensor.stretches is not None and len(tensor.stretches) != rank:
        yield "does not have one stretch, or null, for each axis"
    elif tensor.layout and len(tensor.layout.strides) != rank:
        yield "does not have one stride for each axis"
    else:
        for size, stretch in zip(tensor.shape, tensor.stretches or (), strict=False):
            if stretch and not (
                stretch.length == size
                and stretch.period > 0
                and all(0 <= position < size for position in stretch.positions)
            ):
                yield "has a stretch that does not fit its axis"
        digits = 0 if tensor.recipe else math.prod(stored_shape(tensor)) * int(width[1] or 8) // 4
        if len(tensor.bits) != digits or not _HEX.fullmatch(tensor.bits):
            yield "has bits that do not fit its shape and dtype"


def stored_shape(tensor: TensorRecord) -> list[int]:
    """The shape of the entries in `bits`, which is smaller than the tensor's where it stretches."""
    stretches = tensor.stretches or [None] * len(tensor.shape)
    return [
        stretch.period + len(stretch.positions) if stretch else size
        for size, stretch in zip(tensor.shape, stretches, strict=True)
    ]
