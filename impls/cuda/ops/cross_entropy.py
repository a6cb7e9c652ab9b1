"""cross_entropy. One launch finds each row's loss, and another checks the targets and sums."""

from ....spec.ops import OPERATORS
from ..call import Array, Call
from ..launching import rows_of, run_frame
from ..plans import planned
from ..precision import wide
from ..skeletons import state_size
from ..tensor import FLOAT64, INT64, Tensor
from ..tiling import Frame
from .cross_entropy_kernels import GRADIENT, LOSS, GradArgs, LossArgs
from .cross_entropy_targets import TALLY, TallyArgs, Targets, targets_of


def _targets(call: Call) -> Targets:
    ignore_index = int(call.attributes["ignore_index"])
    return targets_of(call.tensor("target"), ignore_index, call.tensor("logits").shape[1])


def _smoothing(call: Call, targets: Targets) -> tuple[float, float]:
    """The probability that stays with the target, and what each class gets of the rest."""
    smoothing = float(call.attributes["label_smoothing"])
    return 1 - smoothing, smoothing / max(targets.classes, 1)


def _tally(call: Call, targets: Targets, out: Tensor | None, terms: Tensor | None) -> Tensor:
    """Sum any terms into `out`, and give the divisor. One word says if a target is invalid."""
    divisor, invalid = call.empty((1,), FLOAT64), call.empty((1,), INT64)
    mean = int(call.attributes["reduction"] == "mean")
    args = TallyArgs(out, terms, int(terms is not None), divisor, invalid, mean, *targets)
    run_frame(call.queue, TALLY, call.dtype, Frame(1, 1, targets.target.shape[0]), args)
    if call.queue.is_set(invalid):
        call.check_indices("target")
    return divisor


@planned
def cross_entropy(
    logits: Array,
    target: Array,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The loss of each row of logits, or their sum, or their mean over the rows not ignored."""
    call = Call(
        OPERATORS["cross_entropy"], {"logits": logits, "target": target},
        ignore_index=ignore_index, label_smoothing=label_smoothing, reduction=reduction,
    )  # fmt: skip
    targets, x, out = _targets(call), call.tensor("logits"), call.empty(call.outputs[0])
    summed, floats = reduction != "none", state_size(wide(call.dtype).zero)
    terms = call.empty((x.shape[0] * floats,), FLOAT64) if summed else None
    args = LossArgs(x, out, terms, int(summed), *targets, *_smoothing(call, targets))
    run_frame(call.queue, LOSS[bool(label_smoothing)], call.dtype, rows_of(x), args)
    _tally(call, targets, out, terms)
    return call.result(out)


@planned
def cross_entropy_grad(
    logits: Array,
    target: Array,
    out_grad: Array,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The gradient of cross_entropy with respect to the logits."""
    call = Call(
        OPERATORS["cross_entropy"], {"logits": logits, "target": target, "out_grad": out_grad},
        ignore_index=ignore_index, label_smoothing=label_smoothing, reduction=reduction,
    )  # fmt: skip
    targets = _targets(call)
    divisor = _tally(call, targets, None, None)
    g, x = call.out_grad(), call.tensor("logits")
    grad = call.empty_like("logits")
    if grad.size:
        kept, each = _smoothing(call, targets)
        args = GradArgs(grad, x, g, divisor, *targets, kept + each, each)
        run_frame(call.queue, GRADIENT, call.dtype, rows_of(x), args)
    return call.result(grad)
