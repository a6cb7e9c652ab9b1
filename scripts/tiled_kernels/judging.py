"""One of the self-test's kernels against its PyTorch reference, in this process."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import torch

from opconform.harness.model.options import Effort
from opconform.harness.model.sources import Source
from opconform.harness.pytorch.choices import Choices
from opconform.harness.pytorch.judging.report import Report
from opconform.harness.pytorch.judging.session import sessions
from opconform.harness.pytorch.judging.study import Study
from opconform.harness.pytorch.kernels import plugins
from opconform.harness.pytorch.specs import reading
from opconform.impls import selftest
from opconform.reports import diagnostic

REFERENCES = Path(__file__).with_name("references.py")
NO_BUDGET = 1e6  # So that the scores do not depend on the machine.


@lru_cache(maxsize=1)
def study_of(op: str, seed: int, has_window: bool) -> tuple[Study, plugins.Brief]:
    spec = next(each for each in reading.read(REFERENCES) if each.reference.name == op)
    generator, examples = torch.Generator().manual_seed(seed), []
    for each in (x for x in spec.reference.examples if has_window or not x.scalars.get("window")):
        floats = {name: x for name, x in each.tensors.items() if x.is_floating_point()}
        drawn = {name: torch.randn(x.shape, generator=generator) for name, x in floats.items()}
        examples.append(each.with_tensors(drawn))
    return Study(replace(spec.reference, examples=examples), "varied", remembers=True), spec.brief


def failure(name: str, op: str, effort: Effort, seed: int) -> str:
    """Its first core failure in words, or nothing."""
    # PyTorch's attention has no window, so its test would have no example with one.
    study, brief = study_of(op, seed, has_window=(name, op) != ("pytorch", "attention"))
    members = {"ARRAYS": "numpy"} | vars(selftest.build(name))
    members |= {"GRADIENTS": True} if members["ARRAYS"] == "torch" else {}
    kernel = plugins.candidate(SimpleNamespace(**members), brief)
    choices = Choices(effort=effort, seed=seed, budget=NO_BUDGET, fail_fast=True)
    found = sessions(study, kernel, choices, shrinks=False)
    for each in Report(Source(name, name), choices).results(found).failures:
        if each.level == "core":
            shapes = {name: x.shape for name, x in each.case.tensors.items()}
            error = diagnostic.error(each.mismatch.worst) if each.mismatch else each.got
            ratio = each.accuracy and f"{each.accuracy.ratio:.3g} of {each.accuracy.limit}"
            where = f"{each.clause} in {each.dtype}, {each.scenario}, {shapes}"
            return f"{where} {each.case.attributes}: {each.summary} {ratio or error}"
    return ""
