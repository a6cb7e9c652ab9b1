"""Which variant of a kernel some tensors allow. A packet must be contiguous and aligned."""

from typing import Any

from .kernel import PACKET_BYTES, PLACE, Variant
from .queue import Queue
from .skeletons import RowKernel
from .tensor import DType
from .tiling import Frame


def streaming_variant(
    queue: Queue, kernel: RowKernel, dtype: DType, frame: Frame, args: Any
) -> Variant:
    packed = _packed(queue, kernel, dtype, frame, args)
    if packed and dtype.name in kernel.kernel.packs:
        return packed
    return Variant(dtype, _weight(kernel, dtype, args))


def held_variant(
    queue: Queue, kernel: RowKernel, dtype: DType, frame: Frame, args: Any
) -> Variant | None:
    """The held kernel's variant, with its reach still to choose, or None if it cannot run."""
    if kernel.held is None or dtype.name not in kernel.held.kernel.dtypes:
        return None
    packed = _packed(queue, kernel, dtype, frame, args)
    return (
        packed
        if packed and kernel.held.takes(packed, frame, queue.stream.largest_cluster())
        else None
    )


def _weight(kernel: RowKernel, dtype: DType, args: Any) -> DType:
    fields = zip(kernel.kernel.kinds[-1], args, strict=True)
    return next((t.dtype for kind, t in fields if kind == "weight" and t is not None), dtype)


def _packed(
    queue: Queue, kernel: RowKernel, dtype: DType, frame: Frame, args: Any
) -> Variant | None:
    """The packed variant, if it suits every row of every tensor that the kernel walks."""
    packed, steps = Variant(dtype, _weight(kernel, dtype, args), packed=True), kernel.steps(dtype)
    if frame.leading or frame.length < packed.width:
        return None
    for name in steps.reads + steps.writes:
        if name != PLACE and (tensor := getattr(args, name.rstrip("?"))) is not None:
            *across, step = tensor.three_strides
            starts = [queue.address(tensor), *(n * tensor.dtype.itemsize for n in across)]
            if step != 1 or any(start % PACKET_BYTES for start in starts):
                return None
    return packed
