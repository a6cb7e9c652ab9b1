"""A failure in words: the call, what it should have given, and what it gave."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from . import tensors, text, wording
from .results import Accuracy, CaseRecord, Element, Failure, Mismatch
from .tallies import grouped

Fact = tuple[str, str]

# The most lines of inputs, in full and in brief, and of a log in brief.
_INPUTS, _BRIEF_INPUTS, _BRIEF_LOG = 40, 8, 4


# When each declaration is the right answer to the failure that it would explain.
_CONDITIONS = {
    "ALIGNMENT": "If it takes only aligned tensors",
    "VALUES": "If it is meant only for such values",
    "ACCEPTS": "If it is meant only for such sizes",
    "ARRAYS": "It was handed NumPy arrays. If it takes PyTorch tensors",
    "LAYOUTS": "If it takes only such tensors",
    "OVERWRITES": "If it reuses the buffer on purpose",
    "PRECISION": "If it computes in that precision on purpose",
    "VALIDATES": "If it trusts its caller",
}


def hint(failure: Failure) -> str:
    """The declaration that would explain a failure, as advice."""
    condition = _CONDITIONS.get(failure.hint.partition(" ")[0])
    line = failure.hint
    if re.search(r"\.(so|dylib)[.\d]*$", failure.source):
        line = f"OPCONFORM_DECLARE({line.replace(' = ', ', ', 1)});"
    return text.line(f"{condition}, add: {line}" if condition else failure.hint)


def problem(failure: Failure) -> str:
    """What is wrong, in a sentence or two."""
    verdict = wording.precision(failure)
    return text.line(f"This error is {verdict}. {failure.summary}" if verdict else failure.summary)


def condition(failure: Failure) -> str:
    return text.line(wording.condition(failure.condition), 600) if failure.condition else ""


def call(failure: Failure) -> str:
    """The call as its author would write it, with the attributes' values."""
    function, case = failure.function, failure.case
    given = {**case.tensors, **(case.symbols or {})}
    arguments = []
    for parameter, known in function.parameters.items():
        shown = text.name(parameter)
        is_list = f"{known}_0" in (*given, *case.attributes)
        if known in case.attributes:
            arguments.append(f"{shown}={text.name(str(case.attributes[known]))}")
        elif known == "wrt" and case.wrt is not None:
            arguments.append(f"{shown}={text.shape(case.wrt)}")
        elif is_list or known in given or known in (*failure.outputs, "equal", "wrt"):
            arguments.append(shown)
    written = text.line(f"{text.name(function.name)}({', '.join(arguments)})", 500)
    return f"the framework's gradient of {written}" if function.autograd else written


def inputs(case: CaseRecord) -> Iterator[str]:
    for name, shape in (case.symbols or {}).items():
        yield f"{text.name(name)} has shape {text.line(text.shape(shape))}"
    for name, tensor in () if case.symbols else case.tensors.items():
        yield from tensors.written(text.name(name), tensor)


def is_gradient(failure: Failure) -> bool:
    return failure.probe != "shape" and "out_grad" in failure.case.tensors


def mismatch_of(failure: Failure) -> Mismatch | None:
    """The wrong values, under a name that tells a gradient from the input that it belongs to."""
    if failure.mismatch and is_gradient(failure):
        return replace(failure.mismatch, output=f"{failure.mismatch.output}_grad")
    return failure.mismatch


def place(mismatch: Mismatch, element: Element) -> str:
    return text.name(mismatch.output) + (text.shape(element.index) if element.index else "")


def pair(element: Element, dtype: str) -> tuple[str, str]:
    """Expected and got, with the digits that it takes to tell a wrong one apart."""
    expected, got = text.value(element.expected, dtype), text.value(element.got, dtype)
    if element.wrong and expected == got:
        return str(element.expected), str(element.got)
    return expected, got


def error(element: Element) -> str:
    """How far off an element is. A NaN or an infinity is no distance away."""
    if not all(math.isfinite(float(number)) for number in (element.expected, element.got)):
        return ""
    ulps = f"{text.amount(element.ulps)} ULP{'s' * (element.ulps != 1)}"
    if not math.isfinite(float(element.share)):
        return ulps
    return f"{ulps}, {text.amount(element.share)} times the bound"


def bound(element: Element) -> str:
    size = float(element.bound)
    if size == 0 or not math.isfinite(float(element.expected)):
        return "0: it must match exactly"
    return text.amount(size)


def extent(mismatch: Mismatch) -> str:
    total = math.prod(mismatch.shape)
    return f"{mismatch.wrong:,} of {text.count(total, 'element')} of {text.name(mismatch.output)}"


def worst(failure: Failure) -> str:
    """The largest error on any case, unless this case already shows it."""
    element = failure.worst
    if element is None or (failure.mismatch and failure.mismatch.worst == element):
        return ""
    expected, got = pair(element, failure.dtype)
    off = f" ({error(element)})" if error(element) else ""
    return f"{got} for {expected} on another case{off}"


