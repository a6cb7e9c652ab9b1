"""A definition's workloads: a line of JSON for each call, with its sizes and some inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from ...model.errors import UsageError, nearest
from ..calls import Sizes, dtype_name
from ..json_files import parsed, record, records, text_of
from .axes import Axes, Size

_MOST_NAMED = 3


@dataclass(frozen=True)
class _Line:
    axes: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)
    tolerance: Any = None


@dataclass(frozen=True)
class _Input:
    type: Literal["random", "scalar", "safetensors", "custom"]
    value: bool | int | float | None = None
    path: str = ""
    tensor_key: str = ""

    def __post_init__(self) -> None:
        if self.type == "scalar" and self.value is None:
            raise ValueError("a scalar needs a `value`")
        if self.type == "safetensors" and not (self.path and self.tensor_key):
            raise ValueError("a stored tensor needs a `path` and a `tensor_key`")


@dataclass(frozen=True)
class Workload:
    """`given` are the inputs that it has values for, and `missing` its files that are not there."""

    axes: Sizes
    given: dict[str, Any]
    missing: Sequence[str] = ()
    has_tolerance: bool = False


def read(path: Path, definition: str, axes: Axes) -> list[Workload]:
    """Those of one definition. FlashInfer-Bench wraps each in a trace, which names its own."""
    found, place = [], str(path)
    try:
        for number, text in enumerate(text_of(path).split("\n"), 1):
            place = f"{path}, line {number}"
            line = record(parsed(text), dict) if text.strip() else None
            if line is not None and line.get("definition", definition) == definition:
                found.append(_workload(record(line.get("workload", line), _Line), path, axes))
    except UsageError as error:
        raise UsageError(
            f"Cannot use the workloads in {place}: {str(error).rstrip('.')}."
        ) from None
    return found


def notes(found: Sequence[Workload]) -> Iterator[str]:
    if any(each.has_tolerance for each in found):
        yield "The workloads' tolerances are ignored: the allowed error comes from the reference."
    if missing := list(dict.fromkeys(name for each in found for name in each.missing)):
        more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
        named = ", ".join(missing[:_MOST_NAMED])
        yield f"Values were generated in place of missing tensor files: {named}{more}."


def _workload(line: _Line, path: Path, axes: Axes) -> Workload:
    own: dict[str, int] = records(line.axes, Size, "axes")
    for name, size in own.items():
        if name not in (*axes.variable, *axes.derived) and axes.constant.get(name) != size:
            raise UsageError(f"axes.{name} is no variable axis. {nearest(name, axes.variable)}")
    sizes, given, missing = axes.completed(own), dict[str, Any](), []
    for name in (axis for axis in axes.variable if axis in axes.places and axis not in sizes):
        raise UsageError(f"axes.{name} is missing")
    for rule in axes.broken(sizes):
        raise UsageError(f"its axes break the definition's {rule}")
    for name, each in records(line.inputs, _Input, "inputs").items():
        if name not in axes.inputs:
            raise UsageError(f"inputs.{name} is no input. {nearest(name, axes.inputs)}")
        if each.type == "scalar":
            if axes.inputs[name].shape is not None:
                raise UsageError(f"inputs.{name} is a scalar, but the definition has a tensor")
            is_real = axes.inputs[name].kind.is_floating_point
            given[name] = float(each.value or 0) if is_real else each.value
        elif each.type == "safetensors":
            # A path starts at the root of its data set, which is some folder above this file.
            files = (folder / each.path for folder in (*path.resolve().parents, Path.cwd()))
            if file := next(filter(Path.is_file, files), None):
                given[name] = _stored(file, each.tensor_key, name, axes, sizes)
            else:
                missing.append(each.path)
    for rule in axes.broken({**sizes, **given}):
        raise UsageError(f"its inputs break the definition's {rule}")
    return Workload(sizes, given, missing, line.tolerance is not None)


def _stored(file: Path, key: str, name: str, axes: Axes, sizes: Sizes) -> Any:
    try:
        from safetensors import safe_open

        with safe_open(file, "pt") as stored:
            tensor: Tensor = stored.get_tensor(key)
    except Exception as error:
        raise UsageError(f"inputs.{name}: cannot read {key!r} from {file}: {error}") from None
    got = f"{dtype_name(tensor.dtype)} {list(tensor.shape)}"
    if got != (wanted := f"{axes.inputs[name].dtype} {axes.shape(name, sizes)}"):
        raise UsageError(f"inputs.{name}: {file} holds {got}, not {wanted}")
    return tensor.item() if axes.inputs[name].shape is None else tensor
