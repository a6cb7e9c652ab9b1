"""The smallest case that still fails in the same way, and the condition that the failure needs.

Shrinking works on a case's draft, so that every candidate is a valid call: offsets still add up,
and pages are still distinct. Only at the end are the values themselves made plain.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ....reports.reasons import Condition, Hint, SizeRule
from ...triage.conditions import find_condition
from ..calls import Sizes
from ..cases import layouts, values
from ..cases.building import AS_GIVEN
from ..cases.draft import Draft
from ..memory import bits
from .examiner import Examiner, Judged
from .flaws import Flaw

# Sizes to try for a dimension, from the least: each tile size, and one past it.
_LADDER = (1, 2, 3, *(size for shift in range(2, 31) for size in (1 << shift, (1 << shift) + 1)))
_SECONDS = {"quick": 8.0, "standard": 30.0, "deep": 120.0}
# How many new shapes a kernel gets if it compiles for each, and how many calls if it crashes.
_COMPILED_SHAPES, _CRASHES = 4, 40
_USUAL_ALIGNMENT = 16
_REPEATS = 3
# The plainest choice for each part of a draft, in the order in which they are tried.
_PLAIN: dict[str, Any] = {
    "repeated": False, "configuration": None, "poisoned": False, "upstream": "", "layouts": {},
    "scalars": {}, "values": {}, "integers": "random",
}  # fmt: skip


@dataclass(frozen=True)
class Witness:
    """A failing case, with what it needs and the declaration that would rule it out."""

    judged: Judged
    flaw: Flaw
    condition: Condition
    hint: Hint | None = None
    is_intermittent: bool = False


class Shrinker:
    def __init__(self, examiner: Examiner, judged: Judged, flaw: Flaw) -> None:
        self.examiner, self.best, self.flaw = examiner, judged, flaw
        self.was_asked = judged.draft.asked
        self.is_example = judged.draft.scenario == "example"
        self.deadline = time.monotonic() + _SECONDS[examiner.choices.effort]
        self.crashes, self.shapes = 0, len(examiner.timings)
        self._answers: dict[str, Judged | bool | None] = {}

    def witness(self) -> Witness:
        found = Condition(example="fails" if self.is_example else "passes")
        found = Condition() if self.examiner.choices.skip_example else found
        if self.flaw.symptom == "timeout" or self.best.repetition or not self._start():
            return Witness(self.best, self.flaw, found, self._overwrites())
        repeats = range(0 if self.flaw.symptom == "crash" else _REPEATS)
        if any(self._fails(self.best.draft, again=True) is False for _ in repeats):
            return Witness(self.best, self.flaw, found, is_intermittent=True)
        for _ in range(2):  # Once it is smaller, a case may need less.
            self._simplify()
            self._reduce()
        condition = replace(self._condition(), example=found.example)
        hint = self._overwrites() or (None if self.is_example else self._hint(condition))
        self._make_values_plain()
        flaw = replace(self.flaw, clause=particular_clause(self.best.draft, self.flaw))
        return Witness(self.best, flaw, condition, hint)

    def _same_flaw(self, judged: Judged | None) -> Flaw | None:
        flaws = judged.flaws if judged else ()
        return next((each for each in flaws if each.kind == self.flaw.kind), None)

    def _may_try(self, draft: Draft) -> bool:
        examiner = self.examiner
        if time.monotonic() > self.deadline or self.crashes > _CRASHES:
            return False
        compiled = len(examiner.timings) - self.shapes if examiner.knowledge.compilations else 0
        if compiled >= _COMPILED_SHAPES and tuple(draft.sizes.values()) not in examiner.timings:
            return False
        return examiner.fitter.accepts({**draft.sizes, **examiner.named(draft)})

    def _tried(self, draft: Draft, again: bool = False) -> Judged | bool | None:
        """The case if it fails, False if it passes, and None if that cannot be told."""
        if (key := repr(draft)) in self._answers and not again:
            return self._answers[key]
        if not self._may_try(draft):
            return None
        asked = self.best.draft.asked and draft.sizes == self.best.draft.sizes
        judged = self.examiner.judged(replace(draft, asked=asked), insists=self.was_asked)
        self.crashes += self.flaw.symptom == "crash"
        if judged and self._same_flaw(judged):
            self._answers[key] = judged
        else:
            passes = (
                judged and judged.outcome.ran and all(x.check == "memory" for x in judged.flaws)
            )
            self._answers[key] = False if passes else None
        return self._answers[key]

    def _fails(self, draft: Draft | None, again: bool = False) -> bool | None:
        answer = draft and self._tried(draft, again)
        return None if answer is None else bool(answer)

    def _adopt(self, draft: Draft | None) -> bool:
        if isinstance(answer := draft and self._tried(draft), Judged):
            self.best, self.flaw = answer, self._same_flaw(answer) or self.flaw
        return isinstance(answer, Judged)

    def _start(self) -> bool:
        """For an example, find a draft that fails too: a small one if possible."""
        if not self.is_example:
            return True
        examiner, space = self.examiner, self.examiner.signature.space
        like = replace(self.best.draft, scenario="like_example", sizes=space.given, asked=False)
        like = replace(like, wrt=self.best.call.wrt)
        own = replace(like, values=dict.fromkeys(examiner.example.tensors, AS_GIVEN))
        small = examiner.fitter.fitted(replace(like, sizes={}, wanted=space.named(space.base)))
        modest = examiner.fitter.fitted(replace(like, sizes={}, wanted=space.named(space.given)))
        return any(map(self._adopt, (small, modest, like, own)))

    def _simplify(self) -> None:
        for name, plain in _PLAIN.items():
            if getattr(self.best.draft, name) != plain:
                self._adopt(replace(self.best.draft, **{name: plain}))
        for name in ("layouts", "scalars", "values"):
            for key in getattr(self.best.draft, name):
                rest = {k: x for k, x in getattr(self.best.draft, name).items() if k != key}
                self._adopt(replace(self.best.draft, **{name: rest}))  # type: ignore[arg-type]
        if self.flaw.check != "gradients" and self.best.draft.wrt:
            self._adopt(replace(self.best.draft, wrt=()))

    def _at(self, wanted: Sizes) -> Draft | None:
        draft, fitter = self.best.draft, self.examiner.fitter
        sizes = fitter.allowed({**self.examiner.signature.space.named(draft.sizes), **wanted})
        is_smaller = sizes and sum(sizes.values()) < sum({**sizes, **draft.sizes}.values())
        return replace(draft, sizes={**draft.sizes, **sizes}) if sizes and is_smaller else None

    def _reduce(self) -> None:
        space = self.examiner.signature.space
        names = sorted(space.named(space.base), key=lambda name: self.best.draft.sizes[name])
        # A fault at the edge of a tile needs only one dimension, which is likely the longest.
        for kept in (None, *names[:-3:-1]) if len(names) > 1 else ():
            if self._adopt(self._at({name: 1 for name in names if name != kept})):
                break
        for name in names:
            passing = 0
            for size in (n for n in _LADDER if n < self.best.draft.sizes[name]):
                if self._adopt(self._at({name: size})):
                    break
                passing = size
            while (size := (passing + self.best.draft.sizes[name]) // 2) > passing:
                before = self.best.draft.sizes[name]
                if not self._adopt(self._at({name: size})) or self.best.draft.sizes[name] >= before:
                    passing = size

    def _condition(self) -> Condition:
        examiner, draft = self.examiner, self.best.draft
        needed = [name for name in draft.values if name not in examiner.example.paths]
        if draft.poisoned:
            needed += [
                k
                for k, x in self.best.call.tensors.items()
                if k in examiner.signature.reals and x.float().isnan().any()
            ]
        needed += list(examiner.signature.integers) if draft.integers != "random" else []
        seeds = [draft.seed + more for more in range(_REPEATS)]
        is_general = all(self._fails(replace(draft, seed=seed)) for seed in seeds)

        def fails(sizes: Sizes) -> bool | None:
            other, answer = examiner.resized(draft, sizes), None
            for seed in seeds[: 1 if is_general else None] if other else ():
                if answer := self._fails(other and replace(other, seed=seed)):
                    break
            return answer

        tensors = {
            k: self.best.call.tensors[k] for k in draft.values if draft.values[k] in values.KINDS
        }
        dimensions = examiner.signature.space.named(draft.sizes)
        rules = None
        if dimensions and AS_GIVEN not in draft.values.values():
            rules = find_condition(dimensions, fails)
        return Condition(
            sizes=rules,
            values=list(dict.fromkeys(needed)) or ([] if is_general else None),
            outside=self._outside(values.outside(examiner.signature.reals, tensors)),
            layouts=[
                *draft.layouts,
                *(f"{k}_grad" for k in self.best.call.cotangents if draft.upstream),
            ],
            attributes={name: repr(value) for name, value in draft.scalars.items()},
            configuration="; ".join(dict.fromkeys(self.best.outcome.tuning.used))
            * (draft.configuration is not None),
        )

    def _outside(self, names: list[str]) -> list[str]:
        """Those tensors, if the case passes once they are clamped to the example's range."""
        reals, call = self.examiner.signature.reals, self.best.call
        clamped = {
            k: _refilled(call.tensors[k], call.tensors[k].double().clamp(*reals[k].span))
            for k in names
        }
        judged = self._with(clamped, {}) if names else None
        return names if judged and judged.outcome.ran and not judged.flaws else []

    def _with(self, tensors: dict[str, Tensor], cotangents: dict[str, Tensor]) -> Judged | None:
        if time.monotonic() > self.deadline + _SECONDS["quick"] / 4 or self.crashes > _CRASHES:
            return None
        call = self.best.call.with_tensors(tensors)
        call = replace(call, cotangents={**call.cotangents, **cotangents})
        oracle = self.examiner.oracle_for(call, AS_GIVEN in self.best.draft.values.values())
        return self.examiner.judged(self.best.draft, oracle, self.was_asked) if oracle else None

    def _overwrites(self) -> Hint | None:
        declared = self.examiner.candidate.claims.domain.overwrites
        is_reuse = self.flaw.symptom in ("input_changed", "aliased")
        return Hint("OVERWRITES", [*declared, *self.flaw.name.split()]) if is_reuse else None

    def _hint(self, condition: Condition) -> Hint | None:
        draft, examiner = self.best.draft, self.examiner
        if kinds := {*draft.layouts.values(), draft.upstream} - {"", "expanded"}:
            if kinds == {"shifted"}:
                return Hint("ALIGNMENT", _USUAL_ALIGNMENT)
            padded = replace(draft, layouts=dict.fromkeys(draft.layouts, "padded"), upstream="")
            is_last = all(layouts.LAYOUTS[kind] == "any" for kind in kinds)
            is_last = is_last and all(self.best.call.tensors[k].ndim > 1 for k in draft.layouts)
            return Hint(
                "LAYOUTS",
                "last_contiguous" if is_last and self._fails(padded) is False else "contiguous",
            )
        if condition.outside:
            spans = {name: examiner.signature.reals[name].span for name in condition.outside}
            return Hint(
                "VALUES", {k: (float(f"{a:.3g}"), float(f"{b:.3g}")) for k, (a, b) in spans.items()}
            )
        opposites = (_opposite(rule) for rule in reversed(condition.sizes or ()))
        rule = next(
            (each for each in opposites if each and each.holds(examiner.example.sizes)), None
        )
        return Hint("ACCEPTS", [rule]) if rule else None

    def _make_values_plain(self) -> None:
        examiner = self.examiner
        fixed = {*examiner.kept, *examiner.zeroed, *examiner.candidate.claims.conformed}
        free = [
            k
            for k, x in examiner.signature.reals.items()
            if not (x.fixed or x.properties or k in fixed)
        ]
        places = [(name, False) for name in free] + [(k, True) for k in self.best.call.cotangents]
        for name, is_cotangent in places:
            own = (self.best.call.cotangents if is_cotangent else self.best.call.tensors)[name]
            for plain in _plainer(own) if not own.is_complex() else ():
                changes = {name: _refilled(own, plain)}
                judged = self._with(*(({}, changes) if is_cotangent else (changes, {})))
                if (
                    judged
                    and (flaw := self._same_flaw(judged))
                    and flaw.symptom == self.flaw.symptom
                ):
                    self.best, self.flaw = judged, flaw
                    break


