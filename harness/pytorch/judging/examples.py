"""Judging the user's example exactly as it was given, and learning from it what is owed."""

from contextlib import nullcontext
from dataclasses import replace

import torch

from ....reports.reasons import Gap, Reason
from .. import threads
from ..calls import Call, is_continuous
from ..cases.building import AS_GIVEN, cotangents
from ..cases.draft import Draft
from ..kernels.candidate import Outcome
from ..memory import (
    MAY_EXHAUST_MEMORY,
    Copies,
    free_bytes,
    identical,
    is_out_of_memory,
    within_free_memory,
)
from ..modules import STATISTICS
from ..oracle.oracle import Oracle
from ..running import BackwardError
from .examiner import Examiner
from .tally import Stop, Tally

# Judging an example takes this many times its own memory, in copies and results.
_COPIES = 5

Names = tuple[str, ...]


def judge_example(examiner: Examiner, tally: Tally) -> None:
    """Forward, and then backward. With --skip-example, a small call like it takes its place."""
    example = examiner.example
    is_large = example.elements > MAY_EXHAUST_MEMORY and not examiner.choices.skip_example
    needed = _COPIES * sum(each.nbytes for each in example.tensors.values())
    try:
        if is_large and needed > free_bytes(example.device):
            raise MemoryError
        with within_free_memory() if is_large else nullcontext():
            draft, call = _stand_in(examiner) if examiner.choices.skip_example else given(examiner)
            wrt, attached = _forward(examiner, tally, draft, call)
            if wrt and attached:
                _backward(examiner, tally, replace(draft, wrt=wrt), call, attached)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        tally.gaps.append(Gap(Reason.EXAMPLE_TOO_LARGE))
        raise Stop from None


def given(examiner: Examiner) -> tuple[Draft, Call]:
    example = examiner.example
    if examiner.study.reference.synthetic:
        example = example.with_tensors(examiner.candidate.conformed(example.tensors))
    return Draft(scenario="example", example=examiner.at, sizes=example.sizes, asked=True), example


def _stand_in(examiner: Examiner) -> tuple[Draft, Call]:
    signature = examiner.signature
    wanted = Draft(
        scenario="like_example",
        example=examiner.at,
        wanted=signature.space.named(signature.space.base),
        values=dict.fromkeys(signature.built, AS_GIVEN),
    )
    draft = examiner.fitter.fitted(wanted)
    if not (draft and (oracle := examiner.oracle(draft))):
        examiner.study.refuse("it takes no call that is small enough to judge.")
    return draft, replace(oracle.call, wrt=examiner.example.wrt)


def evaluated(examiner: Examiner, call: Call) -> Oracle:
    study, key = examiner.study, (examiner.at, examiner.dtype, call.wrt, tuple(call.cotangents))
    with threads.using(examiner.knowledge.threads):
        if examiner.candidate.claims.conformed:  # The call may be this candidate's alone.
            return study.evaluated(call)
        oracle = study.oracle(key, lambda: study.evaluated(call))
    assert oracle
    return oracle


def _forward(
    examiner: Examiner, tally: Tally, draft: Draft, call: Call
) -> tuple[Names, dict[str, torch.Tensor]]:
    """Gives the inputs that are owed a gradient, and one to send into each attached result."""
    study, claims, oracle = examiner.study, examiner.candidate.claims, evaluated(examiner, call)
    results = oracle.native.values()
    if not any(map(torch.numel, results)):
        study.refuse("it must return a tensor that has elements, or write to an argument.")
    study.once(("repeatable", examiner.at), lambda: study.require_repeatable(oracle))
    examiner.written = oracle.written
    examiner.infinities_meant = any(is_continuous(x) and x.isinf().any() for x in results)
    # A buffer of zeros may have to be one, if the kernel adds to what the reference overwrites.
    buffers = (name for name in oracle.written if name not in call.paths)
    examiner.zeroed = frozenset(name for name in buffers if not call.tensors[name].bool().any())
    outcome = examiner.called(draft, oracle, tunes=True)
    untouched = [k for k in oracle.written if k not in (*outcome.changed, *call.paths)]
    examiner.scratch = tuple(k for k in untouched if outcome.ran and _is_scratch(oracle, k))
    if examiner.scratch:
        tally.gaps.append(Gap(Reason.SCRATCH, examiner.scratch))
    judged = examiner.assessed(draft, oracle, outcome)
    if not judged.outcome.takes_weights:
        examiner.kept |= set(call.paths)
    tally.enter(examiner, judged)
    if examiner.kept & set(call.paths):
        tally.gaps.append(Gap(Reason.FIXED_WEIGHTS))
    if "gradients" not in examiner.choices.checks or claims.gradients is False:
        return (), {}
    wrt, attached = _owed(examiner, tally, draft, oracle, judged.outcome)
    like = {name: oracle.native[name, False] for name in attached if wrt}
    return wrt, cotangents(like, "", torch.Generator().manual_seed(0), claims.domain)


