"""Calls to and from their stored form, bit for bit."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ....reports.results import (
    CaseRecord,
    LayoutRecord,
    TensorRecord,
    attribute_value,
    stored_attribute,
)
from ...model import records
from ...model.errors import UsageError
from ..calls import Call, dtype_name
from ..memory import POISON, bits, extent

# A larger tensor goes in a file of its own, beside the failure.
_MOST_INLINE_BYTES = 1 << 18
_PREVIEW = 64


def case_record(call: Call, stem: str, scenario: str, files: dict[str, Tensor]) -> CaseRecord:
    """The tensors that need a file are added to `files`, under names that start with `stem`."""
    sent = {f"{name}_grad": each for name, each in call.cotangents.items()}
    tensors = {}
    for name, tensor in {**call.tensors, **sent}.items():
        file = f"{stem}.{name}.bin" if tensor.nbytes > _MOST_INLINE_BYTES else None
        files |= {file: tensor} if file else {}
        tensors[name] = _tensor_record(tensor.detach(), file)
    return CaseRecord(
        tensors=tensors,
        attributes={name: stored_attribute(value) for name, value in call.scalars.items()},
        wrt=list(call.wrt) or None,
        scenario=scenario,
        cotangents=list(sent) or None,
    )


def raw_bytes(tensor: Tensor) -> bytes:
    return bytes(bits(tensor).cpu().contiguous().numpy().tobytes())


def _tensor_record(tensor: Tensor, file: str | None) -> TensorRecord:
    offset = tensor.data_ptr() % 64 // tensor.itemsize
    is_plain = tensor.is_contiguous() and not offset
    first = bits(tensor).flatten()[:_PREVIEW].view(tensor.dtype.to_real()).tolist()
    return TensorRecord(
        dtype=dtype_name(tensor.dtype),
        shape=list(tensor.shape),
        bits="" if file else raw_bytes(tensor).hex(),
        preview=[records.number(each) for each in first],
        layout=None if is_plain else LayoutRecord(strides=list(tensor.stride()), offset=offset),
        file=file,
    )


def restored(record: CaseRecord, example: Call, folder: Path, is_gradient: bool) -> Call:
    """The stored call, in the form of an example. Raises UsageError if it is damaged."""
    try:
        tensors = {
            name: _tensor(each, folder, example.device) for name, each in record.tensors.items()
        }
    except (ValueError, RuntimeError, OSError) as error:
        raise UsageError(f"The stored case is damaged: {error}") from error
    sent = {k.removesuffix("_grad"): x for k, x in tensors.items() if k not in example.tensors}
    inputs = {name: tensors[name] for name in example.tensors if name in tensors}
    scalars: Mapping[str, object] = {k: attribute_value(x) for k, x in record.attributes.items()}
    floats = [name for name, each in inputs.items() if each.is_floating_point()]
    return replace(
        example,
        tensors={**example.tensors, **inputs},
        scalars={name: scalars.get(name, usual) for name, usual in example.scalars.items()},  # type: ignore[misc]
        wrt=tuple(record.wrt or floats * is_gradient),
        cotangents=sent,
    )


def _tensor(record: TensorRecord, folder: Path, device: torch.device) -> Tensor:
    if record.file:
        data = (folder / record.file).read_bytes()
    else:  # It may be a recipe, or have stretched axes.
        is_plain = not (record.recipe or record.stretches)
        array = None if is_plain else records.array_of(replace(record, layout=None)).expanded()
        data = array.values.tobytes() if array else bytes.fromhex(record.bits)
    dtype = getattr(torch, record.dtype)
    values = torch.frombuffer(bytearray(data or b"\0" * 16), dtype=torch.uint8)[: len(data)]
    values = values.view(dtype).view(record.shape).to(device, copy=True)
    if record.layout is None or min(record.layout.strides, default=0) < 0:
        return values
    geometry = record.shape, record.layout.strides, record.layout.offset
    size = extent(torch.empty(1 << 62 >> 8, dtype=dtype, device="meta").as_strided(*geometry))[1]
    placed = values.new_full((size,), POISON, dtype=torch.uint8).view(dtype).as_strided(*geometry)
    once = tuple(slice(None if stride else 1) for stride in record.layout.strides)
    bits(placed[once]).copy_(bits(values[once]))
    return placed
