"""Putting one case to the kernel, and telling wrong from less precise from limited."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from ....reports.reasons import Gap, Reason, SizeRule
from ...triage.limits import find_limit
from .. import threads
from ..calls import Call, Sizes, is_continuous
from ..cases.building import AS_GIVEN, Builder
from ..cases.draft import Draft
from ..cases.fitting import Fitter
from ..cases.repetition import Independence, independence
from ..choices import Choices
from ..kernels.candidate import Candidate, Order, Outcome, Repetition
from ..learning.signature import Signature
from ..memory import MAY_EXHAUST_MEMORY, POISON, is_out_of_memory, within_free_memory
from ..oracle.comparison import is_close
from ..oracle.oracle import Key, Oracle
from . import flaws
from .flaws import Flaw, Standard
from .study import Study

# The classes of PRECISION, from the least loss to the most.
_LOSSES = ("fast-math", "tf32", "fp8-sums", "float16", "bfloat16")
# A size at which a library takes its path for matrix units.
_ALIGNED = 128
# A case whose float64 values do not fit in memory is compared in so many blocks.
_BLOCKS = (8, 64)
# A new shape that takes this many seconds, and this many times a known one, was compiled for.
_COMPILING_SECONDS, _COMPILING_RATIO = 0.5, 10


@dataclass(frozen=True)
class Judged:
    """One case: the kernel's `outcome` and its `flaws`. A `repetition` made it larger."""

    draft: Draft
    call: Call
    outcome: Outcome
    flaws: Sequence[Flaw] = ()
    repetition: Repetition | None = None


@dataclass
class Knowledge:
    """What the cases so far have shown of a kernel, whichever example they came from.

    `precision` is what it is judged at, and `imprecise` the case that first called for it.
    It runs with the caller's number of `threads`.
    `compilations` counts the shapes whose first call took far longer than a later one.
    """

    precision: frozenset[str]
    threads: int
    imprecise: Judged | None = None
    limits: list[SizeRule] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    compilations: int = 0


