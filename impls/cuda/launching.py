"""From tensors of any layout to launches."""

import itertools
import math
from typing import Any, NamedTuple

from .backends import backend, device, read, write
from .held.launching import run_held
from .kernel import COPY_RANK, FLOATS, Data, Dims, Grid, Kernel, Single, Variant
from .packing import held_variant, streaming_variant
from .queue import Queue
from .skeletons import Count, Partials, RowKernel, over_items
from .tensor import FLOAT32, FLOAT64, DType, Ints, Tensor
from .tiling import BATCH, Frame, arrange, collapse, schedule, tile

Layout = tuple[Ints, Ints]  # A shape and its strides.


class CopyArgs(NamedTuple):
    source: Data
    target: Data
    source_first: int
    target_first: int
    shape: Dims  # The fastest axis first.
    source_strides: Dims
    target_strides: Dims


@device
def _copy_element(args: CopyArgs, item: int) -> None:
    source, target = args.source_first, args.target_first
    for axis in range(COPY_RANK):
        if args.shape[axis] > 1:
            rest = item // args.shape[axis]
            index, item = item - rest * args.shape[axis], rest
            source += index * args.source_strides[axis]
            target += index * args.target_strides[axis]
    write(args.target, target, read(args.source, source))


COPY = over_items("copy", CopyArgs, _copy_element, (*FLOATS, "int64", "int32"))


class WidenArgs(NamedTuple):
    source: Data
    target: Single


_widen_element = device(lambda args, item: write(args.target, item, read(args.source, item)))
WIDEN = over_items("widen", WidenArgs, _widen_element, ("float16", "bfloat16"))


