"""rms_norm and layer_norm, over the last axis."""

from ....spec.ops import OPERATORS
from ..call import Array, Call, Wanted
from ..launching import as_single, matrix, rows_of, run_frame
from ..plans import planned
from ..precision import wide
from ..tensor import FLOAT32, FLOAT64, Tensor
from . import normalisation_kernels as kernels


def _check_parameters(call: Call) -> None:
    for name in filter(call.has, ("weight", "bias")):
        if call.dtype == FLOAT64 and call.tensor(name).dtype != FLOAT64:
            raise NotImplementedError(
                f"{name} is float32 beside float64 x, which no kernel takes. Convert it to float64."
            )


def _normalise(call: Call, centred: bool) -> Array:
    _check_parameters(call)
    out = call.empty(call.outputs[0])
    if out.size:
        x, weight = matrix(call.queue, call.tensor("x")), call.tensor("weight")
        bias = call.tensor("bias") if call.has("bias") else None
        if bias is not None and bias.dtype != weight.dtype:
            weight, bias = (as_single(call.queue, tensor) for tensor in (weight, bias))
        eps = float(call.attributes["eps"])
        args = kernels.NormArgs(out.view(x.shape), x, weight, bias, x.shape[1], eps)
        run_frame(call.queue, kernels.FORWARD[centred], call.dtype, rows_of(x), args)
    return call.result(out)


def _gradients(call: Call, centred: bool, wrt: Wanted) -> tuple[Array, ...]:
    """One kernel goes along the rows for x, and another down the columns for the parameters."""
    _check_parameters(call)
    names, wanted, g = call.op.differentiable, call.wanted(wrt), call.out_grad()
    grads = {
        name: call.empty(call.tensor(name).shape, call.tensor(name).dtype)
        for name, want in zip(names, wanted, strict=True)
        if want
    }
    if grads and g.shape[-1]:
        x, g = matrix(call.queue, call.tensor("x")), matrix(call.queue, g)
        pitch = kernels.statistics_pitch(wide(call.dtype)) if any(wanted[1:]) else 0
        tables = [
            call.empty((x.shape[0] * pitch,), d) if pitch else None for d in (FLOAT64, FLOAT32)
        ]
        x_grad = grads["x"].view(x.shape) if "x" in grads else None
        eps = float(call.attributes["eps"])
        args = kernels.GradArgs(
            x_grad, x, g, call.tensor("weight"), tables[0], tables[1], pitch, x.shape[1], eps
        )
        run_frame(call.queue, kernels.INPUT_GRADIENT[centred], call.dtype, rows_of(x), args)
        parameters = {name: grad for name, grad in grads.items() if name != "x"}
        for dtype in dict.fromkeys(grad.dtype for grad in parameters.values()):
            alike = {name: grad for name, grad in parameters.items() if grad.dtype == dtype}
            _sum_columns(call, x.permute((1, 0)), g.permute((1, 0)), alike, tables)
    return tuple(call.result(grads.get(name)) for name in names)


def _sum_columns(
    call: Call, x: Tensor, g: Tensor, grads: dict[str, Tensor], tables: list[Tensor | None]
) -> None:
    weight, bias = grads.get("weight"), grads.get("bias")
    flags = int(weight is not None), int(bias is not None)
    args = kernels.WeightGradArgs(x, g, weight, bias, tables[0], tables[1], *flags)
    run_frame(call.queue, kernels.WEIGHT_GRADIENT, call.dtype, rows_of(x), args)


@planned
def rms_norm(x: Array, weight: Array, eps: float = 1e-6) -> Array:
    """x / sqrt(mean(x²) + eps) · weight."""
    return _normalise(Call(OPERATORS["rms_norm"], {"x": x, "weight": weight}, eps=eps), False)


@planned
def rms_norm_grad(
    x: Array, weight: Array, out_grad: Array, eps: float = 1e-6, *, wrt: Wanted = None
) -> tuple[Array, ...]:
    """The gradients of x and weight, with None for one that `wrt` leaves out."""
    arrays = {"x": x, "weight": weight, "out_grad": out_grad}
    return _gradients(Call(OPERATORS["rms_norm"], arrays, eps=eps), False, wrt)


@planned
def layer_norm(x: Array, weight: Array, bias: Array = None, eps: float = 1e-5) -> Array:
    """(x - mean(x)) / sqrt(var(x) + eps) · weight + bias."""
    arrays = {"x": x, "weight": weight, "bias": bias}
    return _normalise(Call(OPERATORS["layer_norm"], arrays, eps=eps), True)


@planned
def layer_norm_grad(
    x: Array,
    weight: Array,
    out_grad: Array,
    bias: Array = None,
    eps: float = 1e-5,
    *,
    wrt: Wanted = None,
) -> tuple[Array, ...]:
    """The gradients of x, weight and bias, with None for one that is absent or not in `wrt`."""
    arrays = {"x": x, "weight": weight, "bias": bias, "out_grad": out_grad}
    return _gradients(Call(OPERATORS["layer_norm"], arrays, eps=eps), True, wrt)
