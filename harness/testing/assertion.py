"""assert_conforms: a kernel judged against a PyTorch reference, from inside any test or script."""

import inspect
import json
import keyword
import os
import shlex
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, get_args

from ...reports import storage, terminal
from ...reports.results import Results
from ...reports.verdict import Overview
from ...spec.clauses import CHECKS
from ..model import options
from ..model.errors import UsageError, nearest
from ..model.sources import Source
from ..pytorch import modules
from ..pytorch.calls import Call, Placeholder
from ..pytorch.cases.draft import Draft
from ..pytorch.choices import Choices, SizeMode
from ..pytorch.judging import precautions
from ..pytorch.judging.report import Report
from ..pytorch.judging.session import sessions
from ..pytorch.judging.study import Study
from ..pytorch.kernels import claims
from ..pytorch.kernels.candidate import Here
from ..pytorch.reference import Reference
from ..pytorch.specs.functions import named_arguments
from ..pytorch.specs.spec import on_device
from ..run import output
from .warning import ConformanceWarning, warn

_OPTIONS = {
    "SIZES": "varied", "SHAPES": (), "EFFORT": "quick", "CHECKS": (), "SEED": 0, "STRICT": False,
    "TIMEOUT": 30.0, "BUDGET": None, "OUT": "conformance",
}  # fmt: skip
LOST_DEVICES: list[object] = []  # Those that a kernel's fault has left unusable in this process.
_CALLS: dict[object, Iterator[int]] = {}


def assert_conforms(
    kernel: Callable[..., Any], reference: Callable[..., Any], /, *example: Any, **keywords: Any
) -> Results:
    """Judge `kernel` on `kernel(*example)`, and on many calls like it, by what `reference` gives.

    A keyword that the reference takes is one more argument of the example. The others are the
    options `sizes`, `shapes`, `effort`, `checks`, `seed`, `strict`, `timeout`, `budget` and `out`,
    as for `opconform run`, and a plug-in's constants, such as ACCEPTS. Any of those may be written
    in capitals. A failure raises AssertionError, and leaves its reports in a folder in `out`. A
    reference that fails on the example or is random raises UsageError, as does a kernel that
    cannot be judged.
    """
    __tracebackhide__ = True
    if not (callable(kernel) and callable(reference)):
        raise UsageError(
            "assert_conforms takes the kernel and the reference themselves, uncalled, and then the "
            "tensors to call them with: assert_conforms(kernel, reference, x, weight)."
        )
    arguments, given = _sorted(keywords, reference)
    choices, name = _choices(given), _name_of(kernel) or "kernel"
    pairing = modules.paired(kernel, reference, _call(kernel, reference, example, arguments))
    call = pairing.example
    if not call.tensors:
        raise UsageError(
            "The example holds no tensor: assert_conforms(kernel, reference, x, weight)."
        )
    declared = claims.read(given, call.tensors, call.sizes, {})
    op = _name_of(reference) or _name_of(kernel) or "function"
    described = Reference(op, modules.program_of(reference, pairing.reference), [call])
    study = Study(
        on_device(described, declared.device), choices.sizes, frozenset(pairing.frozen),
        frozenset(pairing.kept),
    )  # fmt: skip
    candidate = Here(
        modules.program_of(kernel, pairing.kernel), declared, given.get("VALUES") or {}
    )
    place = Path(given["OUT"], f"{name}-{_place(name, sys._getframe(1).f_globals)}")
    journal = Path(f"{place}.unfinished")
    device, extra = study.reference.examples[0].device, _for_replay(kernel, reference, call)
    report = Report(Source(name, _file_of(kernel)), choices, extra=extra | {"device": str(device)})
    with precautions.undisturbed(device):
        stored = list(_stored(place, journal))
        with precautions.Watch(candidate, journal, choices.timeout) as watch:
            results = report.results(
                sessions(study, candidate, choices, stored=stored, watching=watch)
            )
    overview = Overview.of(results)
    folder = Path(f"{place}-{_identity(kernel)}")
    if overview.outcome == "pass":
        if folder.is_dir():
            with output.held(folder):  # That withdraws the report of its last failure.
                pass
        print(terminal.plain(f"{overview.word}: {overview.headline}"))
        warn(results)
        return results
    if overview.outcome == "open":
        raise UsageError(terminal.summary(results, False))
    if "kernel" not in extra:
        results = replace(results, failures=[replace(x, replay=_rerun()) for x in results.failures])
    with output.held(folder), output.writing(folder, "out="):
        report.write_files(folder / "failures")
        results = output.publish(results, folder)
    lines = ["", terminal.summary(results, False), f"Reports: {folder / 'report.html'}"]
    if watch.is_device_lost:
        lines.append("The device has faulted, so later tests in this process cannot be trusted.")
        LOST_DEVICES.append(device)
    raise AssertionError("\n".join(lines))


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(getattr(function, "forward", function)).parameters
    except (ValueError, TypeError):  # PyTorch's built-in functions have none.
        return {}


