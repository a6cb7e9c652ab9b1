"""Sums, extremes, scans, sorts and products of matrices."""

import math
import operator
from collections.abc import Callable, Sequence

from ....reference import (
    Tensor,
    argmax,
    argsort,
    broadcast_to,
    concatenate,
    constant,
    contract,
    cumsum,
    dot,
    exp,
    gather,
    log,
    maximum,
    minimum,
    sqrt,
    tied,
    where,
)
from ....reference.ops.forms import deviations
from ....reference.precision import SPLIT_TERMS
from ..program import TensorType
from .elementwise import scaled
from .library import library
from .movement import along
from .table import lowers

Dims = int | Sequence[int] | None


def _over(x: Tensor, dim: Dims) -> Dims:
    """ATen reduces every axis when it is given none."""
    return None if dim == () or not x.ndim else dim


def _count(x: Tensor, dim: Dims) -> int:
    over = _over(x, dim)
    dims = range(x.ndim) if over is None else [over] if isinstance(over, int) else over
    return math.prod(x.shape[at] for at in dims)


lowers("sum")(lambda x, dim=None, keepdim=False: x.sum(_over(x, dim), keepdim))
lowers("mean")(lambda x, dim=None, keepdim=False: x.mean(_over(x, dim), keepdim))
lowers("amax", masks="x")(lambda x, dim, keepdim: x.max(_over(x, dim), keepdim))
lowers("amin")(lambda x, dim, keepdim: x.min(_over(x, dim), keepdim))
lowers("any")(
    lambda x, dim=None, keepdim=False: where(x != 0, 1.0, 0.0).max(_over(x, dim), keepdim)
)
lowers("all")(
    lambda x, dim=None, keepdim=False: where(x != 0, 1.0, 0.0).min(_over(x, dim), keepdim)
)
lowers("cumsum")(lambda x, dim: cumsum(x, dim))


@lowers("mm", "bmm")
def _product(x: Tensor, mat2: Tensor) -> Tensor:
    """PyTorch folds a batch into the rows, where a kernel may round each batch's gradient.

    A long sum is allowed that anyway, so only a short one is given its batch back.
    """
    if x.ndim == 2 and x.shape[0] < SPLIT_TERMS and x.node.primitive.name == "reshape":
        batched = Tensor(x.node.operands[0])
        if batched.ndim > 2 and batched.shape[-1] == x.shape[1]:
            repeated = broadcast_to(mat2, batched.shape[:-2] + mat2.shape)
            return (batched @ repeated).reshape(x.shape[0], mat2.shape[1])
    return x @ mat2


lowers("_int_mm")(lambda x, mat2: x @ mat2)
lowers("mv")(lambda x, vec: x @ vec)
lowers("dot")(lambda x, tensor: dot(x, tensor))


@lowers("addmm")
def _addmm(x: Tensor, mat1: Tensor, mat2: Tensor, beta: float, alpha: float) -> Tensor:
    product: Tensor = scaled(_product(mat1, mat2), alpha)
    return product + scaled(x, beta) if beta else product


lowers("baddbmm")(lambda x, batch1, batch2, beta, alpha: _addmm(x, batch1, batch2, beta, alpha))


@lowers("addbmm")
def _addbmm(x: Tensor, batch1: Tensor, batch2: Tensor, beta: float, alpha: float) -> Tensor:
    product: Tensor = scaled(contract("bmk,bkn->mn", batch1, batch2), alpha)
    return product + scaled(x, beta) if beta else product


@lowers("bilinear")
def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = contract("...oj,...j->...o", contract("...i,oij->...oj", input1, weight), input2)
    return out if bias is None else out + bias


@lowers("argmax")
def _argmax(x: Tensor, dim: int | None, result: TensorType) -> Tensor:
    found = argmax(x.reshape(-1), 0) if dim is None else argmax(x, dim)
    return found.reshape(result.shape)


lowers("argmin")(lambda x, dim, result: _argmax(-x, dim, result))


