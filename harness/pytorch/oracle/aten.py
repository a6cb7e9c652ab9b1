"""PyTorch's operators, sorted by how they round. One that is not listed is taken for a sum."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class Kind(Enum):
    VIEW = auto()
    UNINITIALISED = auto()
    MOVE = auto()  # It moves or selects elements, and rounds only if it changes their dtype.
    ARITHMETIC = auto()  # Every kernel gives its exact result, if the dtype holds that.
    FUNCTION = auto()  # Any other elementwise step.
    SUM = auto()
    PRODUCT = auto()  # A sum of products, as matrix units take them.
    OPAQUE = auto()  # It must not run twice: it is random, or not PyTorch's own.


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These copy elements without looking at them.
COPIES = _names("""
    _to_copy _unsafe_index cat clone constant_pad_nd copy embedding flip gather index index_copy
    index_put _index_put_impl index_select narrow_copy pixel_shuffle pixel_unshuffle repeat roll
    select_scatter slice_scatter stack take unfold_copy
""")
# These return values and their positions, or only the positions.
RANKINGS = _names("argmax argmin kthvalue max median min sort topk")
_MOVES = (COPIES | RANKINGS) | _names("""
    _local_scalar_dense abs adaptive_max_pool2d adaptive_max_pool3d all amax amin aminmax any
    bucketize ceil clamp clamp_max clamp_min cummax cummin diag_embed diagonal_backward
    diagonal_scatter eq equal floor fmax fmin ge gt hardtanh hardtanh_backward im2col isinf isnan
    le lt masked_fill masked_scatter masked_select max_pool2d_with_indices max_pool3d_with_indices
    maximum minimum nan_to_num ne neg nonzero ones ones_like new_ones new_zeros reflection_pad1d
    reflection_pad2d relu replication_pad1d replication_pad2d round scatter searchsorted
    select_backward sgn sign slice_backward threshold threshold_backward tril triu trunc
    upsample_nearest1d upsample_nearest2d upsample_nearest3d where zero zeros zeros_like
""")
_ARITHMETIC = _names("add arange fill full full_like mul new_full rsub scalar_tensor sub")
_PRODUCTS = _names("""
    _scaled_mm _grouped_mm addbmm addmm addmv baddbmm bmm convolution convolution_backward dot mm
    mv _native_multi_head_attention _transformer_encoder_layer_fwd
""")
# A small change in an operand can make these jump, as it can any integer or flag. The first kind
# has results that are constant between jumps. In the second, one operand picks a branch.
STAIRCASES = _names("ceil floor floor_divide round sgn sign trunc")
BRANCHING = dict.fromkeys(("fmod", "hardshrink", "remainder", "threshold"), 0) | {
    f"{name}_backward": 1
    for name in ("hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "softshrink", "threshold")
}
VARIANCES = _names("std std_mean var var_mean")
SOFTMAXES = _names("_log_softmax _safe_softmax _softmax")


@dataclass(frozen=True)
class Step:
    """`name` has no suffix for in-place or foreach. `written` are the arguments that it writes."""

    name: str
    kind: Kind
    written: tuple[tuple[int, str], ...]
    in_place: bool
    is_random: bool

    def targets(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        given = [args[at] if at < len(args) else kwargs.get(name) for at, name in self.written]
        return list(tensors_in(given))


@cache
def step_of(func: Any) -> Step:
    schema = func._schema
    name = func.overloadpacket.__name__.removeprefix("_foreach_").removesuffix("_")
    written = tuple(
        (at, each.name)
        for at, each in enumerate(schema.arguments)
        if each.alias_info and each.alias_info.is_write
    )
    in_place = bool(written) and all(each.alias_info for each in schema.returns)
    is_random = torch.Tag.nondeterministic_seeded in func.tags
    return Step(name, _kind(func, name, is_random), written, in_place, is_random)


def _kind(func: Any, name: str, is_random: bool) -> Kind:
    if func.is_view or torch.Tag.inplace_view in func.tags or name in ("_unsafe_view", "set"):
        return Kind.VIEW
    if func.namespace != "aten" or (is_random and "attention" not in name):
        return Kind.OPAQUE
    if "empty" in name:
        return Kind.UNINITIALISED
    for kind, names in (Kind.MOVE, _MOVES), (Kind.ARITHMETIC, _ARITHMETIC):
        if name in names:
            return kind
    if name in _PRODUCTS or "attention" in name:
        return Kind.PRODUCT
    is_elementwise = torch.Tag.pointwise in func.tags or "_foreach_" in func._schema.name
    is_activation = name in ("_prelu_kernel", "glu", "hardswish", "log_sigmoid_forward")
    return Kind.FUNCTION if is_elementwise or is_activation else Kind.SUM


def depth(step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> int:
    """About how many terms go into each element of a sum or a product."""
    largest = max(operands, key=torch.numel)
    if step.name == "convolution":
        return math.prod(operands[1].shape[1:])
    if step.kind is Kind.PRODUCT and step.name.endswith(("mm", "mv")):
        return int(operands[step.name.startswith(("add", "badd"))].shape[-1])
    ratio = largest.numel() // max(min(map(torch.numel, results)), 1)
    if step.name == "convolution_backward":
        return max(operands[0].numel() // operands[0].shape[1], math.prod(operands[2].shape[1:]))
    return int(ratio if ratio > 1 else max(largest.shape, default=1))


def tensors_in(values: Any) -> Iterator[Tensor]:
    """The tensors among an operator's arguments or results, which nest only in lists."""
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, tuple | list):
        for value in values:
            yield from tensors_in(value)


class Mode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Hiding a mode from the compiler imports the compiler, which takes seconds."""
        return False
