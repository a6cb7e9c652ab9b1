"""Running the reference on a call that may be invalid or far too large, and noting what it does."""

import math
import sysconfig
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..calls import Call, Program, is_dense, is_real, named_results
from ..oracle import aten
from ..oracle.aten import Kind, Step, tensors_in

# A multiplication in a matrix product costs this share of an elementwise step.
_PRODUCT_SHARE = 1 / 32
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]), "<frozen")
_COMPARISONS = ("eq", "ge", "gt", "le", "lt", "ne")
_ALONG_AXIS = (
    "gather", "index_add", "index_copy", "index_fill", "index_reduce", "index_select", "scatter",
    "scatter_add", "scatter_reduce",
)  # fmt: skip
_CHECKED = (
    *_ALONG_AXIS,
    "_index_put_impl",
    "binary_cross_entropy",
    "embedding",
    "index",
    "index_put",
)
_CHECKED_FAMILIES = ("_scaled_dot_product", "nll_loss")


class TooLargeError(Exception):
    """The call would take more than its share of memory or time."""


@dataclass(frozen=True)
class Cost:
    """`elements` in any one tensor; `work`, which is elements over all steps; and `steps`.

    Those are counted, so that a run repeats. `seconds` only stops what they cannot foresee.
    """

    elements: float
    work: float
    steps: float
    seconds: float = 10.0


class Guard(aten.Mode):
    """Stops a step before it costs too much, or before a bad index can fault a device.

    It notes the `shapes` of all tensors, the `operators`, and the inputs that were `read`.
    `random_at` is a line that drew random numbers. For each integer input it notes the numbers that
    it was `compared` with, and whether it chose places to write to, as those in `scattering` did.
    """

    def __init__(self, call: Call, most: Cost, counts_hidden: bool) -> None:
        super().__init__()
        self.most, self.deadline = most, time.monotonic() + most.seconds
        self.elements = self.work = self.steps = 0.0
        self.shapes = {tuple(each.shape) for each in call.tensors.values()}
        self.operators: set[str] = set()
        self.random_at, self.checks_values = "", False
        self.hidden = 0 if counts_hidden else None  # The scores of -inf that went into a softmax.
        self.read: set[str] = set()
        self.scattering: set[str] = set()
        self.compared: dict[str, set[int]] = defaultdict(set)
        self.results: dict[str, Tensor] = {}
        self._inputs, self._has_integers = (
            len(call.tensors),
            not all(map(is_real, call.tensors.values())),
        )
        self._sources: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
        for name, tensor in call.tensors.items():
            self._sources.setdefault(tensor.untyped_storage(), set()).add(name)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step, kwargs = aten.step_of(func), kwargs or {}
        operands = [each for each in tensors_in([*args, *kwargs.values()]) if is_dense(each)]
        self.steps += 1
        if step.kind is not Kind.VIEW and not any(each.is_meta for each in operands):
            self._charge(_foreseen(func, step, args, operands))
            if step.name in _CHECKED or step.name.startswith(_CHECKED_FAMILIES):
                self.checks_values = True
                _check_values(step, args)
        elif step.name == "convolution" and args[6] and args[0].shape[1] != len(args[1]):
            raise ValueError("the channels do not fit")  # The meta kernel lets this through.
        returned = func(*args, **kwargs)
        self._note(step, args, operands, [each for each in tensors_in(returned) if is_dense(each)])
        return returned

    def _charge(self, foreseen: tuple[float, float]) -> None:
        self.elements, self.work = max(self.elements, foreseen[0]), self.work + foreseen[1]
        most = self.most
        is_over = self.elements > most.elements or self.work > most.work or self.steps > most.steps
        if is_over or time.monotonic() > self.deadline:
            raise TooLargeError

    def _note(
        self, step: Step, args: Any, operands: Sequence[Tensor], results: Sequence[Tensor]
    ) -> None:
        self.operators.add(step.name)
        is_softmax = step.name in (*aten.SOFTMAXES, "exp", "logsumexp") or "attention" in step.name
        if is_softmax and self.hidden is not None:
            self.hidden += sum(int(each.isneginf().sum()) for each in operands if is_real(each))
        if step.is_random and not self.random_at:
            self.random_at = place_of(traceback.extract_stack())
        self.shapes.update(tuple(each.shape) for each in results)
        if "attention" in step.name:  # Its scores are hidden.
            self.shapes.add((*operands[0].shape[:-1], operands[1].shape[-2]))
        if step.kind is not Kind.VIEW and results and not results[0].is_meta:
            self._charge((results[0].numel(), results[0].numel()))
        if len(self.read) == self._inputs and not self._has_integers:
            return
        sources = [(x, self._sources.get(x.untyped_storage(), set())) for x in operands]
        self.read.update(*(names for _, names in sources))
        if not (integers := set().union(*(names for x, names in sources if not is_real(x)))):
            return
        for result in (each for each in results if not is_real(each)):
            self._sources.setdefault(result.untyped_storage(), set()).update(integers)
        is_writing = step.name in ("index_copy", "scatter") or (
            "index_put" in step.name and not any(args[3:4])
        )
        self.scattering |= integers if is_writing else set()
        is_loss = step.name.startswith("nll_loss")
        if (step.name in _COMPARISONS or is_loss) and type(args[-1]) is int:
            # A test of the sign looks for -1.
            is_sign_test = step.name in ("ge", "lt") and args[-1] == 0
            for name in integers:
                self.compared[name].add(-1 if is_sign_test else args[-1])


