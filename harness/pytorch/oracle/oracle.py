"""The expected results of one call, and ever better estimates of a right kernel's error.

Most kernels are so close to the reference's own result that nothing more is needed. Each further
estimate costs more runs of the reference, and is made only if the one before it left doubt.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from random import Random

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..calls import Call, Program, Tensors, is_continuous, is_real
from ..memory import Copies, identical, is_out_of_memory
from ..running import run
from .decisions import Decisions, Ranking
from .noise import Noise, unit
from .noisy import Noisy
from .shadow import Shadow

# How many noisy runs each estimate has had in all, and how many that look for ties.
_STAGES = ((1, 0), (3, 0), (3, 6), (12, 6), (12, 24))
# A run that looks for ties has this many times the noise. Another run then makes its decisions with
# no noise at all, which shows how far those alone move each element.
TIE_GAIN = 6.0
# Atomic additions make two runs differ by a few roundings, and randomness by more than this.
_ROUNDINGS_APART = 8

# A result, or with True the gradient of an input.
Key = tuple[str, bool]


@dataclass(frozen=True)
class Estimate:
    """One result. `native` is the reference's own, and `value` the best that is known.

    `variance` is the mean squared error of `samples` noisy runs, and `reach` how far a decision
    near a tie can move each element. A result is `exact` if no step rounded it, and `summed` if
    some step of the reference added many terms.
    """

    native: Tensor
    value: Tensor
    variance: Tensor | None = None
    reach: Tensor | None = None
    samples: int = 0
    exact: bool = False
    summed: bool = False


@dataclass(frozen=True)
class _Run:
    values: dict[Key, Tensor]
    exact: frozenset[Key]
    sums: bool
    decisions: Decisions


@dataclass(eq=False)
class Oracle:
    """Making one runs the reference as it is, and raises what that raises.

    With `as_given`, every element counts. Otherwise the call is a generated one, and what the
    reference leaves open is not judged, such as a row whose keys are all masked.
    """

    program: Program
    call: Call
    as_given: bool
    forced: Mapping[int, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        call, copies = self.call, Copies(self.call.tensors)
        versions = _versions(copies.tensors)
        ran = run(self.program, call.with_tensors(copies.tensors))
        self.attached, self.absent = ran.attached, ran.absent
        stores = {each.untyped_storage() for each in copies.tensors.values()}
        self.views = {name for name, x in ran.results.items() if x.untyped_storage() in stores}
        results = {k: x.clone() if k in self.views else x for k, x in ran.results.items()}
        touched = {k for k, now in _versions(copies.tensors).items() if now != versions[k]}
        changed = {name: call.tensors[name].detach() for name in touched} | copies.damage()[0]
        # A module's running statistics are no results, but no run may leave its mark on them.
        self.written = tuple(name for name in call.tensors if name in changed)
        results |= {name: changed[name] for name in self.written if name not in call.paths}
        self.native = self._keyed(results, ran.gradients)
        self._estimates: dict[object, dict[Key, Estimate]] = {}
        self._ties: dict[frozenset[str], list[list[Ranking]]] = {}

    def _keyed(self, results: Tensors, gradients: Tensors) -> dict[Key, Tensor]:
        found = {(name, False): each for name, each in results.items()}
        for name in self.call.wrt if self.call.cotangents else ():
            own = gradients.get(name)
            found[name, True] = torch.zeros_like(self.call.tensors[name]) if own is None else own
        return found

    def _run(self, decisions: Decisions, noise: Noise | None = None, nudge: int = 0) -> _Run:
        call = self.call
        written = Copies({name: call.tensors[name] for name in self.written}).tensors
        call = call.with_tensors({name: each.detach() for name, each in call.tensors.items()})
        call = call.with_tensors(written)
        dtypes = frozenset(each.dtype for each in call.tensors.values())
        shadow = Shadow(dtypes, decisions, open_rows=not self.as_given)
        shadow = Noisy(dtypes, decisions, noise, unfused=not self.as_given) if noise else shadow
        for name in call.wrt if nudge else ():
            call = call.with_tensors({name: shadow.nudged(call.tensors[name], nudge)})
        # Fused attention would hide its steps from the noise.
        with sdpa_kernel(SDPBackend.MATH), shadow:
            ran = run(self.program, call, shadow.turn)
        own = {name: call.tensors[name] for name in written if name not in call.paths}
        real = self._keyed(ran.results | own, ran.gradients)
        exact = frozenset(
            key for key, x in real.items() if not shadow.is_rounded(x) and x.dtype != torch.float64
        )
        values = {key: shadow.wide(each) for key, each in real.items()}
        return _Run(values, exact, shadow.sums, decisions)

    @cached_property
    def _plain(self) -> _Run | None:
        """None if the float64 values lead the reference to results of other shapes."""
        plain = self._run(Decisions(self.forced))
        return plain if self._fits(plain) else None

    def _fits(self, other: _Run) -> bool:
        own = other.values
        return all(key in own and own[key].shape == x.shape for key, x in self.native.items())

    @property
    def decides(self) -> bool:
        """Whether a small change in some value can make a result jump."""
        return bool(self._plain and self._plain.decisions.count)

    @cached_property
    def is_differentiable(self) -> bool:
        """A row that the reference leaves open may spread NaN through a kernel's gradients."""
        values = self._plain.values if self._plain else self.native
        own = (
            x
            for key, x in (*values.items(), *self.native.items())
            if not key[1] and is_continuous(x)
        )
        return not any(each.isnan().any() for each in own)

    @property
    def shows_ranking(self) -> bool:
        """Whether a result may hold the indices of a sort or a top-k, in an order of its own."""
        has_integers = not all(map(is_real, self.native.values()))
        return bool(
            has_integers and self._plain and self._plain.decisions.rankings and not self.forced
        )

    def differs_from(self, again: "Oracle") -> bool:
        """Whether two runs differ by more than atomic additions or unwritten memory explain."""
        for key, other in again.native.items():
            own = self.native[key]
            if identical(own, other):
                continue
            if own.shape != other.shape or not is_continuous(own) or self._plain is None:
                return True
            is_written = ~self._plain.values[key].isnan()
            gap, size = (distance(own, x)[is_written] for x in (other, torch.zeros_like(own)))
            if gap.mean() > _ROUNDINGS_APART * unit(own.dtype) * size.nan_to_num(0, 0).mean():
                return True
        return False

    def forget(self) -> None:
        """Free the memory of the float64 values."""
        self._estimates.clear()
        vars(self).pop("_plain", None)

    def own_result(self) -> dict[Key, Estimate]:
        """The estimate that needs no float64: the reference's result, to within its rounding."""
        return {key: Estimate(x, x, summed=True) for key, x in self.native.items()}

    def estimates(self, precision: frozenset[str]) -> Iterator[dict[Key, Estimate]]:
        """Each allows what the one before it does, or is surer of what it does not."""
        if (plain := self._plain) is None:
            yield self.own_result()
            return
        found = {
            key: Estimate(
                plain.values[key] if self.forced else native,  # It made other choices.
                plain.values[key],
                exact=key in plain.exact,
                summed=plain.sums,
            )
            for key, native in self.native.items()
        }
        yield found
        for (runs, ties), (more_runs, more_ties) in pairwise([(0, 0), *_STAGES]):
            if more_runs == runs and not self.decides:
                continue
            if (stage := (precision, more_runs, more_ties)) not in self._estimates:
                found = self._sampled(found, precision, range(runs, more_runs))
                seeds = range(ties, more_ties * self.decides)
                self._estimates[stage] = self._near_ties(found, precision, seeds)
            yield (found := self._estimates[stage])

    def _noisy(self, precision: frozenset[str], seeds: range, gain: float) -> Iterator[_Run]:
        dtypes = [each.dtype for each in (*self.call.tensors.values(), *self.native.values())]
        halves = [dtype for dtype in (torch.bfloat16, torch.float16) if dtype in dtypes]
        is_narrow = any(is_real(x) and x.element_size() == 2 for x in self.native.values())
        for seed in seeds:
            noise = Noise(Random(seed), next(iter(halves), None), is_narrow, precision, gain)
            # Every other run for ties moves the inputs off any kink, to one side or the other.
            nudge = (1, -1, 0, 0)[seed % 4] * (gain > 1 and bool(self.call.cotangents))
            decisions = Decisions(self.forced, Random(seed) if gain > 1 else None)
            try:
                noisy = self._run(decisions, noise, nudge)
                if gain > 1:
                    self._ties.setdefault(precision, []).append(decisions.rankings)
                    noisy = self._run(Decisions(self.forced, follow=decisions.taken))
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                continue  # The noise led it astray, as by moving an index out of its range.
            if self._fits(noisy):
                kept = {key: x for key, x in noisy.values.items() if key[1] or not nudge}
                yield replace(noisy, values=kept)

    def _sampled(
        self, earlier: Mapping[Key, Estimate], precision: frozenset[str], seeds: range
    ) -> dict[Key, Estimate]:
        found = dict(earlier)
        for noisy in self._noisy(precision, seeds, 1.0):
            for key, each in found.items():
                variance = distance(noisy.values[key], each.value).square_()
                if each.variance is not None:
                    variance.add_(each.variance, alpha=each.samples).div_(each.samples + 1)
                found[key] = replace(each, variance=variance, samples=each.samples + 1)
        return found

    def _near_ties(
        self, earlier: Mapping[Key, Estimate], precision: frozenset[str], seeds: range
    ) -> dict[Key, Estimate]:
        found = dict(earlier)
        for noisy in self._noisy(precision, seeds, TIE_GAIN):
            for key, value in noisy.values.items():
                reach, known = distance(value, found[key].value), found[key].reach
                found[key] = replace(
                    found[key], reach=reach if known is None else reach.fmax(known)
                )
        return found

    def following(self, got: Mapping[Key, Tensor], precision: frozenset[str]) -> "Oracle | None":
        """The oracle that makes the kernel's choices, if results show them and they are as good.

        A kernel's indices are as good as the reference's if they are distinct, and their keys are
        the same to within the noise. Rows in which they are not keep the reference's.
        """
        if self._plain is None or not self.shows_ranking:
            return None
        *_, final = self.estimates(precision)
        forced = {}
        for key, estimate in final.items():
            if is_real(estimate.native) or key not in got:
                continue
            for place, ranking in enumerate(self._plain.decisions.rankings):
                shown = estimate.value.flatten().long()
                if ranking.keys.numel() and torch.equal(shown, ranking.indices.flatten()):
                    others = [r[place].keys for r in self._ties.get(precision, ()) if r[place:]]
                    theirs = got[key].long().reshape(ranking.indices.shape)
                    forced[place] = _as_good(ranking, theirs, others)
        return Oracle(self.program, self.call, self.as_given, forced) if forced else None


