"""Sums, extremes, scans and selections along an axis."""

from ... import Axis, Flag, Output, Refusal, reduced
from ...shapes import Shape

EMPTY_AXIS = Refusal(
    "empty_axis",
    "convention",
    "An empty axis has no largest element, and is refused.",
    "x has shape {x}, which has no elements along the axis to reduce.",
)

REDUCED = Output(
    "out",
    lambda x, axis, keepdim: reduced(x, axis, keepdim),
    doc="x's shape without the reduced axes",
)

ONE_AXIS_OR_ALL = (Axis("axis", None, doc="None reduces every axis"), Flag("keepdim"))


def refuse_empty_axis(x: Shape, axis: int | None) -> None:
    along = x if axis is None else x[axis:][:1] if -len(x) <= axis else ()
    if 0 in along:
        raise EMPTY_AXIS(x=x)
