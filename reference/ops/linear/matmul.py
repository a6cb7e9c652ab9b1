from ....spec.ops.linear.matmul import MATMUL
from ... import Tensor, contract, formula


@formula(MATMUL)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def _summed_over_batches(gradient: Tensor, operand: Tensor) -> Tensor:
    shape = (1,) * (gradient.ndim - operand.ndim) + operand.shape
    repeated = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
    return (gradient.sum(repeated) if repeated else gradient).reshape(operand.shape)


@matmul.gradient
def matmul_grad(a: Tensor, b: Tensor, out_grad: Tensor) -> tuple[Tensor, Tensor]:
    """Written out, since kernels round each batch's product before they sum over batches."""
    return (
        _summed_over_batches(contract("...mn,...kn->...mk", out_grad, b), a),
        _summed_over_batches(contract("...mk,...mn->...kn", a, out_grad), b),
    )