def run_items(queue: Queue, kernel: Kernel, dtype: DType, count: int, args: Any) -> None:
    if count:
        variant = Variant(dtype, dtype)
        geometry = queue.geometry(kernel, variant)
        blocks = min(-(-count // geometry.threads), geometry.blocks)
        queue.launch(kernel, variant, Grid(blocks, geometry.threads), Count(count), args)


def copy(queue: Queue, source: Tensor, target: Tensor) -> Tensor:
    """Copy between tensors of one shape and any strides."""
    dims = collapse(range(len(target.shape)), target.shape, (target.strides, source.strides))
    dims = [(1, (0, 0))] * (COPY_RANK - len(dims)) + dims
    looped, (shape, steps) = dims[:-COPY_RANK], zip(*dims[: -COPY_RANK - 1 : -1], strict=True)
    target_strides, source_strides = zip(*steps, strict=True)
    for index in itertools.product(*(range(size) for size, _ in looped)):
        offsets = [
            sum(i * dim[1][side] for i, dim in zip(index, looped, strict=True)) for side in (0, 1)
        ]
        into = target.view(shape, target_strides, offsets[0])
        (flat_target, target_first) = into.span()
        (flat_source, source_first) = source.view(shape, source_strides, offsets[1]).span()
        args = CopyArgs(
            flat_source, flat_target, source_first, target_first, shape, source_strides,
            target_strides,
        )  # fmt: skip
        run_items(queue, COPY, target.dtype, into.size, args)
    return target


def as_single(queue: Queue, vector: Tensor) -> Tensor:
    """A vector if it is float32, or else a float32 copy of its 16-bit elements."""
    if vector.dtype == FLOAT32:
        return vector
    single = queue.empty(vector.shape, FLOAT32)
    run_items(queue, WIDEN, vector.dtype, vector.size, WidenArgs(vector, single))
    return single


def dense(queue: Queue, tensor: Tensor) -> Tensor:
    """The tensor if it is C-contiguous, or else a copy that is."""
    if tensor.strides == tensor.view(tensor.shape).strides:
        return tensor
    return copy(queue, tensor, queue.empty(tensor.shape, tensor.dtype))


def run_frame(
    queue: Queue,
    kernel: RowKernel,
    dtype: DType,
    frame: Frame,
    args: Any,
    *,
    keep: bool = False,
    state: Tensor | None = None,
) -> Tensor | None:
    """Run a kernel over rows, with tensors that it indexes as they are.

    With `keep`, stop after the fold and return the state of a whole frame. Given that `state`, a
    kernel with the same fold sweeps without folding again.
    """
    if not frame.outer * frame.inner:
        return None
    steps = kernel.steps(dtype)
    goal = "keep" if keep else "map" if not steps.fold else "sweep" if steps.emit else "reduce"
    if held := held_variant(queue, kernel, dtype, frame, args):
        states = run_held(queue, kernel, held, frame, args, goal, state)
    else:
        states = _stream(queue, kernel, dtype, frame, args, goal, state)
    width = kernel.state_size(dtype)
    return states.view((width,), offset=states.size - width) if keep and states else None


def _stream(
    queue: Queue,
    kernel: RowKernel,
    dtype: DType,
    frame: Frame,
    args: Any,
    goal: str,
    state: Tensor | None,
) -> Tensor | None:
    """Launch the streaming kernel, and give the states that it stored."""
    variant = streaming_variant(queue, kernel, dtype, frame, args)
    geometry, length = queue.geometry(kernel.kernel, variant), frame.length
    if variant.packed:  # Threads then share out packets, and need fewer to be worth starting.
        frame = frame._replace(length=-(-length // variant.width))
        geometry = geometry._replace(share=min(geometry.share, 2 * BATCH))
    if state is None:
        stages, stored = schedule(frame, geometry, goal)
        states = queue.empty((stored * kernel.state_size(dtype),), FLOAT64) if stored else None
    else:
        stages, states = (tile(frame, geometry, geometry.resident)._replace(parts=1),), state
    for stage in stages:
        sized = stage._replace(length=length)
        queue.launch(kernel.kernel, variant, stage.grid(geometry), sized, Partials(states), args)
    return states


def matrix(queue: Queue, tensor: Tensor) -> Tensor:
    """A tensor with all its axes but the last merged into one. It is copied if that needs it."""
    *leading, length = tensor.shape
    axes = [(n, s) for n, s in zip(leading, tensor.strides, strict=False) if n != 1] or [(1, 0)]
    if any(slow != n * fast for (_, slow), (n, fast) in itertools.pairwise(axes)):
        return dense(queue, tensor).view((math.prod(leading), length))
    return tensor.view((math.prod(leading), length), (axes[-1][1], tensor.strides[-1]))


def rows_of(tensor: Tensor) -> Frame:
    """The frame whose rows are those of a matrix."""
    (rows, length), (down, along) = tensor.shape, tensor.strides
    return Frame(1, rows, length, leading=rows > 1 and 0 < abs(down) < abs(along))


def along(shape: Ints, axis: int) -> Ints | None:
    """The `axes` that `run` takes for one axis. A 0-d tensor is one row of one element."""
    return (int(axis) % len(shape),) if shape else None


def run(
    queue: Queue,
    kernel: RowKernel,
    shape: Ints,
    axes: Ints | None,
    args: Any,
    *,
    keep: bool = False,
    state: Tensor | None = None,
) -> Tensor | None:
    """Run a kernel whose Data tensors all broadcast to `shape`, on rows along adjacent `axes`.

    With no `axes`, a fold takes in every element. The first tensor's memory order guides the
    threads. Layouts that three strides cannot describe are copied first, so a tensor that the
    kernel writes must be C-contiguous, a matrix, or pass `fits`.
    """
    values, kinds = list(args), kernel.kernel.kinds[-1]
    places = [i for i, kind in enumerate(kinds) if kind == "data" and values[i] is not None]
    tensors: list[Tensor] = [values[place] for place in places]
    dtype = tensors[0].dtype
    threads = backend.THREADS

    found = _arrange(shape, tuple([(t.shape, t.strides) for t in tensors]), axes, threads)
    if found is None:
        tensors = [_regular(queue, tensor, shape, axes) for tensor in tensors]
        found = _arrange(shape, tuple([(t.shape, t.strides) for t in tensors]), axes, threads)
        assert found is not None
    frame, layouts = found
    for place, tensor, layout in zip(places, tensors, layouts, strict=True):
        values[place] = tensor.view(*layout)
    return run_frame(queue, kernel, dtype, frame, args._make(values), keep=keep, state=state)


def _arrange(
    shape: Ints, layouts: tuple[Layout, ...], axes: Ints | None, threads: int
) -> tuple[Frame, list[Layout]] | None:
    """The frame for tensors of these layouts, and each one's layout in it."""
    spread = tuple(Tensor(0, 0, *layout, FLOAT64).broadcast(shape).strides for layout in layouts)
    if (found := arrange(shape, spread, axes, threads)) is None:
        return None
    frame, strides = found
    # A tensor with one element for each row has it even where the row is empty.
    lengths = [frame.length if own[2] else 1 for own in strides]
    shapes = [(frame.outer, frame.inner, length) for length in lengths]
    return frame, list(zip(shapes, strides, strict=True))


def fits(tensor: Tensor) -> bool:
    """Whether `run` can work on this tensor alone without copying it."""
    return len(collapse(range(len(tensor.shape)), tensor.shape, (tensor.strides,))) <= 3


def _regular(queue: Queue, tensor: Tensor, shape: Ints, axes: Ints | None) -> Tensor:
    """A C-contiguous tensor with a value for each element of `shape`, or for each row."""
    own = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
    reduced = range(len(shape)) if axes is None else axes
    if all(own[axis] == 1 for axis in reduced):
        shape = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    spread = tensor.broadcast(shape)
    strides = zip(shape, spread.strides, spread.view(shape).strides, strict=True)
    if all(size == 1 or actual == wanted for size, actual, wanted in strides):
        return spread
    return dense(queue, spread)
