"""rms_norm and layer_norm, over the last axis."""

from ....spec.ops import OPERATORS
from ..call import Array, Call, Wanted
from ..held.launching import share_count
from ..launching import as_single, matrix, rows_of, run_frame
from ..packing import held_variant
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
    _check_parameters(call)
    names, wanted, g = call.op.differentiable, call.wanted(wrt), call.out_grad()
    grads = {
        name: call.empty(call.tensor(name).shape, call.tensor(name).dtype)
        for name, want in zip(names, wanted, strict=True)
        if want
    }
    if grads and g.shape[-1]:
        parameters = {name: grad for name, grad in grads.items() if name != "x"}
        args = _along_rows(call, centred, matrix(call.queue, g), grads.get("x"), parameters)
        for dtype in dict.fromkeys(grad.dtype for grad in parameters.values()):
            alike = {name: grad for name, grad in parameters.items() if grad.dtype == dtype}
            _down_columns(call, args, alike.get("weight"), alike.get("bias"))
    return tuple(call.result(grads.get(name)) for name in names)


def _along_rows(
    call: Call, centred: bool, g: Tensor, x_grad: Tensor | None, parameters: dict[str, Tensor]
) -> kernels.GradArgs:
    """Write the gradient of x. The arguments then hold what the parameters' gradients need."""
    x, kernel = matrix(call.queue, call.tensor("x")), kernels.INPUT_GRADIENT[centred]
    frame, (rows, width) = rows_of(x), x.shape
    pitch = kernels.statistics_pitch(wide(call.dtype)) if parameters else 0
    wide_table, single_table = (
        call.empty((rows * pitch,), dtype) if pitch else None for dtype in (FLOAT64, FLOAT32)
    )
    args = kernels.GradArgs(
        x_grad.view(x.shape) if x_grad else None, x, g, call.tensor("weight"), wide_table,
        single_table, None, None, pitch, width, float(call.attributes["eps"]),
    )  # fmt: skip
    if rows and (variant := held_variant(call.queue, kernel, call.dtype, frame, args)):
        shape = share_count(call.queue, kernel, variant, frame), width
        shares = {name: call.empty(shape, FLOAT32) for name in parameters}
        args = args._replace(weight_shares=shares.get("weight"), bias_shares=shares.get("bias"))
    run_frame(call.queue, kernel, call.dtype, frame, args)
    return args


def _down_columns(
    call: Call, given: kernels.GradArgs, weight: Tensor | None, bias: Tensor | None
) -> None:
    """The gradients of parameters of one dtype, from their shares or else in a second pass."""
    x, g, *shares = (
        None if tensor is None else tensor.permute((1, 0))
        for tensor in (given.x, given.out_grad, given.weight_shares, given.bias_shares)
    )
    common = x, g, weight, bias, given.statistics, int(weight is not None), int(bias is not None)
    rows, queue = given.x.shape[0], call.queue
    if share := shares[0] or shares[1]:
        args = kernels.SharesArgs(*common, shares[0], shares[1], share.shape[1], rows)
        run_frame(queue, kernels.SUM_OF_SHARES, call.dtype, rows_of(share), args)
    else:
        columns = kernels.WeightGradArgs(*common, given.single_statistics)
        run_frame(queue, kernels.WEIGHT_GRADIENT, call.dtype, rows_of(columns.x), columns)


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