@lowers("max", masks="x")
def _max(
    x: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    return x.max() if dim is None else (x.max(_over(x, dim), keepdim), argmax(x, dim, keepdim))


@lowers("min")
def _min(
    x: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    return x.min() if dim is None else (x.min(_over(x, dim), keepdim), argmax(-x, dim, keepdim))


@lowers("sort")
def _sort(x: Tensor, dim: int, descending: bool, stable: bool = False) -> tuple[Tensor, Tensor]:
    order = argsort(x, dim, descending)
    return gather(x, dim, order), order if stable else tied(order, x, dim)


def _unsorted(sorted: bool) -> str | None:
    return None if sorted else "leaves the order of its results open. Pass sorted=True"


@lowers("topk", refuses=_unsorted)
def _topk(x: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    order = along(argsort(x, dim, descending=largest), dim, slice(k))
    return gather(x, dim, order), tied(order, x, dim)


@lowers("kthvalue")
def _kth_value(x: Tensor, k: int, dim: int, result: TensorType) -> tuple[Tensor, Tensor]:
    order = along(argsort(x, dim), dim, slice(k - 1, k))
    return gather(x, dim, order).reshape(result.shape), tied(order, x, dim).reshape(result.shape)


@lowers("median")
def _median(x: Tensor, result: TensorType, dim: int | None = None) -> Tensor | tuple[Tensor, ...]:
    """Of an even count, PyTorch takes the lower of the middle two."""
    if dim is None:
        return _kth_value(x.reshape(-1), (x.size + 1) // 2, 0, result)[0]
    return _kth_value(x, (x.shape[dim] + 1) // 2, dim, result)


def _scanned(x: Tensor, dim: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Each pass doubles the run that an element covers. A result has a loop's count of steps."""
    run = 1
    while x.ndim and run < x.shape[dim]:
        longer = combine(along(x, dim, slice(run, None)), along(x, dim, slice(-run)))
        x, run = concatenate([along(x, dim, slice(run)), longer], dim), 2 * run
    return x


lowers("cumprod")(lambda x, dim: _scanned(x, dim, operator.mul))
lowers("cummax")(lambda x, dim: (_scanned(x, dim, maximum), None))
lowers("cummin")(lambda x, dim: (_scanned(x, dim, minimum), None))


@lowers("logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    top = constant(x.max(dim, keepdim=True))
    return log(cumsum(exp(x - top), dim)) + top


@lowers("prod")
def _prod(x: Tensor, result: TensorType, dim: int | None = None) -> Tensor:
    x, dim = (x.reshape(-1), 0) if dim is None or not x.ndim else (x, dim)
    return along(_scanned(x, dim, operator.mul), dim, -1).reshape(result.shape)


@lowers("var")
def _var(
    x: Tensor, result: TensorType, dim: Dims = None, correction: float | None = None
) -> Tensor:
    count, over = _count(x, dim), _over(x, dim)
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = deviations(x, over if over is None or isinstance(over, int) else tuple(over))[1]
    corrected: Tensor = scaled(variance, count / freedom if freedom else math.inf)
    return corrected.reshape(result.shape)


@lowers("var_mean")
def _var_mean(
    x: Tensor, result: TensorType, dim: Dims = None, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    return _var(x, result, dim, correction), x.mean(_over(x, dim)).reshape(result.shape)


@lowers("linalg_vector_norm")
def _vector_norm(x: Tensor, ord: float, dim: Dims, keepdim: bool) -> Tensor:
    over = _over(x, dim)
    if math.isinf(ord):
        return abs(x).max(over, keepdim) if ord > 0 else abs(x).min(over, keepdim)
    if ord in (0, 1):
        return (abs(x) if ord else x != 0).sum(over, keepdim)
    if ord == 2:
        return sqrt((x * x).sum(over, keepdim))
    return (abs(x) ** ord).sum(over, keepdim) ** (1 / ord)


@lowers("_cdist_forward")
def _distances(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    return _vector_norm(x1[..., :, None, :] - x2[..., None, :, :], p, -1, False)


@lowers("_softmax", masks="x")
def softmax(x: Tensor, dim: int) -> Tensor:
    return library("softmax", x.reshape(x.shape or 1), axis=dim).reshape(x.shape)


@lowers("_log_softmax", masks="x")
def _log_softmax(x: Tensor, dim: int) -> Tensor:
    return library("log_softmax", x.reshape(x.shape or 1), axis=dim).reshape(x.shape)


@lowers("logsumexp", masks="x")
def _logsumexp(x: Tensor, dim: Sequence[int], result: TensorType) -> Tensor:
    if len(dim) != 1 or not x.ndim:
        over = sorted({at % x.ndim for at in dim if x.ndim} or range(x.ndim))
        x = x.transpose([*(at for at in range(x.ndim) if at not in over), *over])
        x, dim = x.reshape(result.size, -1), [1]
    return library("logsumexp", x, axis=dim[0], keepdim=False).reshape(result.shape)
