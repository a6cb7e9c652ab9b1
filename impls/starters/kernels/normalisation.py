"""Operators that scale a row, a group or a channel by its own statistics."""

import math

import numpy as np

from .common import Array, summed_to

Axes = int | tuple[int, ...]


def _inverse_rms(x: Array, axes: Axes, eps: float) -> Array:
    return 1 / np.sqrt((x * x).mean(axes, keepdims=True) + eps)


def _standardised(x: Array, axes: Axes, eps: float) -> tuple[Array, Array]:
    """x at mean 0 and variance 1, and the factor that brought it there."""
    centred = x - x.mean(axes, keepdims=True)
    factor = _inverse_rms(centred, axes, eps)
    return centred * factor, factor


def _standardised_grad(unit: Array, factor: Array, unit_grad: Array, axes: Axes) -> Array:
    along = unit * (unit * unit_grad).mean(axes, keepdims=True)
    return (unit_grad - unit_grad.mean(axes, keepdims=True) - along) * factor


def _parameter_grad(parameter: Array, terms: Array) -> Array:
    """The gradient of a weight or a bias that lies along the last axis, if there is one."""
    return None if parameter is None else summed_to(parameter.shape, terms).astype(parameter.dtype)


def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    return x * _inverse_rms(x, -1, eps) * weight


def rms_norm_grad(x: Array, weight: Array, out_grad: Array, eps: float) -> tuple[Array, Array]:
    factor = _inverse_rms(x, -1, eps)
    unit, unit_grad = x * factor, out_grad * weight
    x_grad = (unit_grad - unit * (unit * unit_grad).mean(-1, keepdims=True)) * factor
    return x_grad, _parameter_grad(weight, out_grad * unit)


def add_rms_norm(x: Array, residual: Array, weight: Array, eps: float) -> tuple[Array, Array]:
    summed = x + residual
    return rms_norm(summed, weight, eps), summed


def add_rms_norm_grad(
    summed: Array, weight: Array, out_grad: Array, summed_grad: Array, eps: float
) -> tuple[Array, Array, Array]:
    through_norm, weight_grad = rms_norm_grad(summed, weight, out_grad, eps)
    x_grad = through_norm + summed_grad
    return x_grad, x_grad.copy(), weight_grad


def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    out = _standardised(x, -1, eps)[0] * weight
    return out if bias is None else out + bias


def layer_norm_grad(
    x: Array, weight: Array, bias: Array, out_grad: Array, eps: float
) -> tuple[Array, Array, Array]:
    unit, factor = _standardised(x, -1, eps)
    x_grad = _standardised_grad(unit, factor, out_grad * weight, -1)
    return x_grad, _parameter_grad(weight, out_grad * unit), _parameter_grad(bias, out_grad)


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    """x times a weight and plus a bias for each channel, which is axis 1."""
    channels = (x.shape[1], *[1] * (x.ndim - 2))
    scaled = x if weight is None else x * weight.reshape(channels)
    return scaled if bias is None else scaled + bias.reshape(channels)


def _affine_grad(unit: Array, weight: Array, bias: Array, out_grad: Array) -> tuple[Array, Array]:
    unit, out_grad = unit.swapaxes(1, -1), out_grad.swapaxes(1, -1)
    return _parameter_grad(weight, out_grad * unit), _parameter_grad(bias, out_grad)


def _groups(x: Array, num_groups: int) -> Array:
    return x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)


def group_norm(x: Array, weight: Array, bias: Array, num_groups: int, eps: float) -> Array:
    unit = _standardised(_groups(x, num_groups), 2, eps)[0]
    return _affine(unit.reshape(x.shape), weight, bias)


def group_norm_grad(
    x: Array, weight: Array, bias: Array, out_grad: Array, num_groups: int, eps: float
) -> tuple[Array, Array, Array]:
    unit, factor = _standardised(_groups(x, num_groups), 2, eps)
    unit_grad = _groups(_affine(out_grad, weight, None), num_groups)
    x_grad = _standardised_grad(unit, factor, unit_grad, 2).reshape(x.shape)
    return x_grad, *_affine_grad(unit.reshape(x.shape), weight, bias, out_grad)


def _by_running_statistics(x: Array, mean: Array, var: Array, eps: float) -> tuple[Array, Array]:
    channels = (x.shape[1], *[1] * (x.ndim - 2))
    factor = 1 / np.sqrt(var.astype(x.dtype).reshape(channels) + eps)
    return (x - mean.reshape(channels)) * factor, factor


def batch_norm(
    x: Array,
    running_mean: Array,
    running_var: Array,
    weight: Array,
    bias: Array,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Array, Array, Array]:
    axes = (0, *range(2, x.ndim))
    if training:
        unit = _standardised(x, axes, eps)[0]
        running_mean[...] = (1 - momentum) * running_mean.astype(x.dtype) + momentum * x.mean(axes)
        unbiased = x.var(axes, ddof=1)
        running_var[...] = (1 - momentum) * running_var.astype(x.dtype) + momentum * unbiased
    else:
        unit = _by_running_statistics(x, running_mean, running_var, eps)[0]
    return _affine(unit, weight, bias), running_mean, running_var


def batch_norm_grad(
    x: Array,
    running_mean: Array,
    running_var: Array,
    weight: Array,
    bias: Array,
    out_grad: Array,
    training: bool,
    eps: float,
) -> tuple[Array, Array, Array]:
    axes, unit_grad = (0, *range(2, x.ndim)), _affine(out_grad, weight, None)
    if training:
        unit, factor = _standardised(x, axes, eps)
        x_grad = _standardised_grad(unit, factor, unit_grad, axes)
    else:
        unit, factor = _by_running_statistics(x, running_mean, running_var, eps)
        x_grad = unit_grad * factor
    return x_grad, *_affine_grad(unit, weight, bias, out_grad)
