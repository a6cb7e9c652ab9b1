"""One call: exact tensors, where they lie in memory, and attributes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ...reference import axes as geometry
from ...reference.axes import Axes, Stretch
from ...reports import recipes
from ...reports.recipes import RecipeRecord
from ...spec.attributes import Scalar
from ...spec.shapes import Shape

OUT_GRAD = "out_grad"

_CHUNK_ELEMENTS = 1 << 17  # About how much of a stretched tensor is built at a time.


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works this out anew each time, slowly."""
    return dtype.name


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's own dtype of this name, or bfloat16 or an 8-bit float from ml_dtypes."""
    return np.dtype(getattr(ml_dtypes, name) if name.startswith(("bfloat", "float8")) else name)


def cast(values: Any, dtype: str | np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(numpy_dtype(dtype) if isinstance(dtype, str) else dtype)


@dataclass(frozen=True)
class Layout:
    """The axes from outermost to innermost, and the step along each: 0 repeats, below 0 reverses.

    `gap` elements follow each innermost row, and `shift` precede the tensor. One that `shares`
    an earlier input's memory is another view of that input's buffer.
    """

    order: tuple[int, ...]
    steps: tuple[int, ...]
    gap: int = 0
    shift: int = 0
    readonly: bool = False
    shares: str | None = None

    @classmethod
    def plain(cls, rank: int) -> "Layout":
        return cls(tuple(range(rank)), (1,) * rank)

    def place(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int, int]:
        """The strides, the first element's offset and the buffer's length, in elements."""
        strides, span = [0] * len(shape), 1
        for depth, axis in enumerate(reversed(self.order)):
            strides[axis] = self.steps[axis] * span
            span = span * max(shape[axis] * abs(self.steps[axis]), 1) + (0 if depth else self.gap)
        back = sum(-min(s, 0) * max(n - 1, 0) for s, n in zip(strides, shape, strict=True))
        return tuple(strides), self.shift + back, self.shift + span


@dataclass(frozen=True, eq=False)
class Array:
    """A tensor, of which `values` are the stored entries. No layout means contiguous."""

    values: NDArray[Any]
    axes: Axes
    layout: Layout | None = None
    _origin: tuple[RecipeRecord, NDArray[Any]] | None = field(default=None, repr=False)

    @classmethod
    def dense(cls, values: NDArray[Any]) -> "Array":
        return cls(values, values.shape)

    @classmethod
    def from_recipe(cls, recipe: RecipeRecord, dtype: str) -> "Array":
        values = recipes.rebuild(recipe, numpy_dtype(dtype))
        return cls(values, values.shape, None, (recipe, values))

    @property
    def recipe(self) -> RecipeRecord | None:
        """What rebuilds the values, unless others have since been put in their place."""
        recipe, values = self._origin or (None, None)
        return recipe if values is self.values and not self.stretched else None

    def take(self, indices: int | Sequence[int], axis: int) -> "Array":
        """Some stored entries of an axis, or with one index the tensor without that axis.

        A recipe is cut to match. The layout is left as it is.
        """
        values = np.asarray(self.values.take(np.asarray(indices, np.int64), axis))
        length = () if isinstance(indices, int) else (len(indices),)
        axes = (*self.axes[:axis], *length, *self.axes[axis + 1 :])
        recipe = self.recipe and recipes.taken(self.recipe, indices, axis)
        return Array(values, axes, self.layout, (recipe, values) if recipe else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as bytes, which is several times as quick as NumPy's own way."""
        name = dtype_name(self.values.dtype)
        values = np.asarray(self.values, numpy_dtype(name), "C")  # In the machine's byte order.
        data = bytearray(values.reshape(-1).view(np.uint8).data)
        return _unpickled, (data, name, values.shape, self.axes, self.layout)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return geometry.lengths(self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stretched(self) -> bool:
        return self.shape != self.axes

    def chunks(self) -> Iterator[tuple[tuple[Any, ...], NDArray[Any]]]:
        """The whole tensor, a part at a time: an index, and its values until the next step."""
        if not self.stretched:
            yield (...,), self.values
            return
        long = [(at, axis) for at, axis in enumerate(self.axes) if isinstance(axis, Stretch)]
        (at, outer), values = long[0], self.values
        for inner_at, inner in long[1:]:
            values = values.take(entries(inner, np.arange(inner.length)), inner_at)
        across = max(self.size // outer.length, 1)
        span = min(max(_CHUNK_ELEMENTS // across // outer.period, 1) * outer.period, outer.length)
        lead = (slice(None),) * at
        tile = values[(*lead, slice(outer.period))]
        repeats = [-(-span // outer.period) if axis == at else 1 for axis in range(values.ndim)]
        block = np.tile(tile, repeats)
        planted: dict[int, list[int]] = {}
        for position in outer.positions:
            planted.setdefault(position - position % span, []).append(position)
        for start in range(0, outer.length, span):
            stop = min(start + span, outer.length)
            here = planted.get(start, [])
            slots: tuple[Any, ...] = (*lead, [position - start for position in here])
            if here:
                block[slots] = values.take([outer.planted[position] for position in here], at)
            yield (*lead, slice(start, stop)), block[(*lead, slice(stop - start))]
            if here:
                block[slots] = values.take([position % outer.period for position in here], at)

    def expanded(self) -> "Array":
        """The same tensor with every element stored."""
        whole = np.empty(self.shape, self.values.dtype)
        for index, block in self.chunks():
            whole[index] = block
        return replace(self, values=whole, axes=self.shape)


def _unpickled(
    data: bytearray, dtype: str, stored: tuple[int, ...], axes: Axes, layout: Layout | None
) -> Array:
    return Array(np.ndarray(stored, numpy_dtype(dtype), data), axes, layout)


def entries(stretch: Stretch, positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """The stored entry at each position of a stretched axis."""
    found = positions % stretch.period
    if stretch.positions:
        order = np.argsort(stretch.positions)
        planted = np.array(stretch.positions)[order]
        nearest = np.minimum(np.searchsorted(planted, positions), len(planted) - 1)
        found = np.where(planted[nearest] == positions, stretch.period + order[nearest], found)
    return found


def first_positions(axis: int | Stretch) -> list[int]:
    """For each stored entry of an axis, the first position that holds it (0 if none does)."""
    if not isinstance(axis, Stretch):
        return list(range(axis))
    tile = (
        next((at for at in range(entry, axis.length, axis.period) if at not in axis.planted), 0)
        for entry in range(axis.period)
    )
    return [*tile, *axis.positions]


@dataclass(frozen=True, eq=False)
class Case:
    """`tensors` has the inputs that are present, and cotangents if a gradient is wanted.

    `cotangent_names` are the operator's names for those, out_grad first. Later ones may be absent.
    A shape function gets `symbols` in their place. `wrt` asks for some gradients only.
    `scenario` names what the case was made to expose. With `random_data` its values are independent
    draws, so that rounding errors behave as noise.
    """

    dtype: str
    tensors: Mapping[str, Array]
    attributes: Mapping[str, Scalar]
    wrt: tuple[str, ...] | None = None
    symbols: Mapping[str, Shape] = field(default_factory=dict)
    scenario: str = ""
    random_data: bool = False
    cotangent_names: tuple[str, ...] = (OUT_GRAD,)

    @property
    def inputs(self) -> dict[str, Array]:
        return {k: array for k, array in self.tensors.items() if k not in self.cotangent_names}

    @property
    def cotangents(self) -> dict[str, Array]:
        return {k: array for k, array in self.tensors.items() if k in self.cotangent_names}

    @property
    def shapes(self) -> dict[str, Shape]:
        return dict(self.symbols) or {name: array.shape for name, array in self.inputs.items()}

    @cached_property
    def elements(self) -> int:
        """The size of the largest input."""
        return max((array.size for array in self.inputs.values()), default=0)

    @property
    def laid_out(self) -> bool:
        return any(array.layout for array in self.tensors.values())

    def with_tensors(self, **changes: Array | None) -> "Case":
        merged = {**self.tensors, **changes}
        present = {name: array for name, array in merged.items() if array is not None}
        return replace(self, tensors=present)

    def with_attributes(self, **changes: Scalar) -> "Case":
        return replace(self, attributes={**self.attributes, **changes})

    def forward_only(self) -> "Case":
        return replace(self, tensors=self.inputs, wrt=None)

    def contiguous(self) -> "Case":
        return self.with_tensors(**{k: replace(v, layout=None) for k, v in self.tensors.items()})
