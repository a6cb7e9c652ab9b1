"""Private copies of a call's tensors between guard bands, and what a call did to them."""

import contextlib
import resource
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
import torch
from torch import Tensor

from .calls import Tensors

# As long as the strictest alignment that an allocator gives, so that a copy is aligned as its
# original is. Bytes of all ones are NaN in every floating-point dtype, so a stray read shows too.
_GUARD_BYTES = 512
POISON = 0xFF
# A view's whole storage is copied, unless that is this many times as large as the view.
_MOST_AROUND = 4
# The share of the free memory that one case may take.
_MEMORY_SHARE = 0.85
# A larger call runs under a limit on memory, which costs too much to set for every call.
MAY_EXHAUST_MEMORY = 1 << 22
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")


def raw(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def extent(tensor: Tensor) -> tuple[int, int]:
    """The bytes of its storage that a tensor spans, from the first up to the end of the last."""
    steps = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.storage_offset() * tensor.element_size()
    return start, start + (steps + 1) * tensor.element_size() * bool(tensor.numel())


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether the address ranges of two tensors meet."""
    (a_start, a_stop), (b_start, b_stop) = (
        [each.untyped_storage().data_ptr() + at for at in extent(each)] for each in (a, b)
    )
    return bool(a.device == b.device and max(a_start, b_start) < min(a_stop, b_stop))


def bits(tensor: Tensor) -> Tensor:
    """The same elements as integers, so that NaN equals itself and fp8 can be indexed."""
    tensor = tensor.detach().resolve_conj()
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.view(getattr(torch, f"int{8 * real.element_size()}"))


def identical(a: Tensor, b: Tensor) -> bool:
    alike = a.shape == b.shape and a.dtype == b.dtype and a.device == b.device
    return bool(alike and torch.equal(bits(a), bits(b)))


@dataclass(frozen=True)
class _Buffer:
    """`inside` is a copy of the bytes `source`, in the middle of `whole`."""

    names: list[str]
    source: Tensor
    whole: Tensor

    @property
    def inside(self) -> Tensor:
        return self.whole[_GUARD_BYTES:-_GUARD_BYTES]

    def is_intact(self) -> bool:
        inside, source = self.inside, self.source
        if not (len(source) % 8 or source.storage_offset() % 8):  # Words compare faster.
            inside, source = inside.view(torch.int64), source.view(torch.int64)
        guards = torch.cat([self.whole[:_GUARD_BYTES], self.whole[-_GUARD_BYTES:]])
        return torch.equal(inside, source) and int(guards.min()) == POISON


class Copies:
    """`tensors` have the originals' strides, offsets, attributes and shared memory."""

    def __init__(self, originals: Tensors) -> None:
        self.originals = originals
        self.tensors: dict[str, Tensor] = dict(originals)
        groups: dict[object, list[str]] = {}
        for name, tensor in originals.items():
            groups.setdefault(tensor.untyped_storage(), []).append(name)
        self._buffers = [self._copied(names) for names in groups.values()]

    def _copied(self, names: list[str]) -> _Buffer:
        storage = self.originals[names[0]].untyped_storage()
        starts, stops = zip(*(extent(self.originals[name]) for name in names), strict=True)
        start, stop = min(starts) // _GUARD_BYTES * _GUARD_BYTES, max(stops)
        if storage.nbytes() <= _MOST_AROUND * (stop - start):
            start, stop = 0, storage.nbytes()
        source = raw(storage)[start:stop]
        whole = source.new_empty(len(source) + 2 * _GUARD_BYTES)
        whole[:_GUARD_BYTES] = whole[-_GUARD_BYTES:] = POISON
        whole[_GUARD_BYTES:-_GUARD_BYTES] = source
        own = whole.untyped_storage()[_GUARD_BYTES : _GUARD_BYTES + len(source)]
        for name in names:
            tensor = self.originals[name]
            offset = tensor.storage_offset() - start // tensor.element_size()
            copy = tensor.detach().new_empty(0).set_(own, offset, tensor.shape, tensor.stride())
            self.tensors[name] = copy = copy.conj() if tensor.is_conj() else copy
            vars(copy).update(vars(tensor))
        return _Buffer(names, source, whole)

    def scramble(self) -> None:
        """Give each floating-point tensor other values: its own, in reverse order."""
        for name, tensor in self.tensors.items():
            if tensor.is_floating_point() and all(tensor.stride()):
                bits(tensor).copy_(bits(self.originals[name]).flip(list(range(tensor.ndim))))

    def refill(self) -> None:
        for buffer in self._buffers:
            buffer.inside.copy_(buffer.source)

    def damage(self) -> tuple[dict[str, Tensor], list[str]]:
        """The tensors that were written, with their new values, and those with writes around them.

        It restores the former, so results that are views of them must be copied first.
        """
        changed, overrun = dict[str, Tensor](), list[str]()
        for buffer in (each for each in self._buffers if not each.is_intact()):
            own = [n for n in buffer.names if not identical(self.tensors[n], self.originals[n])]
            changed |= {name: self.tensors[name].detach().clone() for name in own}
            for name in own:
                copy = self.tensors[name]
                once = tuple(slice(None if stride else 1) for stride in copy.stride())
                bits(copy.detach()[once]).copy_(bits(self.originals[name].detach()[once]))
            overrun += [] if buffer.is_intact() else buffer.names[:1]
        return changed, overrun


def free_bytes(device: torch.device) -> int:
    """What one case may take on a device."""
    if device.type != "cuda":
        return int(_MEMORY_SHARE * psutil.virtual_memory().available)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_MEMORY_SHARE * (torch.cuda.mem_get_info(device)[0] + cached))


@contextlib.contextmanager
def within_free_memory() -> Iterator[None]:
    """Make an allocation that the host cannot hold raise, before the system starts killing."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and before[0] == resource.RLIM_INFINITY:
        most = psutil.Process().memory_info().data + free_bytes(torch.device("cpu"))
        resource.setrlimit(resource.RLIMIT_DATA, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def is_out_of_memory(error: BaseException) -> bool:
    said = str(error).lower()
    return isinstance(error, MemoryError) or any(sign in said for sign in _OUT_OF_MEMORY)
