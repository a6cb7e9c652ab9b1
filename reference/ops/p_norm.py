import math

from ...spec.ops.p_norm import P_NORM
from .. import Tensor, cite, formula, pull_back, sign, where


def vector_norm(x: Tensor, p: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    if p == 0 or x.size == 0:
        return (x != 0).sum(axis, keepdim)
    if abs(p) == math.inf:
        return abs(x).max(axis, keepdim) if p > 0 else abs(x).min(axis, keepdim)
    # A running hypot, or a running scale, rounds the root at each term: p roundings of the sum.
    return (abs(x) ** p).sum(axis, keepdim, roundings=max(2, abs(float(p)))) ** (1 / p)


def vector_norm_grad(
    x: Tensor, p: Tensor, axis: int | None, out: Tensor, out_grad: Tensor
) -> Tensor:
    """Written out, since kernels start from the rounded `out` and p - 1 amplifies its error."""
    kept = [1 if axis is None or at == axis % x.ndim else n for at, n in enumerate(x.shape)]
    norm, flow = out.reshape(kept), out_grad.reshape(kept)
    if p == 0:
        return 0 * sign(x)
    if abs(p) == math.inf:
        (gradient,) = pull_back(out, out_grad, x)
    else:
        gradient = flow * sign(x) * (abs(x) / norm) ** (p - 1)
    flat = (x == 0) | (norm == 0)
    return cite("grad_at_zero", where(flat, 0, gradient), where=flat)


@formula(P_NORM)
def p_norm(x: Tensor, porder: Tensor, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    return vector_norm(x, porder, None if asvector else axis, keepdim)


@p_norm.gradient
def p_norm_grad(
    x: Tensor, porder: Tensor, axis: int, asvector: bool, out: Tensor, out_grad: Tensor
) -> Tensor:
    return vector_norm_grad(x, porder, None if asvector else axis, out, out_grad)