def _as_good(ranking: Ranking, theirs: Tensor, noisy_keys: list[Tensor]) -> Tensor:
    keys, ours, axis = ranking.keys, ranking.indices, ranking.axis
    doubt = distance(keys, keys)
    for each in (each for each in noisy_keys if each.shape == keys.shape):
        doubt = torch.maximum(doubt, distance(each, keys))
    inside = theirs.clamp(0, keys.shape[axis] - 1)
    a, b = inside, ours
    if not ranking.is_ordered:
        a, b = (x.gather(axis, keys.gather(axis, x).argsort(axis)) for x in (a, b))
    gap = distance(keys.gather(axis, a), keys.gather(axis, b))
    # An earlier tie may move one key far, and so change the places of all the others.
    is_tied = gap <= doubt.gather(axis, torch.cat([a, b], axis)).amax(axis, keepdim=True)
    is_distinct = (theirs.sort(axis).values.diff(dim=axis) != 0).all(axis, keepdim=True)
    is_good = (is_tied & (inside == theirs)).all(axis, keepdim=True) & is_distinct
    return torch.where(is_good, theirs, ours)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """In float64. It is 0 between equal infinities or two NaNs, and infinite from either."""
    if not is_real(a):  # Subtract first, since float64 does not hold every int64.
        return (a.long() - b.long()).double().abs_()
    wide = torch.complex128 if a.is_complex() else torch.float64
    gap = (a.to(wide) - b.to(wide)).abs()
    if not gap.sum().isfinite():
        a, b = a.to(wide), b.to(wide)
        gap.nan_to_num_(torch.inf, torch.inf).masked_fill_((a == b) | (a.isnan() & b.isnan()), 0.0)
    return gap


def _versions(tensors: Tensors) -> dict[str, int]:
    return {name: 0 if each.is_inference() else each._version for name, each in tensors.items()}