def place_of(frames: traceback.StackSummary, otherwise: str = "PyTorch's own code") -> str:
    """The innermost line of the user's own code."""
    own = [
        each
        for each in frames
        if not each.filename.startswith(_LIBRARIES)
        and str(Path(each.filename).parent) != sysconfig.get_path("stdlib")
    ]
    return f"{own[-1].filename}, line {own[-1].lineno}" if own else otherwise


def guarded(program: Program, call: Call, most: Cost, counts_hidden: bool = False) -> Guard:
    """Raises what the reference raises, or TooLargeError. It may write to the call's tensors."""
    guard = Guard(call, most, counts_hidden)
    with torch.no_grad(), guard:
        guard.results = named_results(program(call.forward_only()))
    return guard


def _foreseen(func: Any, step: Step, args: Any, operands: Sequence[Tensor]) -> tuple[float, float]:
    """The largest tensor that a step will touch, and its work besides writing its result."""
    sizes = [each.numel() for each in operands]
    if step.kind is Kind.PRODUCT and step.name.endswith("mm"):
        a, b = operands[step.name.startswith(("add", "badd")) :][:2]
        result = math.prod(a.shape[:-1]) * b.shape[-1]
        return max(result, *sizes), result * a.shape[-1] * _PRODUCT_SHARE
    if step.name == "convolution":
        products = sizes[0] // max(operands[0].shape[1], 1) * sizes[1]
        # A transposed one spreads each position over a stride in every axis.
        spread = math.prod(args[3]) ** (len(args[0].shape[2:]) // len(args[3])) if args[6] else 0
        result = sizes[0] // max(args[0].shape[1], 1) * args[1].shape[1] * args[8] * spread
        return max(*sizes, result, products * _PRODUCT_SHARE), products * _PRODUCT_SHARE
    if "attention" in step.name:  # Its scores are stored when it is run in float64.
        scores = math.prod(operands[0].shape[:-1]) * operands[1].shape[-2]
        return max(scores, *sizes), scores * (4 + 2 * operands[0].shape[-1] * _PRODUCT_SHARE)
    if torch.Tag.pointwise in func.tags and len(operands) > 1:
        rank = max(each.ndim for each in operands)
        padded = ((1,) * (rank - each.ndim) + tuple(each.shape) for each in operands)
        return math.prod(map(max, zip(*padded, strict=True))), 0
    if step.name == "repeat":
        return sizes[0] * math.prod(args[1]), 0
    if step.name == "eye":
        return args[0] * args[-1], 0
    shape = args[step.name.startswith("new_")] if args else None
    if isinstance(shape, list | tuple) and all(type(size) is int for size in shape):
        return math.prod(shape), 0
    return max(sizes, default=0), max(sizes, default=0) * (step.kind is Kind.SUM)


def _check_values(step: Step, args: Any) -> None:
    """PyTorch lets these through, or refuses them by an assertion that leaves a GPU unusable."""
    for index, low, size in _indices(step, args):
        if index.numel() and not low <= int(index.min()) <= int(index.max()) < size:
            raise IndexError(f"an index is out of range for {size} elements")
    if step.name.startswith("_scaled_dot_product"):  # A fused kernel reads past a short tensor.
        query, key, value = (each.shape for each in args[:3])
        if key[:-1] != value[:-1] or query[0] != key[0] or query[1] % key[1]:
            raise ValueError("the queries, keys and values do not fit together")
    if step.name == "binary_cross_entropy" and not all(
        ((x >= 0) & (x <= 1)).all() for x in args[:2]
    ):
        raise ValueError("a probability is outside [0, 1]")


def _indices(step: Step, args: Any) -> Iterator[tuple[Tensor, int, int]]:
    """Each tensor of indices, with the least that it may hold and the size that it indexes."""
    if step.name in _ALONG_AXIS:
        yield args[2], 0, args[0].shape[args[1]] if args[0].ndim else 1
    elif step.name == "embedding":
        yield args[1], 0, len(args[0])
    elif step.name.startswith("nll_loss"):
        yield args[1][args[1] != args[-1]], 0, args[0].shape[min(args[0].ndim - 1, 1)]
    elif step.name in ("index", "index_put", "_index_put_impl"):
        axis = 0
        for index in args[1]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask and axis < args[0].ndim:
                yield index, -args[0].shape[axis], args[0].shape[axis]
            axis += index.ndim if is_mask else 1