def _is_scratch(oracle: Oracle, name: str) -> bool:
    """Whether the reference only prepares an argument in place, as `query *= scale` does.

    Its new values then depend on no other argument, while what the reference returns does.
    """
    call = oracle.call
    others = Copies({k: x for k, x in call.tensors.items() if k != name})
    others.scramble()
    try:
        again = Oracle(oracle.program, call.with_tensors(others.tensors), as_given=True)
    except Exception:
        return False
    same = {k for (k, _), x in again.native.items() if identical(x, oracle.native.get((k, _), x))}
    returned = {k for k, _ in oracle.native} - {*oracle.written, *oracle.views}
    return is_continuous(call.tensors[name]) and name in same and bool(returned - same)


def _owed(
    examiner: Examiner, tally: Tally, draft: Draft, oracle: Oracle, outcome: Outcome
) -> tuple[Names, Names]:
    """The inputs that require a gradient, and a module's weights if the user wrote a backward."""
    call, insists = oracle.call, examiner.candidate.claims.gradients
    floats = [k for k, x in call.tensors.items() if is_continuous(x) and k not in oracle.written]
    inputs = [name for name in call.wrt if name not in call.paths]
    inputs = inputs or [name for name in floats if insists and name not in call.paths]
    trained = floats if examiner.study.reference.weights else call.wrt
    weights = [name for name in trained if name in call.paths.keys() - examiner.kept]
    weights = [name for name in weights if not name.endswith(STATISTICS)]
    if not {*inputs, *weights} <= set(call.wrt):
        with torch.enable_grad():
            if again := examiner.oracle_for(replace(call, wrt=(*inputs, *weights)), True):
                oracle, outcome = again, examiner.called(draft, again)
    ran = outcome.ran
    attached = tuple(name for name in ran.attached if name in oracle.attached) if ran else ()
    wrt = (*inputs, *(weights if insists or (ran and ran.custom_backward) else ()))
    outside = tuple(name for name in oracle.attached if name not in attached)
    if not wrt:
        tally.gaps.append(Gap(Reason.NO_INPUT_REQUIRES_GRAD))
    elif outside or not attached:
        tally.gaps.append(Gap(Reason.OUTSIDE_AUTOGRAD, outside if attached else ()))
    return wrt, attached


def _backward(
    examiner: Examiner, tally: Tally, draft: Draft, call: Call, sent: dict[str, torch.Tensor]
) -> None:
    try:
        oracle = evaluated(examiner, replace(call, wrt=draft.wrt, cotangents=sent))
    except BackwardError as error:
        if is_out_of_memory(error):
            raise
        tally.gaps.append(Gap(Reason.NO_AUTOGRAD, detail=f"in the reference, {error}"))
        return
    judged = examiner.judged(draft, oracle, tunes=True)
    assert judged
    if judged.outcome.trouble == "no_derivative":
        tally.gaps.append(Gap(Reason.NO_AUTOGRAD, detail=judged.outcome.message))
    else:
        examiner.wrt, examiner.differentiable = draft.wrt, tuple(sent)
        tally.enter(examiner, judged)