def where(accuracy: Accuracy) -> str:
    """Along each axis, the indices whose error is over the limit, unless that is nearly all."""
    spans = []
    for axis, (length, profile) in enumerate(zip(accuracy.shape, accuracy.profiles, strict=False)):
        over = [at for at, ratio in enumerate(profile) if not float(ratio) <= accuracy.limit]
        if axis == accuracy.axis and not over:
            over_span = accuracy.start, accuracy.stop
        elif over and 2 * (over[-1] - over[0] + 1) <= len(profile):
            over_span = (
                bin_start(over[0], len(profile), length),
                bin_start(over[-1] + 1, len(profile), length),
            )
        else:
            spans.append(":")
            continue
        spans.append(f"{over_span[0]}" + f":{over_span[1]}" * (over_span[1] > over_span[0] + 1))
    whole = f"{text.name(accuracy.output)}{text.shape(accuracy.shape)}"
    if set(spans) <= {":"} and accuracy.axis is None:
        return f"throughout {whole}"
    if accuracy.axis is not None and spans[accuracy.axis : accuracy.axis + 1] == [":"]:
        return f"in much of {whole}, and worst at {accuracy.start} along axis {accuracy.axis}"
    return f"in [{', '.join(spans)}] of {whole}"


def excess(accuracy: Accuracy) -> str:
    return f"{text.amount(accuracy.ratio)} times the plain formula's error, {where(accuracy)}"


def bin_start(bin: int, bins: int, size: int) -> int:
    """The first index in a bin, where index i falls in bin `i * bins // size`."""
    return -(-bin * size // bins)


def other_symptoms(failure: Failure) -> list[str]:
    listed = ", ".join(symptom.replace("_", " ") for symptom in failure.other_symptoms)
    return [f"other symptoms on other cases: {listed}"] * bool(listed)


def sharing(others: Sequence[Failure]) -> list[str]:
    """The clauses that other failures of a finding break, with their dtypes."""
    clauses = grouped(others, lambda failure: failure.clause)
    dtypes = {c: text.listing(sorted(f.dtype for f in group)) for c, group in clauses.items()}
    return [
        f"{text.listing(map(text.name, group), 12)} in {shared}"
        for shared, group in grouped(dtypes, dtypes.__getitem__).items()
    ]


def attributes_before(failure: Failure) -> str:
    """The attributes of the other call that a failure involves, if they are not the case's."""
    if failure.before is None or failure.before.attributes == failure.case.attributes:
        return ""
    return text.line(", ".join(f"{k}={v}" for k, v in failure.before.attributes.items()))


def facts(failure: Failure, others: Sequence[Failure] = (), brief: bool = False) -> list[Fact]:
    """What is known of a failure, as labelled text that is safe to show.

    If `brief`, it is only what a reader needs to mend the kernel, beside the failure's summary.
    """
    most = _BRIEF_INPUTS if brief else _INPUTS
    found = [("call", call(failure)), ("input", _first_lines(inputs(failure.case), most))]
    if failure.before:
        other = "\n".join([_first_lines(inputs(failure.before), most), attributes_before(failure)])
        found.append(("refill" if failure.probe == "memory" else "after", other.rstrip()))
    found += _difference(failure, brief)
    found += [
        ("where", where(failure.accuracy) if failure.accuracy else ""),
        ("fails", condition(failure)),
        ("flaky", text.line(failure.intermittent or "")),
    ]
    also = [*sharing(others)[:12], *other_symptoms(failure)]
    if not brief:
        found += [
            ("unshrunk", excess(failure.unshrunk) if failure.unshrunk else ""),
            ("worst", worst(failure)),
        ]
    found.append(("also", text.line("; ".join(also)) if brief else "\n".join(also)))
    if failure.symptom in ("raised", "crash", "timeout"):
        found.append(("log", text.log(failure.log, 1200, _BRIEF_LOG if brief else 12)))
    found.append(("hint", hint(failure)))
    found.append(("replay", text.line(failure.replay, 5000)))
    return [(label, said) for label, said in found if said]


def _first_lines(lines: Iterable[str], most: int) -> str:
    every = list(lines)
    rest = len(every) - most
    return "\n".join(every if rest <= 1 else [*every[:most], f"and {rest:,} more lines"])


def _difference(failure: Failure, brief: bool) -> list[Fact]:
    """What was expected, and what came."""
    mismatch = mismatch_of(failure)
    if mismatch is None:
        got = text.plain(failure.got, 600, 8)
        if not brief:
            return [("expected", text.plain(failure.expected, 600, 8)), ("got", got)]
        if failure.symptom == "raised":  # A device's error goes on for lines that never differ.
            return [("got", text.line(text.first_line(failure.got), 600))]
        if failure.got.casefold() in failure.summary.casefold():
            return [("expected", text.line(failure.expected))] if failure.accuracy else []
        return [
            ("expected", text.plain(failure.expected, 600, 3)),
            ("got", text.plain(got, 600, 3)),
        ]
    element = mismatch.worst
    expected, got = pair(element, mismatch.dtype or failure.dtype)
    wrong = extent(mismatch) if math.prod(mismatch.shape) > 1 else ""
    found = [
        ("expected", f"{place(mismatch, element)} = {expected}"),
        ("got", f"{place(mismatch, element)} = {got}"),
    ]
    if not brief:
        return [*found, ("bound", bound(element)), ("error", error(element)), ("wrong", wrong)]
    errors = [("error", "; ".join(filter(None, [error(element), wrong and f"{wrong} wrong"])))]
    return errors if got in failure.summary and expected in failure.summary else found + errors
