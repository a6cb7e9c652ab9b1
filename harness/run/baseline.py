"""The usual way to test a kernel, against which the self-test measures the harness."""

from collections.abc import Callable, Iterator
from itertools import cycle, islice
from random import Random

import numpy as np

from ..checks import results
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..checks.values import expectation_of
from ..generate import attributes
from ..generate.compose import compose
from ..generate.extents import Form
from ..generate.outline import plain
from ..model.protocol import Result
from .suite import Suite


def trials(suite: Suite, number: int) -> Iterator[Trial]:
    """Small, contiguous, standard-normal cases, over the five commonest attribute settings."""
    random = Random(f"baseline/{suite.scope.op.name}")
    for pinned in islice(cycle(attributes.settings(suite.scope)[:5]), number):
        form = Form(random.randint(1, 3), (random.randint(2, 40),), least=2, most=4)
        outline = plain(form, "normal", pinned=pinned)
        if case := compose(suite.scope, suite.dtype, outline, random):
            problem = Problem(suite.definition, case)
            yield from (Trial("forward", problem), Trial("gradient", problem))


def fails(subject: Subject, trial: Trial, agrees: Callable[..., bool]) -> bool:
    """Whether the first output, or any gradient, disagrees with the reference's value."""
    role, expectation = trial.role, expectation_of(trial.problem, trial.role)
    if role not in subject.functions or expectation is None:
        return False
    reply = subject.call(results.request(trial.problem, role), "baseline")
    compared = expectation.results if role == "gradient" else expectation.results[:1]
    for expected, result in zip(compared, [*reply.results, *[None] * len(compared)], strict=False):
        if expected is None:
            continue
        if not (isinstance(result, Result) and result.packed and result.shape == expected.shape):
            return True
        judged = np.isfinite(expected.bound)
        if not agrees(
            result.packed.values.ravel()[judged], expected.value[judged], trial.case.dtype
        ):
            return True
    return False