def particular_clause(draft: Draft, flaw: Flaw) -> str:
    """Wrong values that need a layout, or an earlier call, break a clause of their own."""
    if flaw.comparison and (draft.layouts or draft.repeated):
        return "layout" if draft.layouts else "stateless"
    return flaw.clause


def _opposite(rule: SizeRule) -> SizeRule | None:
    relation = {"no_multiple": "multiple", "over": "at_most", "different": "equal"}.get(
        rule.relation
    )
    return relation and replace(rule, relation=relation)  # type: ignore[arg-type, return-value]


def _plainer(tensor: Tensor) -> Iterator[Tensor]:
    """Ones, zeros with a single one, and whole numbers. What is not finite stays."""
    wide = tensor.double()
    first, last = (torch.zeros(tensor.numel()).to(wide) for _ in range(2))
    first[0] = last[-1] = 1.0
    for plain in torch.ones_like(wide), first, last, -torch.ones_like(wide), wide.round():
        yield torch.where(wide.isfinite(), plain.reshape(wide.shape), wide)


def _refilled(tensor: Tensor, values: Tensor) -> Tensor:
    """Other values in the same layout."""
    storage = tensor.untyped_storage().clone()
    copy = tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    once = tuple(slice(None if stride else 1) for stride in tensor.stride())
    bits(copy[once]).copy_(bits(values[once].to(tensor.dtype)))
    return copy
