"""Cases that need no evaluation of the reference: a judged case repeated, and invalid calls."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import torch

from ....reports.reasons import Gap, Reason
from ..calls import Call
from ..cases.draft import Draft
from ..cases.plan import PAST_GRID
from ..cases.repetition import Independence
from ..kernels.candidate import Order, Repetition
from ..memory import free_bytes
from ..oracle.oracle import Oracle
from .examiner import Examiner, Judged
from .flaws import Flaw

_INT32 = 1 << 31
# A smaller repetition, of this many elements, first shows the kernel's pace.
_TRIAL_ELEMENTS = 1 << 23
# The share of the free memory that the tensors may fill. The kernel needs some for itself.
_MEMORY_SHARE = 0.6
# A repetition may take this many time-outs, since making and comparing it takes longer than a call.
_TIMEOUTS = 2
# The repeated case has this many items, so that no tile holds a whole number of copies.
_ITEMS = 3


def repeated_cases(
    examiner: Examiner, reached: Mapping[str, int], is_late: Callable[[], bool]
) -> Iterator[Judged]:
    """Past 65,535 along each axis that has not been, and past 2^31 elements along the longest."""
    space, gaps = examiner.signature.space, examiner.knowledge.gaps
    is_due = examiner.example.device.type != "cpu" or examiner.choices.effort != "quick"
    short = [name for name, size in reached.items() if size < PAST_GRID]
    independent = examiner.independent if short or is_due else []
    for each in (x for x in independent if x.dimension.name in short and not is_late()):
        wanted = dict.fromkeys(reached, 2)
        yield from _repeated(
            examiner, each, "past_grid", wanted, (), lambda size, _: PAST_GRID / size
        )
    along = max(independent, key=lambda each: space.given[each.dimension.name], default=None)
    if not is_due or examiner.candidate.claims.max_elements or not space.dimensions:
        return
    count = 0
    tiled = tuple(name for name in examiner.wrt if along and name in along.inputs)
    for wrt in dict.fromkeys([(), tiled]) if along and not is_late() else ():
        assert along
        given = space.named(space.given)
        for judged in _repeated(examiner, along, "past_int32", given, wrt, lambda _, n: _INT32 / n):
            count += 1
            yield judged
    if not count and examiner.example.device.type != "cpu":
        gaps.append(Gap(Reason.NOT_PAST_INT32))


def _repeated(
    examiner: Examiner,
    along: Independence,
    scenario: str,
    wanted: Mapping[str, int],
    wrt: tuple[str, ...],
    copies: Callable[[int, int], float],
) -> Iterator[Judged]:
    """`copies` gives the least number for a case's size along the axis and its largest tensor."""
    name = along.dimension.name
    draft = Draft(scenario=scenario, example=examiner.at, wanted={**wanted, name: _ITEMS}, wrt=wrt)
    fitted = examiner.fitter.fitted(replace(draft, focus=tuple(k for k in wanted if k != name)))
    oracle = fitted and examiner.oracle(fitted)
    if not (fitted and oracle):
        return
    tensors = [oracle.call.tensors[each] for each in along.inputs] + [*oracle.native.values()]
    tensors += oracle.call.cotangents.values()
    largest = max(each.numel() for each in tensors)
    times = int(copies(fitted.sizes[name], largest)) + 2
    sizes = {k: n * times if k in along.dimension.members else n for k, n in fitted.sizes.items()}
    needed = times * sum(each.nbytes for each in tensors)
    is_allowed = examiner.fitter.accepts(sizes) and examiner.fitter.is_small_enough(sizes)
    if not is_allowed or needed > _MEMORY_SHARE * free_bytes(oracle.call.device):
        return
    for count in _counts(times, largest):
        judged = judged_repeated(examiner, fitted, oracle, Repetition(along, count, oracle.native))
        if judged is None or judged.outcome.trouble in ("raised", "refused", "out_of_memory"):
            return
        if judged.flaws or count == times:
            yield judged
            return
        seconds = examiner.choices.timeout * (_TIMEOUTS if scenario == "past_int32" else 1 / 4)
        if judged.outcome.seconds * times / count > seconds and not examiner.knowledge.compilations:
            return


def _counts(times: int, elements: int) -> list[int]:
    """Growing numbers of copies, so that a slow kernel is never given far too many."""
    trial = max(min(_TRIAL_ELEMENTS // elements, times // 64), 1)
    return list(dict.fromkeys([trial, times]))


def judged_repeated(
    examiner: Examiner, draft: Draft, oracle: Oracle, repetition: Repetition
) -> Judged | None:
    judged = examiner.judged(draft, oracle, repetition=repetition)
    if judged and judged.flaws and judged.flaws[0].symptom == "shape":
        flaw = replace(
            judged.flaws[0], expected=f"{repetition.times} times {judged.flaws[0].expected}"
        )
        judged = replace(judged, flaws=[flaw])
    return judged and replace(judged, repetition=repetition)


def invalid_calls(examiner: Examiner) -> Iterator[Judged]:
    """For a kernel that VALIDATES: one tensor is too long, and the reference refuses it."""
    signature = examiner.signature
    base = examiner.fitter.allowed(signature.space.named(signature.space.base))
    oracle = base and examiner.oracle(Draft(scenario="invalid", sizes=base))
    for name in (k for k in signature.axes if base and oracle and signature.space.dimension_of(k)):
        assert base and oracle
        tensor, _, axis = name.rpartition("_")
        if tensor in oracle.call.paths or signature.probe({**base, name: base[name] + 1}):
            continue
        values = oracle.call.tensors[tensor]
        longer = values.index_select(
            int(axis), torch.arange(base[name] + 1, device=values.device) % base[name]
        )
        yield invalid_call(examiner, oracle.call.with_tensors({tensor: longer}), tensor)


def invalid_call(examiner: Examiner, call: Call, tensor: str) -> Judged:
    draft = Draft(scenario="invalid", example=examiner.at, sizes=call.sizes)
    outcome = examiner.watching(draft, Order(call))
    accepted = Flaw(
        "errors", "dimension", "accepted", tensor or "an input", "an exception", "a result"
    )
    crashed = Flaw("errors", "dimension", "crash", tensor, "an exception", outcome.message)
    found = [accepted] if outcome.ran else [crashed] if outcome.trouble == "crash" else []
    return Judged(draft, call, outcome, found)
