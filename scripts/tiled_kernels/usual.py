"""Three usual ways to test a kernel against its PyTorch reference, on the references' examples."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from opconform.harness.model.case import cast
from opconform.impls.selftest import build

from . import references

Tensor = Any
Arguments = Mapping[str, Any]

# As in KernelBench's src/kernelbench/eval.py, where each is both atol and rtol.
_KERNELBENCH_TOLERANCE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
_KERNELBENCH_TRIALS = 5


class Trial(NamedTuple):
    """A call, with the reference's output and gradients in the call's dtype and in float64."""

    arguments: Arguments
    out_grad: Tensor
    own: Sequence[Tensor]
    exact: Sequence[Tensor]


def _is_real(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def _each_real(arguments: Arguments, change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
    return {name: change(each) if _is_real(each) else each for name, each in arguments.items()}


def _by_autograd(function: Any, arguments: Arguments, out_grad: Tensor) -> list[Tensor]:
    leaves = _each_real(arguments, lambda each: each.detach().requires_grad_())
    out = function(**leaves)
    if out_grad is None:
        return [out.detach()]
    wrt = [*filter(_is_real, leaves.values())]
    return [out.detach(), *torch.autograd.grad(out, wrt, out_grad.to(out.dtype))]


def _calls(op: str, dtype: str, ragged: bool) -> Iterator[Arguments]:
    """With `ragged`, each example comes again with its long axes cut short of whole tiles."""
    torch.manual_seed(0)
    for example in getattr(references, f"{op}_inputs")():
        call = inspect.signature(getattr(references, op)).bind(*example)
        call.apply_defaults()
        arguments = _each_real(call.arguments, lambda each: each.to(getattr(torch, dtype)))
        yield arguments
        if ragged:
            yield {name: _cut(each) for name, each in arguments.items()}


def _cut(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value

    def shorter(size: int) -> int:
        return size - size // 8 - 1 if size >= 32 else size

    value = value[tuple(slice(shorter(size)) for size in value.shape)].contiguous()
    return value.clamp(max=shorter(1024) - 1) if value.dtype == torch.int64 else value


@cache
def _trials(op: str, dtype: str, ragged: bool, uniform: bool = False) -> list[Trial]:
    """Standard-normal inputs with gradients, or else inputs in [0, 1) and only the forward pass."""
    function, trials = getattr(references, op), []
    for arguments in list(_calls(op, dtype, ragged)) * (_KERNELBENCH_TRIALS if uniform else 1):
        arguments = _each_real(arguments, torch.rand_like) if uniform else arguments
        out_grad = None if uniform else torch.randn_like(function(**arguments))
        wide = _each_real(arguments, torch.Tensor.double)
        exact = [] if uniform else _by_autograd(function, wide, out_grad)
        trials.append(
            Trial(arguments, out_grad, _by_autograd(function, arguments, out_grad), exact)
        )
    return trials


def _results(name: str, op: str, trial: Trial) -> list[Tensor]:
    """The kernel's output, and its gradients if it has them and the trial asks."""
    plugin, arguments = build(name), trial.arguments
    if getattr(plugin, "ARRAYS", "numpy") == "torch":
        return _by_autograd(getattr(plugin, op), arguments, trial.out_grad)

    def array(value: Any) -> Any:
        if _is_real(value):
            return cast(value.double().numpy(), str(value.dtype).removeprefix("torch."))
        return value.numpy() if torch.is_tensor(value) else value

    arrays = {name: array(each) for name, each in arguments.items()}
    found = [getattr(plugin, op)(**arrays)]
    if trial.out_grad is not None and hasattr(plugin, f"{op}_grad"):
        gradients = getattr(plugin, f"{op}_grad")(**arrays, out_grad=array(trial.out_grad))
        found += gradients if isinstance(gradients, tuple) else [gradients]
    dtype = trial.own[0].dtype
    return [torch.tensor(each.astype(float)).to(dtype) for each in found if each is not None]


def _is_close(got: Tensor, own: Tensor) -> bool:
    try:
        torch.testing.assert_close(got, own)
    except AssertionError:
        return False
    return True


def _within_twice(got: Tensor, own: Tensor, exact: Tensor) -> bool:
    return bool((got - exact).abs().max() <= 2 * (own - exact).abs().max())


def verdicts(name: str, op: str, dtype: str, ragged: bool) -> dict[str, bool]:
    """Whether each check fails the kernel. A call that it declares unsupported is left out."""

    def compared(trials: Sequence[Trial]) -> Iterator[tuple[Tensor, ...]]:
        for trial in trials:
            try:
                found = _results(name, op, trial)
            except NotImplementedError:
                continue
            yield from zip(found, trial.own, trial.exact or trial.own, strict=False)

    normal, limit = list(compared(_trials(op, dtype, ragged))), _KERNELBENCH_TOLERANCE[dtype]
    uniform = compared(_trials(op, dtype, ragged, uniform=True))
    return {
        "default assert_close": not all(_is_close(got, own) for got, own, _ in normal),
        "KernelBench's check": not all(own.allclose(got, limit, limit) for got, own, _ in uniform),
        "twice PyTorch's error": not all(_within_twice(*each) for each in normal),
    }
