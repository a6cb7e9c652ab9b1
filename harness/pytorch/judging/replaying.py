"""Judging a stored failure against a PyTorch reference again."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ....reports.reasons import Condition
from ....reports.results import Failure, attribute_value
from ...model.errors import UsageError
from ...model.sources import Source
from .. import modules, saved
from ..calls import Call, Placeholder
from ..cases.building import AS_GIVEN
from ..cases.draft import Draft
from ..choices import Choices
from ..kernels import loading, worker
from ..kernels.candidate import Candidate, Repetition
from ..reference import Reference
from ..specs import reading
from ..specs.spec import Spec, brief_of, on_device
from . import enlarging, records
from .examiner import Examiner, Judged, Knowledge
from .precautions import draft_of
from .report import Report
from .shrinking import Witness
from .study import Study

# How often a failure is tried that does not come on every call.
_INTERMITTENT_TRIES = 200


def replayed(
    stored: Failure,
    folder: Path,
    source: Source,
    files: Sequence[Path],
    choices: Choices,
    here: bool,
) -> Failure | None:
    """The failure as it is now, or None if it is gone. With `here`, no worker is started."""
    spec = _asserted(stored, folder) if "reference" in stored.extra else _from_files(stored, files)
    names = {name for name in stored.case.tensors if not name.endswith("_grad")}
    examples = enumerate(spec.reference.examples)
    fitting = [at for at, x in examples if x.tensors.keys() - x.paths <= names <= x.tensors.keys()]
    if not fitting:
        raise UsageError(f"No example of {stored.op} has the stored case's tensors any more.")
    kernel: Candidate
    with contextlib.ExitStack() as stack:
        if here:
            kernel = loading.loaded(
                source, spec.brief, None, stack.enter_context(TemporaryDirectory())
            )
        else:
            kernel = elsewhere = worker.Elsewhere(source, spec.brief, choices.timeout, None)
            stack.callback(elsewhere.close)
        losses = filter(None, str(stored.extra.get("precision", "")).split(","))
        precision = kernel.claims.domain.precision.union(losses)
        gpu = "cuda" if spec.prefers_gpu and torch.cuda.is_available() else None
        study = Study(
            on_device(spec.reference, choices.device or kernel.claims.device or gpu), "varied"
        )
        knowledge = Knowledge(precision, torch.get_num_threads())
        examiner = Examiner(
            study, fitting[0], getattr(torch, stored.dtype), kernel, choices, knowledge,
            lambda _, order: kernel.call(order),
        )  # fmt: skip
        for _ in range(_INTERMITTENT_TRIES if stored.intermittent else 1):
            judged = _judged(examiner, stored, folder)
            judged = judged if judged.flaws else examiner.knowledge.imprecise or judged
            if judged.flaws:
                witness = Witness(judged, judged.flaws[0], Condition())
                now = Report(source, choices).failure(stored.op, kernel.claims, witness, precision)
                return replace(now, condition=None, scenario="", scenario_sentence="")
    return None


def _from_files(stored: Failure, files: Sequence[Path]) -> Spec:
    if not files:
        raise UsageError(
            "Only the test that found this failure can call its kernel and its reference. It tries "
            f"this case first: {stored.replay}"
        )
    specs = (each for file in files for each in reading.read(file, skip_example=True))
    if found := next((each for each in specs if each.reference.name == stored.op), None):
        return found
    raise UsageError(f"{files[0]} has no reference called {stored.op}.")


def _asserted(stored: Failure, folder: Path) -> Spec:
    """Two functions that `assert_conforms` was given, each at the top level of a module."""
    (file, module, name), form = (
        json.loads(str(stored.extra[key])) for key in ("reference", "form")
    )
    try:
        function = getattr(saved.module_at(module, file), name)
    except Exception as error:
        raise UsageError(
            f"Cannot load {name} from {file}: {type(error).__name__}: {error}"
        ) from None
    inputs = [name for name in form["arguments"].values() if name in stored.case.tensors]
    example = Call(
        {parameter: Placeholder(name) for parameter, name in form["arguments"].items()},
        tuple(form["positional"]),
        dict.fromkeys(inputs, torch.empty(0)),
        {name: attribute_value(each) for name, each in stored.case.attributes.items()},
        form["defaults"],
        home=torch.device(str(stored.extra.get("device", "cpu"))),
    )
    example = records.restored(stored.case, example, folder, False).forward_only()
    reference = Reference(stored.op, modules.program_of(function), [example], file)
    constants = {"OVERWRITES": tuple(stored.overwrites)}
    kernel = json.loads(str(stored.extra["kernel"]))[2]
    return Spec(reference, replace(brief_of(reference), function=kernel, constants=constants))


def _judged(examiner: Examiner, stored: Failure, folder: Path) -> Judged:
    example = examiner.example
    call = records.restored(stored.case, example, folder, stored.check == "gradients")
    if example.paths and stored.format < 3:  # It does not record the constructor's integers.
        wanted = {k: n for k, n in call.sizes.items() if k not in call.scalars}
        sizes = examiner.fitter.exactly(examiner.signature.space.base, wanted) or call.sizes
        call = replace(
            call,
            scalars={k: sizes.get(k, x) if k in call.paths else x for k, x in call.scalars.items()},
        )
        call = replace(call, wrt=tuple(name for name in call.wrt if "running_" not in name))
    draft = draft_of(str(stored.extra.get("draft", ""))) or Draft(
        scenario="stored", repeated=stored.probe == "memory"
    )
    draft = replace(draft, asked=True, sizes=call.sizes)
    if stored.check == "errors":
        return enlarging.invalid_call(examiner, call, "")
    as_given = draft.scenario == "example" or AS_GIVEN in draft.values.values()
    oracle = examiner.oracle_for(call, as_given or stored.level != "core")
    if oracle is None:
        raise UsageError("The case was not judged: the reference now refuses it.")
    alongs = (
        [x for x in examiner.independent if x.dimension.name == stored.extra["along"]]
        if "along" in stored.extra
        else []
    )
    if alongs:
        repetition = Repetition(alongs[0], int(stored.extra["times"]), oracle.native)
        judged = enlarging.judged_repeated(examiner, draft, oracle, repetition)
    else:
        judged = examiner.judged(draft, oracle)
    assert judged
    if judged.outcome.trouble and not judged.flaws:
        raise UsageError(f"The case was not judged: {judged.outcome.message}")
    return judged
