"""The condition that a finding states is held to inputs that the search never saw."""

import random
from dataclasses import replace

import pytest

from opconform.harness.checks.subject import Subject
from opconform.harness.checks.trial import attempt, core_verdicts
from opconform.harness.model.protocol import Load
from opconform.harness.model.sources import Source
from opconform.harness.run.judge import Plan, judge
from opconform.harness.run.pool import Interruption
from opconform.harness.run.selftest import LIBRARY
from opconform.harness.triage.known import Known
from opconform.harness.triage.replay import Stored, restore
from opconform.harness.triage.resizing import resized, sizes_of
from opconform.harness.worker.local import LocalWorker
from opconform.impls.selftest import FAULTS
from opconform.reference.ops import DEFINITIONS
from opconform.reports import wording

DRAWS = 6

# Faults of size, layout and values that quick effort catches in float32.
NAMES = """
norm/row-pitch l1_norm/nan-as-zero l1_norm/peel-added-twice hardtanh/nan-lost-in-vectors
log_softmax/log-of-softmax huber_loss/infinity-cancels hardtanh/grad-out-grad-strides
norm/grad-halving-warps l1_norm/saturated-infinity logsumexp/unshifted
hardtanh/grad-negative-strides binary_cross_entropy_with_logits/overflows
p_norm/column-tile-uncleared cumsum/carry-of-one-tile norm/grad-ignored-strides p_norm/lost-nan
kl_div/zero-target dist/minima-merged-by-maximum l1_norm/inclusive-chunk-end embedding/15-bit-index
p_norm/zero-filled-lanes matmul/tail-masked-on-one-side swiglu/strides-of-gate l1_norm/aligned-loads
hsigmoid_loss/dropped-tail dequantize/short-last-block norm/leftover-rows
linear/grad-bias-of-128-rows l1_norm/dropped-tail dist/grad-overlapping-tail
""".split()  # noqa: SIM905


def found(fault):
    """The fault's first core failure, with the trial that it stores."""
    worker = LocalWorker(Load(Source(fault.name, fault.name, LIBRARY, "build", fault.name)), 30)
    subject = Subject(DEFINITIONS[fault.op], worker)
    plan = Plan(("gradients" if fault.suffix else "values",), "quick", fail_fast=True)
    dtype = worker.description.dtypes_of(fault.op)[0]
    failures = judge(subject, dtype, plan, Known(), Interruption(), lambda news: None).failures
    core = [each for each in failures if each.level == "core"]
    failure = min(core, key=lambda each: each.elements, default=None)
    return subject, failure, failure and restore(subject, Stored.of(failure))


def fails(subject, trial):
    verdicts = core_verdicts(trial, attempt(subject, trial))
    return (
        any(v.failed for v in verdicts)
        if any(v.failed or v.status == "pass" for v in verdicts)
        else None
    )


def fresh(trial, seed):
    whole = {
        name: array.expanded() for name, array in trial.case.tensors.items() if array.stretched
    }
    return trial.on(replace(trial.case.with_tensors(**whole), random_data=True)).other(seed)


def new_inputs(subject, trial, condition):
    """Trials, each with whether it meets the condition."""
    draw, own = random.Random(1), sizes_of(subject.scope, trial.case)
    is_any = condition.values == []
    wanted = {True: DRAWS, False: DRAWS} if condition.sizes is not None else {}
    for seed in range(100, 500) if wanted else ():
        sizes = {
            k: draw.choice([n, draw.randint(1, n + 2), draw.randint(n, 2 * n + 9)])
            for k, n in own.items()
        }
        if sizes == own or not (case := resized(subject.scope, trial.case, sizes)):
            continue
        sizes |= sizes_of(subject.scope, case, merged=True)
        if wanted[meets := all(rule.holds(sizes) for rule in condition.sizes)]:
            wanted[meets] -= 1
            yield (fresh(trial.on(case), seed) if is_any else trial.on(case)), meets
    if is_any:
        yield fresh(trial, 99), True
    if condition.layouts:
        yield trial.on(trial.case.contiguous()), False


def outcome(fault):
    """The condition in words, and the shapes of the new inputs that contradict it."""
    subject, failure, trial = found(fault)
    condition = failure and failure.condition
    if not condition or not (condition.sizes or condition.values or condition.layouts):
        return (failure and ""), []
    answers = (
        (each, meets, fails(subject, each)) for each, meets in new_inputs(subject, trial, condition)
    )
    wrong = [
        (sizes_of(subject.scope, each.case), meets)
        for each, meets, got in answers
        if got not in (meets, None)
    ]
    return wording.condition(condition), wrong


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_new_inputs_fail_if_they_meet_the_stated_condition_and_pass_if_not():
    outcomes = {name: outcome(FAULTS[name]) for name in NAMES}
    assert len(outcomes) == 30 and None not in [said for said, _ in outcomes.values()]
    assert {name: found for name, found in outcomes.items() if found[1]} == {}
    assert sum(bool(said) for said, _ in outcomes.values()) >= 25
    assert outcomes["cumsum/carry-of-one-tile"][0] == "when N is over 1,024, for any values"
