"""Cases to and from their stored form, bit for bit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...reference.axes import Stretch, stored
from ...reports.recipes import checksum
from ...reports.results import (
    CaseRecord,
    LayoutRecord,
    Number,
    StretchRecord,
    TensorRecord,
    attribute_value,
    stored_attribute,
)
from .case import OUT_GRAD, Array, Case, Layout, numpy_dtype

_PREVIEW = 64

# A tensor with more elements than this is stored as its recipe, if it has one.
_LISTED = _PREVIEW


def number(value: Any) -> Number:
    """A number as strict JSON can hold it."""
    if isinstance(value, int | np.integer | np.bool_):
        return value if isinstance(value, bool) else int(value)
    return float(value) if math.isfinite(value) else str(float(value))


def to_record(case: Case) -> CaseRecord:
    return CaseRecord(
        tensors={name: _tensor_record(array) for name, array in case.tensors.items()},
        attributes={name: stored_attribute(value) for name, value in case.attributes.items()},
        wrt=None if case.wrt is None else list(case.wrt),
        symbols={name: list(shape) for name, shape in case.symbols.items()} or None,
        scenario=case.scenario,
        random_data=case.random_data,
        cotangents=None if case.cotangent_names == (OUT_GRAD,) else list(case.cotangent_names),
    )


def from_record(record: CaseRecord, dtype: str) -> Case:
    """Raises ValueError or TypeError if the record does not hold together."""
    return Case(
        dtype,
        {name: array_of(tensor) for name, tensor in record.tensors.items()},
        {name: attribute_value(value) for name, value in record.attributes.items()},
        None if record.wrt is None else tuple(record.wrt),
        {name: tuple(shape) for name, shape in (record.symbols or {}).items()},
        record.scenario,
        record.random_data,
        tuple(record.cotangents or [OUT_GRAD]),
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
    recipe = array.recipe if array.size > _LISTED else None
    return TensorRecord(
        dtype=array.values.dtype.name,
        shape=list(array.shape),
        bits="" if recipe else array.values.tobytes().hex(),
        recipe=recipe and replace(recipe, checksum=checksum(array.values)),
        preview=[number(value) for value in array.values.flat[:_PREVIEW]],
        stretches=stretches if array.stretched else None,
        layout=placed,
    )


def array_of(record: TensorRecord) -> Array:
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
    layout = None
    if each := record.layout:
        if sorted(each.order) != list(range(len(axes))) or len(each.steps) != len(axes):
            raise ValueError("a layout does not fit its tensor's rank")
        layout = Layout(
            tuple(each.order), tuple(each.steps), each.gap, each.shift, each.readonly, each.shares
        )
    if record.recipe:
        rebuilt = Array.from_recipe(record.recipe, record.dtype)
        if rebuilt.axes != axes:
            raise ValueError(f"a recipe gives shape {list(rebuilt.shape)}, not {record.shape}")
        return replace(rebuilt, layout=layout)
    values = np.frombuffer(bytes.fromhex(record.bits), numpy_dtype(record.dtype))
    return Array(values.reshape(stored(axes)).copy(), axes, layout)