@dataclass
class Examiner:
    """For the cases that come from one example. `watching` wraps each call of the kernel.

    The example shows the rest: the tensors that the reference has `written`, some only as
    `scratch`; those in `wrt`, which are owed a gradient through the `differentiable` results; and
    those that must be `kept` as they are or stay `zeroed`. `timings` has the kernel's least seconds
    by sizes, and `returned` the sizes at which it did.
    """

    study: Study
    at: int
    dtype: torch.dtype
    candidate: Candidate
    choices: Choices
    knowledge: Knowledge
    watching: Callable[[Draft, Order], Outcome]
    written: tuple[str, ...] = ()
    scratch: tuple[str, ...] = ()
    wrt: tuple[str, ...] = ()
    differentiable: tuple[str, ...] = ()
    kept: frozenset[str] = frozenset()
    zeroed: frozenset[str] = frozenset()
    infinities_meant: bool = False
    timings: dict[tuple[int, ...], float] = field(default_factory=dict)
    returned: list[Sizes] = field(default_factory=list)

    @property
    def example(self) -> Call:
        return self.study.example(self.at, self.dtype)

    @cached_property
    def signature(self) -> Signature:
        return self.study.signature(self.at, self.dtype, self.written)

    @cached_property
    def fitter(self) -> Fitter:
        claims = self.candidate.claims
        return Fitter(self.signature, claims.domain, claims.max_elements, self.knowledge.limits)

    def oracle(self, draft: Draft) -> Oracle | None:
        """None if the draft gives no valid call."""
        claims = self.candidate.claims
        builder = Builder(
            self.signature,
            claims.domain,
            self.candidate.conformed,
            self.kept,
            self.zeroed,
            self.differentiable,
        )

        def make() -> Oracle | None:
            call = builder.built(draft)
            return self.oracle_for(call, AS_GIVEN in draft.values.values()) if call else None

        choices = (repr(draft), self.kept, self.differentiable, claims.domain.alignment)
        return (
            make() if claims.conformed else self.study.oracle((self.at, self.dtype, choices), make)
        )

    def oracle_for(self, call: Call, as_given: bool) -> Oracle | None:
        try:
            return Oracle(self.study.reference.eager, call, as_given)
        except Exception:  # The reference refuses it, as `view` does some layouts.
            return None

    def called(self, draft: Draft, oracle: Oracle, **how: object) -> Outcome:
        call, blanks = oracle.call, {}
        for name in self.candidate.claims.buffers:
            like = oracle.native[name, False]
            raw = like.new_full((like.nbytes,), POISON, dtype=torch.uint8)
            blanks[name] = raw.view(like.dtype).view(like.shape)
        overwrites = {*self.candidate.claims.domain.overwrites, *oracle.written}
        call = replace(call, interior=call.interior | overwrites)
        order = Order(call, blanks, draft.configuration, draft.repeated, **how)  # type: ignore[arg-type]
        with threads.using(self.knowledge.threads):
            outcome = self.watching(draft, order)
        if outcome.ran and not order.repetition:
            self._time(tuple(call.sizes.values()), outcome.seconds)
        return outcome

    def _time(self, sizes: tuple[int, ...], seconds: float) -> None:
        if self.timings.get(sizes, 0.0) > max(_COMPILING_SECONDS, _COMPILING_RATIO * seconds):
            self.knowledge.compilations += 1
        self.timings[sizes] = min(seconds, self.timings.get(sizes, seconds))

    def foreseen_seconds(self, sizes: Sizes) -> float:
        """At most about this, if the kernel's time grows no faster than each of its sizes."""
        now = self.signature.space.named({**self.example.sizes, **sizes})
        guesses = []
        for earlier, seconds in self.timings.items():
            then = dict(zip(self.example.sizes, earlier, strict=False))
            guesses.append(seconds * math.prod(max(n / max(then[k], 1), 1) for k, n in now.items()))
        return min(guesses, default=0.0)

    def judged(
        self, draft: Draft, oracle: Oracle | None = None, insists: bool = False, **how: object
    ) -> Judged | None:
        """None if there is no such valid call. An exception is a flaw here, limit or not.

        So is NotImplementedError, if the case was asked for or the caller `insists`.
        """
        if (oracle := oracle or self.oracle(draft)) is None:
            return None
        return self.assessed(draft, oracle, self.called(draft, oracle, **how), insists)

    def assessed(
        self, draft: Draft, oracle: Oracle, outcome: Outcome, insists: bool = False
    ) -> Judged:
        if outcome.trouble:
            is_excused = outcome.trouble in (
                "unusable",
                "no_derivative",
                "refused",
                "out_of_memory",
            )
            is_owed = (draft.asked and outcome.trouble != "no_derivative") or (
                insists and outcome.trouble == "refused"
            )
            found = [flaws.troubled(outcome)] if is_owed or not is_excused else []
            return Judged(draft, oracle.call, outcome, found)
        judged = Judged(draft, oracle.call, outcome)
        found = [each for each in self._flaws(judged, oracle) if each.check in self.choices.checks]
        return replace(judged, flaws=found)

    def _standard(self, draft: Draft, oracle: Oracle) -> Standard:
        overwrites = (*self.candidate.claims.domain.overwrites, *self.written)
        non_finite = oracle.as_given or draft.scenario in ("nan", "infinity")
        return Standard(self.knowledge.precision, overwrites, non_finite, self.infinities_meant)

    def _flaws(self, judged: Judged, oracle: Oracle) -> Iterator[Flaw]:
        standard = self._standard(judged.draft, oracle)
        got = flaws.results_of(oracle, judged.outcome)
        if flaw := flaws.malformed(oracle, judged.outcome, got):
            yield flaw
        else:
            checks = self.choices.checks
            got = {k: x for k, x in got.items() if ("gradients" if k[1] else "values") in checks}
            got = self._without_scratch(got)

            def wrong(precision: frozenset[str]) -> Flaw | None:
                return self._wrong(oracle, got, replace(standard, precision=precision))

            flaw = wrong(standard.precision)
            if flaw and not (self._is_own(oracle, got) or self._is_imprecise(judged, flaw, wrong)):
                yield flaw
        yield from flaws.side_effects(oracle, judged.outcome, standard)

    def _without_scratch(self, got: dict[Key, torch.Tensor]) -> dict[Key, torch.Tensor]:
        return {key: each for key, each in got.items() if key[1] or key[0] not in self.scratch}

    def _is_own(self, oracle: Oracle, got: dict[Key, torch.Tensor]) -> bool:
        """Whether the reference gives just this when it has as many threads as the kernel had."""
        if self.knowledge.threads == 1 or oracle.call.elements > MAY_EXHAUST_MEMORY:
            return False
        with threads.using(self.knowledge.threads):
            again = self.oracle_for(oracle.call, oracle.as_given)
        return bool(again and all(is_close(x, again.native[key]) for key, x in got.items()))

    def _wrong(
        self, oracle: Oracle, got: dict[Key, torch.Tensor], standard: Standard
    ) -> Flaw | None:
        """With float64 for the whole case, or else for a block at a time, or else with none."""
        is_large = (
            max(oracle.call.elements, *map(torch.numel, got.values()), 0) > MAY_EXHAUST_MEMORY
        )
        count = self.knowledge.threads if is_large else 1
        with within_free_memory() if is_large else nullcontext(), threads.using(count):
            for parts in (1, *_BLOCKS):
                try:
                    if parts == 1:
                        return flaws.wrong_values(oracle, got, standard)
                    if along := max(
                        self.independent,
                        key=lambda each: oracle.call.sizes[each.dimension.name],
                        default=None,
                    ):
                        return flaws.wrong_in_blocks(oracle, got, standard, along, parts)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    oracle.forget()
        self.knowledge.gaps.append(Gap(Reason.NO_MEMORY_FOR_ORACLE))
        return flaws.wrong_values(oracle, got, standard, by_itself=True)

    @cached_property
    def independent(self) -> list[Independence]:
        space, found = self.signature.space, []
        for dimension in space.dimensions:
            sizes = space.resized(space.base, dimension, 4 * space.step(space.base, dimension))
            oracle = self.oracle(Draft(scenario="", sizes=sizes))
            found.append(oracle and independence(self.signature, dimension, oracle.call))
        return [each for each in found if each]

    def _is_imprecise(
        self, judged: Judged, flaw: Flaw, wrong: Callable[[frozenset[str]], Flaw | None]
    ) -> bool:
        """Whether a lower precision explains it. If so, the rest of the run is judged at that.

        Plain values must need that precision too, at these sizes and at others. A small fault,
        such as a misplaced epsilon, is within a coarse precision on some calls, but only on some.
        """
        known, call = self.knowledge, judged.call
        has_fp8 = any(x.is_floating_point() and not is_continuous(x) for x in call.tensors.values())
        losses = [k for k in _LOSSES if k not in known.precision and (k != "fp8-sums" or has_fp8)]
        is_gross = flaw.comparison and flaw.comparison.is_gross
        if (
            is_gross
            or not losses
            or call.dtype == torch.float64
            or wrong(known.precision | set(losses))
        ):
            return False
        base = known.precision - {"fused"}
        options = [base | {name} for name in losses] + [base | {losses[0], k} for k in losses[1:]]
        least = next((each for each in options if not wrong(each)), None)
        if least is None:
            return False
        draft, base_sizes = judged.draft, self.signature.space.named(self.signature.space.base)
        is_example = draft.scenario == "example"
        is_coarse = bool((least - base) & {"float16", "bfloat16"})
        if is_coarse and not (is_example or self.choices.skip_example):
            return False  # That would have shown on the example.
        if is_coarse or not is_example:
            wanted = base_sizes, dict.fromkeys(base_sizes, _ALIGNED)
            others = (
                self.fitter.fitted(replace(draft, sizes={}, wanted=x, focus=())) for x in wanted
            )
            if not (is_example or self._needs(draft, least)):
                return False
            if not any(self._needs(each, least) for each in others if each):
                return False
        known.precision, known.imprecise = least, replace(judged, flaws=[flaw])
        return True

    def _needs(self, draft: Draft, precision: frozenset[str]) -> bool:
        plain = replace(draft, values={}, seed=draft.seed + 1, poisoned=False)
        oracle = self.oracle(plain) if draft.sizes else None
        if oracle is None or not (outcome := self.called(plain, oracle)).ran:
            return False
        got, standard = flaws.results_of(oracle, outcome), self._standard(plain, oracle)
        if flaws.malformed(oracle, outcome, got):
            return False
        got, coarser = self._without_scratch(got), replace(standard, precision=precision)
        return bool(self._wrong(oracle, got, standard)) and not self._wrong(oracle, got, coarser)

    def named(self, draft: Draft) -> dict[str, int]:
        """The sizes that a rule may speak of: dimensions, and integer scalars that vary."""
        scalars = {**self.example.scalars, **draft.scalars}
        counts = {k: n for k in self.signature.settings if type(n := scalars[k]) is int and n > 0}
        return self.signature.space.named(draft.sizes) | counts

    def resized(self, draft: Draft, named: Sizes) -> Draft | None:
        """The same draft at exactly these sizes. None if there are no such."""
        counts = {k: n for k, n in named.items() if k in self.signature.settings}
        dimensions = {name: size for name, size in named.items() if name not in counts}
        sizes = self.fitter.exactly(draft.sizes, dimensions)
        if sizes is None or not self.fitter.is_small_enough(sizes):
            return None
        own = {k: n for k, n in {**draft.scalars, **counts}.items() if n != self.example.scalars[k]}
        return replace(draft, sizes=sizes, scalars=own, asked=False)

    def limit(self, draft: Draft) -> SizeRule | None:
        """The rule on sizes that explains why this draft raised, if the example meets one."""

        deadline = time.monotonic() + self.choices.timeout

        def raises(named: Sizes) -> bool | None:
            other = None if time.monotonic() > deadline else self.resized(draft, named)
            oracle = other and self.oracle(other)
            if not (other and oracle):
                return None
            trouble = self.called(other, oracle).trouble
            return None if trouble not in (None, "raised", "refused") else trouble is not None

        given = self.named(Draft(scenario="", sizes=self.example.sizes))
        rule = find_limit(self.named(draft), [given, *self.returned], raises)
        accepts = self.candidate.claims.domain.accepts
        names = {d.name for name in accepts if (d := self.signature.space.dimension_of(name))}
        # The kernel has promised to take the sizes in its ACCEPTS.
        return None if rule and names & {rule.dimension, rule.other} else rule
