"""Running the reference itself, in float64, on random values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_leaves

from .integers import span_in
from .modes import OnCpu, Widening
from .outline import Span
from .program import Call, InvalidSizesError, Program
from .reference import Reference, described

Arrays = Mapping[str, NDArray[Any]]

# The domains that a real argument may be narrowed to, from the widest to the narrowest.
DOMAINS = (Span(), Span(0.0), Span(-1.0, 1.0), Span(1.0), Span(0.0, 1.0))
_DRAWS = 4
# Draws are this wide, so that they cross the ends of every domain above.
_SPREAD = 2.0


def drawn(call: Call, program: Program, spans: Mapping[str, Span], seed: int = 0) -> Arrays:
    rng = np.random.default_rng(seed)
    arrays: dict[str, NDArray[Any]] = {}
    for name, type in call.tensors:
        span, normal = spans[name], _SPREAD * rng.standard_normal(type.shape)
        if not type.floating:
            span = span_in(program, name, span)
            values = rng.integers(int(span.low), int(span.high) + 1, type.shape)
            if span.markers:
                values = np.where(normal > _SPREAD, rng.choice(span.markers, type.shape), values)
            arrays[name] = np.asarray(values, type.dtype)
        elif math.isfinite(span.high):
            arrays[name] = np.asarray(rng.uniform(span.low, span.high, type.shape))
        else:
            arrays[name] = np.asarray(span.low + abs(normal) if span.low > -math.inf else normal)
    return arrays


def results(
    reference: Reference, numbers: tuple[int, ...], call: Call, arrays: Arrays
) -> list[NDArray[Any]]:
    with _refusing(), torch.no_grad():
        tensors = {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}
        return [each.double().numpy() for each in _outputs(reference, numbers, call, tensors)]


def gradients(
    reference: Reference,
    numbers: tuple[int, ...],
    call: Call,
    arrays: Arrays,
    out_grads: Sequence[NDArray[Any]],
    wrt: Sequence[str],
) -> Arrays:
    """Autograd's gradients, for those of `wrt` that the outputs depend on."""
    with _refusing():
        tensors = {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}
        leaves = [tensors[name].requires_grad_() for name in wrt]
        outputs = _outputs(reference, numbers, call, tensors)
        pairs = zip(outputs, out_grads, strict=True)
        total = sum((out * torch.from_numpy(g)).sum() for out, g in pairs if out.requires_grad)
        if not torch.is_tensor(total):
            return {}
        found = torch.autograd.grad(total, leaves, allow_unused=True)
        return {
            name: g.to_dense().numpy() for name, g in zip(wrt, found, strict=True) if g is not None
        }


def finite_domains(
    reference: Reference,
    numbers: tuple[int, ...],
    call: Call,
    program: Program,
    narrowest: Mapping[str, Span],
) -> dict[str, Span]:
    """Widen each real argument's domain as far as the reference stays as finite as it was."""

    def faults(spans: Mapping[str, Span]) -> float:
        draws = (drawn(call, program, spans, seed) for seed in range(_DRAWS))
        try:
            outputs = [out for each in draws for out in results(reference, numbers, call, each)]
        except InvalidSizesError:
            return math.inf
        return sum(int(np.count_nonzero(~np.isfinite(out))) for out in outputs)

    spans, usual = dict(narrowest), faults(narrowest)
    real = [name for name, type in call.tensors if type.floating]
    if faults(unlimited := spans | dict.fromkeys(real, Span())) <= usual:
        return unlimited
    for name in real:
        wider = DOMAINS[: DOMAINS.index(spans[name])]
        around = (d for d in wider if d.low <= spans[name].low and spans[name].high <= d.high)
        spans[name] = next((d for d in around if faults(spans | {name: d}) <= usual), spans[name])
    return spans


def ignores_masked(
    reference: Reference,
    numbers: tuple[int, ...],
    call: Call,
    program: Program,
    spans: Mapping[str, Span],
    name: str,
) -> bool:
    """Whether -inf in an argument's last element makes no result NaN."""
    arrays = drawn(call, program, spans)
    arrays[name].flat[-1] = -math.inf
    return not any(np.isnan(out).any() for out in results(reference, numbers, call, arrays))


def span_of(tensors: Sequence[Any]) -> Span:
    """The narrowest domain that holds some examples. Those without values get a safe one."""
    known = [each.detach().double().flatten() for each in tensors if not each.is_meta]
    if tensors[0].dtype == torch.bool or not known:
        return Span(0, 1)
    values = torch.cat(known)
    if tensors[0].is_floating_point():
        low, high = values.min().item(), values.max().item()
        return next((d for d in reversed(DOMAINS) if d.low <= low and high <= d.high), Span())
    negative = values[values < 0].unique()
    if len(negative) == 1 and len(negative) < len(values.unique()):
        return Span(0, int(values.max()), (int(negative[0]),))
    return Span(int(values.min()), int(values.max()))


def _outputs(
    reference: Reference, numbers: tuple[int, ...], call: Call, tensors: Mapping[str, Any]
) -> list[Any]:
    reference.weights(numbers)  # The module is built in its own dtypes.
    torch.set_default_dtype(torch.float64)
    with OnCpu(), Widening():
        returned = reference(numbers, {**dict(call.scalars), **tensors})
    return [leaf for leaf in tree_leaves(returned) if leaf is not None]


@contextmanager
def _refusing() -> Iterator[None]:
    """Takes whatever the reference raises as its refusal, and restores the default dtype."""
    before = torch.get_default_dtype()
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InvalidSizesError(described(error)) from error
    finally:
        torch.set_default_dtype(before)