def _sorted(keywords: Mapping[str, Any], reference: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The example's arguments, and our own keywords in capitals."""
    own, ours = _parameters(reference), [*claims.CONSTANTS, *_OPTIONS]
    is_open = not own or any(each.kind is each.VAR_KEYWORD for each in own.values())
    arguments, given = {}, dict[str, Any](_OPTIONS)
    for name, value in keywords.items():
        if name in ours or (name.upper() in ours and name not in own):
            given[name.upper()] = value
        elif name in ("atol", "rtol") and name not in own:
            raise UsageError(f"assert_conforms derives its limits from the reference. Drop {name}.")
        elif name not in own and not is_open:
            known = [*claims.CONSTANTS, *map(str.lower, _OPTIONS), *own]
            raise UsageError(
                f"Neither assert_conforms nor the reference takes {name!r}. {nearest(name, known)}"
            )
        else:
            arguments[name] = value
    return arguments, given


def _choices(given: Mapping[str, Any]) -> Choices:
    def one_of(option: str, allowed: Any) -> Any:
        return options.chosen_names(option.lower(), [str(given[option])], get_args(allowed))[0]

    options.require_seconds("timeout", given["TIMEOUT"])
    options.require_seconds("budget", given["BUDGET"])
    return Choices(
        effort=one_of("EFFORT", options.Effort),
        seed=int(given["SEED"]),
        checks=options.chosen_names("check", given["CHECKS"], CHECKS) or CHECKS,  # type: ignore[arg-type]
        strict=bool(given["STRICT"]),
        timeout=given["TIMEOUT"],
        budget=given["BUDGET"],
        fail_fast=True,
        sizes=one_of("SIZES", SizeMode),
        shapes=options.shapes_of(given["SHAPES"]),
    )


def _call(
    kernel: Any, reference: Any, example: tuple[Any, ...], keywords: Mapping[str, Any]
) -> Call:
    """The example. A numeric default that both functions have may vary too."""
    named = (named_arguments(getattr(f, "forward", f), example) for f in (reference, kernel))
    positional = min(
        (x.positional for x in named), key=lambda x: sum(k.startswith("arg") for k in x)
    )
    call = Call.of({**dict(zip(positional, example, strict=True)), **keywords}, positional)
    ours, theirs = _parameters(reference), _parameters(kernel)
    later = list(theirs)[len(example) :]
    defaults = {
        name: each.default
        for name, each in ours.items()
        if name in later and name not in call.arguments and isinstance(each.default, int | float)
    }
    return replace(call, scalars={**call.scalars, **defaults}, defaults=defaults)


def _name_of(function: Any) -> str:
    """A name fit for an operator, or none for such as a lambda."""
    function = getattr(function, "func", function)
    if getattr(function, "__name__", "") == "apply" and hasattr(function, "__self__"):
        function = function.__self__
    name = getattr(function, "__name__", type(function).__name__).strip("_")
    return name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else ""


def _code_of(function: Any) -> Any:
    inner = getattr(function, "forward", getattr(function, "func", function))
    return getattr(inspect.unwrap(inner), "__code__", None)


def _file_of(function: Any) -> str:
    return str(code.co_filename) if (code := _code_of(function)) else repr(type(function))


def _checksum(*parts: object) -> str:
    return f"{zlib.crc32(repr(parts).encode()):08x}"


def _place(kernel: str, home: Mapping[str, Any]) -> str:
    """The same for the same call of the same test or script, whenever that runs again."""
    caller = os.environ.get("PYTEST_CURRENT_TEST", ""), home.get("__file__"), kernel
    return _checksum(caller, next(_CALLS.setdefault(caller, count())))


def _identity(kernel: Any) -> str:
    """Tells apart two kernels of one name that a script judges in separate runs."""
    code, plain = _code_of(kernel), (bool, int, float, str)
    arguments = () if "PYTEST_CURRENT_TEST" in os.environ else sys.argv
    if code is None:
        return _checksum(arguments)[:4]
    cells = [each.cell_contents for each in getattr(kernel, "__closure__", None) or ()]
    used = [getattr(kernel, "__globals__", {}).get(name) for name in code.co_names]
    constants = [each for each in (*code.co_consts, *cells, *used) if isinstance(each, plain)]
    return _checksum(arguments, code.co_filename, code.co_code, code.co_names, constants)[:4]


def _stored(place: Path, journal: Path) -> Iterator[Draft]:
    """The cases that this call died on or failed, when it last ran."""
    texts = []
    if last := precautions.unfinished(journal):
        said = terminal.plain(f"The last run died on this case, which is tried again: {last[0]}")
        print(f"opconform: {said}", file=sys.stderr, flush=True)
        warnings.warn(said, ConformanceWarning, stacklevel=3)
        texts.append(last[1])
    for file in sorted(place.parent.glob(f"{place.name}-*/failures/*.json")):
        try:
            texts.append(str(storage.load_failure(file).extra.get("draft", "")))
        except storage.FormatError:
            continue
    drafts = filter(None, map(precautions.draft_of, dict.fromkeys(texts)))
    return (
        replace(each, scenario="stored", asked=False)
        for each in drafts
        if each.scenario != "example"
    )


def _importable(function: Any) -> list[str] | None:
    """Its file, module and name, if it is at the top level of a module that is no script."""
    name = getattr(function, "__name__", "")
    homes = (getattr(function, "__module__", None) or "", "torch", "torch.nn.functional")
    for module in (sys.modules.get(home) for home in homes if home != "__main__"):
        if module and getattr(module, name, None) is function and getattr(module, "__file__", None):
            return [str(module.__file__), module.__name__, name]
    return None


def _for_replay(kernel: Any, reference: Any, call: Call) -> dict[str, str]:
    """What `opconform replay` needs. It is empty if only the caller can make this call again."""
    found = {"kernel": _importable(kernel), "reference": _importable(reference)}
    if not all(found.values()) or not all(
        isinstance(x, Placeholder) for x in call.arguments.values()
    ):
        return {}
    form = {
        "arguments": {name: each.name for name, each in call.arguments.items()},
        "positional": call.positional,
        "defaults": call.defaults,
    }
    return {name: json.dumps(each) for name, each in {**found, "form": form}.items()}


def _rerun() -> str:
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return shlex.join(["pytest", test] if test else ["python", *sys.argv])
