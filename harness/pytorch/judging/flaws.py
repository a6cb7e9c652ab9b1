"""What is wrong with the outcome of one call, and the clause that it breaks."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ....reports.results import Symptom
from ....spec.clauses import Check
from ..calls import dtype_name, is_real
from ..cases.repetition import Independence
from ..kernels.candidate import Outcome
from ..oracle.comparison import Comparison, is_close
from ..oracle.oracle import Key, Oracle


@dataclass(frozen=True)
class Flaw:
    """`name` is that of the result or the input. Wrong values have a `comparison`."""

    check: Check
    clause: str
    symptom: Symptom
    name: str = ""
    expected: str = ""
    got: str = ""
    comparison: Comparison | None = None
    log: str = ""

    @property
    def kind(self) -> tuple[Check, str]:
        """Flaws of one kind are taken for one fault, so shrinking may pass from one to another."""
        return self.check, self.symptom


@dataclass(frozen=True)
class Standard:
    """What an outcome is held to. The kernel may write over the tensors in `overwrites`.

    `non_finite` and `infinities_meant` are as in a comparison.
    """

    precision: frozenset[str]
    overwrites: Collection[str]
    non_finite: bool
    infinities_meant: bool


def troubled(outcome: Outcome) -> Flaw:
    """A call that should have returned, and did not."""
    symptoms: dict[object, Symptom] = {
        "crash": "crash",
        "device_fault": "crash",
        "timeout": "timeout",
    }
    check, clause = _value_clause(outcome.in_backward)
    symptom = symptoms.get(outcome.trouble, "raised")
    return Flaw(check, clause, symptom, "", "a result", outcome.message, log=outcome.log)


def _value_clause(is_gradient: bool) -> tuple[Check, str]:
    return ("gradients", "gradient") if is_gradient else ("values", "value")


def results_of(oracle: Oracle, outcome: Outcome) -> dict[Key, Tensor]:
    """What the kernel gave for each of the reference's results. A missing gradient is zero."""
    assert outcome.ran
    given = {**outcome.ran.results, **{k: x.detach() for k, x in oracle.call.tensors.items()}}
    given |= {**outcome.ran.results, **outcome.changed}
    found: dict[Key, Tensor] = {}
    for key, native in oracle.native.items():
        name, is_gradient = key
        own = (
            outcome.ran.gradients.get(name, torch.zeros_like(native))
            if is_gradient
            else given.get(name)
        )
        found |= {} if own is None else {key: own}
    return found


def malformed(oracle: Oracle, outcome: Outcome, got: Mapping[Key, Tensor]) -> Flaw | None:
    """Results that are missing or too many, or of the wrong shape, dtype or device."""
    assert outcome.ran
    expected = [name for name, is_gradient in oracle.native if not is_gradient]
    returned = [name for name in expected if name not in oracle.written]
    extra = [name for name in outcome.ran.results if name not in (*expected, *oracle.absent)]
    if len(got) < len(oracle.native) or (extra and returned):
        wanted, given = (", ".join(each) or "no tensor" for each in (returned, outcome.ran.results))
        return Flaw("shapes", "shape", "malformed", "", wanted, given)
    for key, native in oracle.native.items():
        check: Check = "gradients" if key[1] else "shapes"
        if (own := got[key]).shape != native.shape:
            wanted, given = (str(list(each.shape)) for each in (native, own))
            return Flaw(check, "shape", "shape", key[0], wanted, given)
        if own.device != native.device:
            return Flaw(check, "dtype", "dtype", key[0], f"on {native.device}", f"on {own.device}")
        if own.dtype != native.dtype:
            wanted, given = dtype_name(native.dtype), dtype_name(own.dtype)
            return Flaw(check, "dtype", "dtype", key[0], wanted, given)
    return None


def side_effects(oracle: Oracle, outcome: Outcome, standard: Standard) -> Iterator[Flaw]:
    for name in outcome.overrun[:1]:
        yield Flaw("memory", "in_bounds", "out_of_bounds", name)
    allowed = {*standard.overwrites, *oracle.written}
    if changed := [name for name in outcome.changed if name not in (*allowed, *oracle.call.paths)]:
        yield Flaw("memory", "inputs_intact", "input_changed", " ".join(changed))
    # At other sizes than the example's, `contiguous` and the like may happen to copy nothing.
    for name, of in outcome.aliased if oracle.as_given else ():
        if name not in oracle.views and of not in allowed and (name, False) in oracle.native:
            yield Flaw("memory", "no_alias", "aliased", of, got=name)
            break
    if outcome.overwrote:
        yield Flaw("memory", "results_intact", "result_changed", outcome.overwrote)


def wrong_values(
    oracle: Oracle, got: Mapping[Key, Tensor], standard: Standard, by_itself: bool = False
) -> Flaw | None:
    """The first result that no estimate excuses. `by_itself` takes the reference's own alone."""
    doubtful = [key for key in got if oracle.forced or not is_close(got[key], oracle.native[key])]
    if not doubtful:
        return None
    has_indices = not by_itself and not all(is_real(got[key]) for key in doubtful)
    if has_indices and (other := oracle.following(got, standard.precision)):
        return wrong_values(other, got, standard)
    worst: dict[Key, Comparison] = {}
    for estimates in [oracle.own_result()] if by_itself else oracle.estimates(standard.precision):
        if not (oracle.as_given or by_itself or oracle.is_differentiable):
            doubtful = [key for key in doubtful if not key[1]]
        compared = (
            (
                key,
                Comparison(
                    key[0],
                    got[key],
                    estimates[key],
                    standard.non_finite,
                    standard.infinities_meant,
                    key[1],
                ),
            )
            for key in doubtful
        )
        worst = {key: each for key, each in compared if each.share > 1}
        doubtful = list(worst)
        if not doubtful or by_itself:
            break
        if worst[doubtful[0]].is_clear(oracle.decides):
            break
    if not doubtful:
        return None
    # Wrong indices explain the wrong values beside them, and wrong values a wrong gradient.
    key = min(doubtful, key=lambda each: (each[1], got[each].is_floating_point()))
    check, clause = _value_clause(key[1])
    return Flaw(check, clause, "values", key[0], comparison=worst[key])


def wrong_in_blocks(
    oracle: Oracle, got: Mapping[Key, Tensor], standard: Standard, along: Independence, parts: int
) -> Flaw | None:
    """The same, a part of an independent axis at a time. Other gradients have no float64."""
    axes = {(k, False): x for k, x in along.results.items()}
    axes |= {(name, True): axis for name, axis in along.inputs.items()}
    length = oracle.call.sizes[along.dimension.name]
    width = -(-length // parts)
    for at in range(-(-length // width)):
        part = Oracle(oracle.program, along.part(oracle.call, at, parts), oracle.as_given)
        own = {key: x.chunk(parts, axes[key])[at] for key, x in got.items() if key in axes}
        if (flaw := wrong_values(part, own, standard)) and flaw.comparison:
            axis = axes[flaw.name, flaw.check == "gradients"]
            name = f"{flaw.name}[{':, ' * axis}{at * width}:]"
            return replace(flaw, comparison=replace(flaw.comparison, name=name))
    rest = {key: each for key, each in got.items() if key not in axes}
    return wrong_values(oracle, rest, standard, by_itself=True)
