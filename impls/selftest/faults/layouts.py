"""Faults that show only on views, or on read-only memory."""

import numpy as np

from .. import addresses
from ..catalogue import fault
from ..kernels import Array, Hardtanh, HsigmoidLoss, Kernel, L1Norm


@fault("ignored-strides", "layout", "core", "l1_norm norm_grad huber_loss hsigmoid_loss")
class IgnoredStrides(Kernel):
    """Inputs are read as if they were packed in C order."""

    def load(self, x: Array) -> Array:
        packed = x.flags.c_contiguous
        return super().load(x if packed else addresses.read(x, addresses.packed_strides(x)))


@fault("fortran-as-c", "layout", "core", "p_norm dist hardtanh l1_norm_grad")
class FortranAsC(Kernel):
    """A dense tensor in Fortran order takes the fast path meant for C order."""

    def load(self, x: Array) -> Array:
        return super().load(x.ravel("F").reshape(x.shape) if x.flags.f_contiguous else x)


@fault("negative-strides", "layout", "core", "norm hardtanh_grad dist")
class NegativeStrides(Kernel):
    """A reversed axis is walked upwards from its lowest address."""

    def load(self, x: Array) -> Array:
        reversed_axes = tuple(axis for axis, step in enumerate(x.strides) if step < 0)
        return super().load(np.flip(x, reversed_axes))


@fault("zero-stride-as-one", "layout", "core", "l1_norm huber_loss")
class ZeroStride(Kernel):
    """A stride of 0 is taken to be unset, and replaced by 1."""

    def load(self, x: Array) -> Array:
        return super().load(addresses.read(x, tuple(step or x.itemsize for step in x.strides)))


@fault("row-pitch", "layout", "core", "p_norm norm")
class RowPitch(Kernel):
    """Rows with unit stride are taken to follow each other without a gap."""

    def load(self, x: Array) -> Array:
        if x.ndim > 1 and x.strides[-1] == x.itemsize and not x.flags.c_contiguous:
            x = addresses.read(x, addresses.packed_strides(x))
        return super().load(x)


@fault("aligned-loads", "layout", "core", "l1_norm hardtanh")
class AlignedLoads(Kernel):
    """A packed tensor is read from its address rounded down to 16 bytes."""

    def load(self, x: Array) -> Array:
        if isinstance(x, np.ndarray) and x.flags.c_contiguous:
            x = addresses.read(x, x.strides, -(addresses.address(x) % 16 // x.itemsize))
        return super().load(x)


@fault(
    "out-grad-strides",
    "layout",
    "core",
    "p_norm_grad norm_grad huber_loss_grad hardtanh_grad hsigmoid_loss_grad",
)
class OutGradStrides(Kernel):
    """out_grad alone is read as if it were packed in C order."""

    def load_grad(self, out_grad: Array) -> Array:
        if not out_grad.flags.c_contiguous:
            out_grad = addresses.read(out_grad, addresses.packed_strides(out_grad))
        return super().load_grad(out_grad)


@fault("expanded-out-grad", "layout", "core", "hardtanh_grad")
class ExpandedOutGrad(Kernel):
    """An out_grad with any zero stride is taken for one repeated scalar."""

    def load_grad(self, out_grad: Array) -> Array:
        grads = super().load_grad(out_grad)
        steps = zip(out_grad.shape, out_grad.strides, strict=True)
        if grads.size and any(size > 1 and not step for size, step in steps):
            grads[...] = grads.flat[0]
        return grads


@fault("needs-writable", "layout", "core", "dist l1_norm_grad")
class NeedsWritable(Kernel):
    """Inputs are taken as writable buffers, so read-only ones are refused."""

    def load(self, x: Array) -> Array:
        if isinstance(x, np.ndarray) and not x.flags.writeable:
            raise ValueError("buffer source array is read-only")
        return super().load(x)


@fault("code-strides", "layout", "core", "hsigmoid_loss")
class CodeStrides(HsigmoidLoss):
    """code is read as if it were packed in C order."""

    def bits(self, code: Array) -> Array:
        return super().bits(addresses.read(code, addresses.packed_strides(code)))


@fault("on-a-copy", "layout", "core", "hardtanh_")
class InPlaceOnCopy(Hardtanh):
    """A strided view is made contiguous first, so the copy is clipped and x is not."""

    def write(self, x: Array, out: Array) -> None:
        np.ascontiguousarray(x)[...] = out


@fault("packed-write", "layout", "core", "hardtanh_")
class InPlacePacked(Hardtanh):
    """The result is written back to consecutive addresses, whatever the strides."""

    def write(self, x: Array, out: Array) -> None:
        addresses.write(x, 0, out.reshape(-1))


@fault("lowest-address", "layout", "convention", "l1_norm_")
class LowestAddress(L1Norm):
    """The sum goes to the lowest address, which in a reversed view is not the first element."""

    def first(self, x: Array) -> Array:
        return x[(*(-1 if step < 0 else 0 for step in x.strides), ...)]
