"""Cases to and from their stored form, bit for bit."""

import math
from typing import Any

import numpy as np

from ...reference.axes import Stretch, stored
from ...reports.results import CaseRecord, LayoutRecord, Number, StretchRecord, TensorRecord
from .case import Array, Case, Layout, numpy_dtype

_PREVIEW = 64


def number(value: Any) -> Number:
    """A number as strict JSON can hold it."""
    if isinstance(value, int | np.integer):
        return value if isinstance(value, bool) else int(value)
    return float(value) if math.isfinite(value) else str(float(value))


def to_record(case: Case) -> CaseRecord:
    return CaseRecord(
        tensors={name: _tensor_record(array) for name, array in case.tensors.items()},
        attributes={name: number(value) for name, value in case.attributes.items()},
        wrt=None if case.wrt is None else list(case.wrt),
        symbols={name: list(shape) for name, shape in case.symbols.items()} or None,
    )


def from_record(record: CaseRecord, dtype: str) -> Case:
    """Raises ValueError or TypeError if the record does not hold together."""
    return Case(
        dtype,
        {name: _array(tensor) for name, tensor in record.tensors.items()},
        {k: float(v) if isinstance(v, str) else v for k, v in record.attributes.items()},
        None if record.wrt is None else tuple(record.wrt),
        {name: tuple(shape) for name, shape in (record.symbols or {}).items()},
    )


def _tensor_record(array: Array) -> TensorRecord:
    stretches = [
        StretchRecord(length=axis.length, period=axis.period, positions=list(axis.positions))
        if isinstance(axis, Stretch)
        else None
        for axis in array.axes
    ]
    placed = None
    if layout := array.layout:
        strides, offset, _ = layout.place(array.shape)
        placed = LayoutRecord(
            strides=list(strides),
            offset=offset,
            readonly=layout.readonly,
            order=list(layout.order),
            steps=list(layout.steps),
            gap=layout.gap,
            shift=layout.shift,
            shares=layout.shares,
        )
    return TensorRecord(
        dtype=array.values.dtype.name,
        shape=list(array.shape),
        bits=array.values.tobytes().hex(),
        preview=[number(value) for value in array.values.ravel()[:_PREVIEW]],
        stretches=stretches if array.stretched else None,
        layout=placed,
    )


def _array(record: TensorRecord) -> Array:
    stretches = record.stretches or [None] * len(record.shape)
    axes = tuple(
        Stretch(each.length, each.period, tuple(each.positions)) if each else size
        for size, each in zip(record.shape, stretches, strict=True)
    )
    for axis in axes:
        if isinstance(axis, Stretch) and not (
            axis.period > 0 and all(0 <= at < axis.length for at in axis.positions)
        ):
            raise ValueError("a stretched axis plants a value outside itself")
    values = np.frombuffer(bytes.fromhex(record.bits), numpy_dtype(record.dtype))
    layout = None
    if each := record.layout:
        if sorted(each.order) != list(range(len(axes))) or len(each.steps) != len(axes):
            raise ValueError("a layout does not fit its tensor's rank")
        layout = Layout(
            tuple(each.order), tuple(each.steps), each.gap, each.shift, each.readonly, each.shares
        )
    return Array(values.reshape(stored(axes)).copy(), axes, layout)
