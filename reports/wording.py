"""The sentences for the records in `reasons`, and the text fields that repeat them in a file."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from . import text
from .reasons import Bound, Condition, Gap, Hint, Reason, SizeRule
from .results import UNNAMED, Coverage, Failure

_GAPS = {
    Reason.NONE_COMPARED: "no {checked} was compared: {because}",
    Reason.EXAMPLE_TOO_LARGE: "the example was not judged, since it does not fit in memory. "
    "--skip-example judges the kernel without it",
    Reason.NOT_LOADED: "it could not be loaded: {detail}",
    Reason.NO_RESTART: "its worker could not start again: {detail}",
    Reason.NO_CANDIDATE: "the problem[ {names}] has no candidate",
    Reason.NO_PROBLEM: "the candidate[ {names}] has no problem",
    Reason.PROBLEM_NOT_LOADED: "its problem does not load: {detail}",
    Reason.ALL_REFUSED: "no {checked} was compared: {because}",
    Reason.NO_INPUT_REQUIRES_GRAD: "gradients were not judged: no input requires one",
    Reason.OUTSIDE_AUTOGRAD: "gradients were not judged: the result[ {names}] is outside "
    "autograd's graph",
    Reason.EXAMPLE_SKIPPED: "the example was skipped",
    Reason.BUDGET: "the budget of {seconds} cut the last[ {count}] cases",
    Reason.ONLY_EXAMPLE_SIZES: "judged only at the examples' sizes",
    Reason.FIXED_DIMENSIONS: "{names} could not be varied",
    Reason.FIXED_WEIGHTS: "the module's weights were not varied",
    Reason.ONLY_EXAMPLE: "judged only on the example, since the reference took no other call",
    Reason.SCRATCH: "the reference uses {names} as scratch space, which was not compared",
    Reason.WORKSPACE: "no size exceeded the example's, since {names} may be a workspace",
    Reason.NOT_IMPLEMENTED: "refused {calls} with NotImplementedError[ ({detail})]",
    Reason.NOT_PAST_INT32: "not run past 2^31 elements[: {because}]",
    Reason.NO_MEMORY_FOR_ORACLE: "for lack of memory, compared only with the reference's own "
    "result[ on {cases}]",
    Reason.TOO_WIDE: "the error bound[ of {names}] is too wide to mean anything",
    Reason.COMPILES_EACH_SHAPE: "it compiles for each shape, so few shapes were tried",
    Reason.ONLY_PYTORCH_OPERATORS: "every operator that it ran was PyTorch's own",
    Reason.NEVER_LAUNCHED: "it defines a kernel that never launched[: {names}]",
    Reason.FAIL_FAST: "--fail-fast left it at its first failure",
    Reason.REFUSED: "{detail}",
    Reason.INEXPRESSIBLE: "{detail}",
    Reason.NO_AUTOGRAD: "autograd cannot follow it[: {detail}]",
    Reason.NOT_TWICE_DIFFERENTIABLE: "it cannot be differentiated twice",
    Reason.NOT_DEFINED: "{first} is not defined",
    Reason.ONLY_GRADIENT_DEFINED: "{first} is not defined (--check gradients judges a gradient "
    "alone)",
    Reason.DTYPE_NOT_DECLARED: "{first} is not in DTYPES",
    Reason.NOT_TAKEN: "{first} does not take {last}",
    Reason.NOT_RETURNED: "{first} is not returned",
    Reason.TRUSTS_CALLER: "it declares VALIDATES = False",
    Reason.ONLY_CONTIGUOUS: 'it declares LAYOUTS = "contiguous"',
    Reason.OPTIONAL_FEATURE: "it refuses {spoken}, as it may",
    Reason.TIMED_OUT: "{first} timed out on an earlier case",
    Reason.CRASHED: "{first} failed too badly on earlier cases",
    Reason.INTERRUPTED: "the run was interrupted",
    Reason.OVER_MAX_ELEMENTS: "it has more than MAX_ELEMENTS = {count} elements",
    Reason.TOO_SLOW: "at the pace seen, {count} elements might outlast --timeout",
    Reason.NO_MEMORY: "{count} elements need more memory than is free",
    Reason.OUT_OF_MEMORY: "it ran out of memory on {count} elements",
    Reason.TOO_VARIED: "its elements vary too much to be sent whole",
    Reason.WRONG_AFRESH: "it is wrong on a first call too",
    Reason.NO_FORWARD_RESULT: "the forward call that it needs gave no result",
    Reason.NONE_REFUSED: "no such call was refused",
    Reason.UNREACHED: "no case reached it",
    Reason.NO_VALID_CALL: "no valid call has the shapes that a scenario asks for",
    Reason.MISALIGNED: "no such call keeps to ALIGNMENT",
    Reason.EFFORT_SPENT: "the reference's time for this effort was used up",
    Reason.REFERENCE_TOO_SLOW: "the reference would take too long on it",
    Reason.REFERENCE_TOO_LARGE: "a case is too large for the reference's memory",
    Reason.UNSPECIFIED_WHEN_LONG: "the formula's result is unspecified on a long case",
    Reason.EVERY_CALL_FAILED: "every call failed",
    Reason.EVERY_CALL_REFUSED: "{first} refused every ordinary call ({because})",
    Reason.NO_ORDINARY_CASE: "no ordinary, non-empty case reached {first}",
    Reason.FORMULA_CANCELS: "the error bound is too wide to mean anything. Write the formula "
    "in {detail} in a form that cancels less",
    Reason.NO_GRADIENT_COMPARED: "no gradient was compared: {because}",
    Reason.SOME_REFUSED: "refused some valid {first} ({because})",
    Reason.MOST_REFUSED: "refused most valid {first} ({because})",
    Reason.OUTPUT_UNCOMPARED: "never compared {first}: {because}",
    Reason.GRADIENT_UNCOMPARED: "never compared the gradient of {first}: {because}",
    Reason.CLAUSES_REFUSED: "does not support {names}",
    Reason.CLAUSE_UNJUDGED: "could not judge {names}: {because}",
    Reason.GAVE_UP: "some cases were not run, as {because}",
    Reason.NOT_COMPILED: "{detail}",
    Reason.NO_COTANGENT: "no gradient was sent through {first}: {last} is not a parameter",
    Reason.NEVER_VARIED: "never varied {names}",
    Reason.FEW_ELEMENTS: "never reached {count} elements",
    Reason.SHAPE_UNREACHED: "never reached {detail}",
    Reason.PASSED_OVER: "{first} is not judged",
    Reason.MISNAMED_GRADIENT: "{first} is not judged: a gradient must be called {last}_grad",
    Reason.MISSPELT_CONSTANT: "{first} has no effect",
}

_RELATIONS = {
    "at_most": "at most {size:,}",
    "over": "over {size:,}",
    "exactly": "{size:,}",
    "one_of": "{sizes}",
    "multiple": "a multiple of {size:,}",
    "no_multiple": "no multiple of {size:,}",
    "power_of_two": "a power of two",
    "equal": "equal to {other}",
    "different": "different from {other}",
}

_PRECISIONS = {"tf32": "TF32", "fast-math": "fast math", "fp8-sums": "Hopper's fp8 sums"}

_NO_LIMIT = 1 << 31  # Where a range of sizes ends if nothing bounds it.


def gap(gap: Gap) -> str:
    """A phrase. The part of a template in brackets is left out if its field is empty."""
    fields = {
        "names": text.listing(map(text.name, gap.names)),
        "first": text.name(gap.names[0]) if gap.names else "",
        "last": text.name(gap.names[-1]) if gap.names else "",
        "spoken": text.name("".join(gap.names).replace("_", " ")),
        "checked": "gradient" if "gradients" in gap.names else "value",
        "count": f"{gap.count:,}" if gap.count else "",
        "cases": text.count(gap.count, "case") if gap.count else "",
        "calls": text.count(gap.count, "valid call"),
        "seconds": f"{gap.seconds:g} s",
        "detail": text.clip(text.first_line(gap.detail), 200).rstrip("."),
        "because": _because(gap),
    }
    said = ""
    for at, part in enumerate(_GAPS[gap.reason].replace("]", "[").split("[")):
        is_empty = any(f"{{{name}}}" in part for name, value in fields.items() if not value)
        said += "" if at % 2 and is_empty else part.format_map(fields)
    return said


def _because(effect: Gap) -> str:
    return gap(effect.because) if effect.because else ""


def with_gaps(coverage: Coverage, gaps: Iterable[Gap]) -> Coverage:
    """The coverage with just these `reasons`, and `missing`, `refused` and `gaps` to match."""
    reasons = list(dict.fromkeys(gaps))
    blocking = next((each for each in reasons if each.rules_out_a_pass), None)
    refused = [each for each in reasons if each.reason == Reason.ALL_REFUSED]
    return replace(
        coverage,
        reasons=reasons,
        missing=gap(blocking) if blocking else "",
        refused={each.names[0]: gap(each) for each in refused},
        gaps=[gap(each) for each in reasons if each != blocking and each not in refused],
    )


def with_hint(failure: Failure, hint: Hint | None) -> Failure:
    """The failure with this `remedy`, and its `hint` to match."""
    return replace(failure, remedy=hint, hint=declaration(hint) if hint else "")


def declaration(hint: Hint) -> str:
    """The line of Python to add."""
    value: Any = hint.value
    if hint.name == "ACCEPTS":
        pairs = (f"{json.dumps(name)}: {_accepted(own)}" for name, own in _by_dimension(value))
        written = "{" + ", ".join(pairs) + "}"
    elif isinstance(value, Mapping):
        written = "{" + ", ".join(_clamp(name, *span) for name, span in value.items()) + "}"
    elif isinstance(value, int):
        written = repr(value)
    elif isinstance(value, str) or (hint.name == "PRECISION" and len(value) == 1):
        written = json.dumps(value if isinstance(value, str) else value[0])
    else:
        written = f"({', '.join(map(json.dumps, value))}{',' if len(value) == 1 else ''})"
    return f"{hint.name} = {written}"


def _by_dimension(rules: Sequence[SizeRule]) -> Iterator[tuple[str, list[SizeRule]]]:
    for name in dict.fromkeys(rule.dimension for rule in rules):
        yield name, [rule for rule in rules if rule.dimension == name]


def _accepted(rules: Sequence[SizeRule]) -> str:
    """The sizes of one dimension that meet its rules, as ACCEPTS takes them."""
    sizes = {rule.relation: rule.size for rule in rules}
    if other := next((rule.other for rule in rules if rule.relation == "equal"), None):
        return json.dumps(other)
    if "exactly" in sizes:
        return f"({sizes['exactly']},)"
    most, step = sizes.get("at_most", _NO_LIMIT - 1), sizes.get("multiple") or 1
    least = (sizes.get("over", 0) // step + 1) * step
    if "power_of_two" in sizes:
        start = f"{(least - 1).bit_length()}, " if least > 1 else ""
        return f"[2**n for n in range({start}{most.bit_length()})]"
    stop = most + 1 if "at_most" in sizes else "1 << 31"
    return f"range({least}, {stop}{f', {step}' if step > 1 else ''})"


def _clamp(name: str, low: Bound, high: Bound) -> str:
    variable = name if name.isidentifier() else "x"
    ends = (repr(end) if math.isfinite(float(end)) else f'float("{end}")' for end in (low, high))
    return f"{json.dumps(name)}: lambda {variable}: {variable}.clamp({', '.join(ends)})"


def precision(failure: Failure) -> str:
    """For instance, "within the precision of TF32". Empty without a PRECISION hint."""
    if not (failure.remedy and failure.remedy.name == "PRECISION"):
        return ""
    value = failure.remedy.value
    names = map(str, value if isinstance(value, list | tuple) else [value])
    spoken = [_PRECISIONS.get(name, text.name(name)) for name in names if name != "fused"]
    return f"within the precision of {text.joined(spoken or [text.name(failure.dtype)])}"


def dimension(name: str) -> str:
    return "the product of the unnamed axes" if name == UNNAMED else text.name(name)


def rules(rules: Sequence[SizeRule]) -> str:
    """For instance, "N is over 128 and no multiple of it, and M is 1"."""
    phrases = []
    for name, own in _by_dimension(rules):
        said = [
            _RELATIONS[rule.relation].format(
                size=rule.size, other=dimension(rule.other), sizes=" or ".join(map(str, rule.sizes))
            )
            for rule in own
        ]
        if [rule.relation for rule in own] == ["over", "no_multiple"] and own[0].size == own[
            1
        ].size:
            said[1] = "no multiple of it"
        phrases.append(f"{dimension(name)} is {text.joined(said)}")
    return ", and ".join(phrases)


def condition(condition: Condition) -> str:
    """For instance, "when N is over 128, for any values; the example passes"."""

    def named(names: Iterable[str]) -> str:
        return text.joined([text.name(name) for name in names])

    needs = [rules(condition.sizes)] if condition.sizes else []
    needs += [f"{text.name(k)} is {text.name(v)}" for k, v in condition.attributes.items()]
    parts = [f"when {', and '.join(needs)}"] if needs else []
    if condition.sizes == []:
        parts.append("at every size tried")
    if condition.layouts:
        parts.append(f"with this layout of {named(condition.layouts)}")
    if condition.outside:
        parts.append(f"with values of {named(condition.outside)} outside the example's range")
    if inside := [name for name in condition.values or () if name not in condition.outside]:
        parts.append(f"for some values of {named(inside)}")
    elif condition.values == [] and not condition.outside:
        parts.append("for any values")
    if condition.configuration:
        parts.append(f"in the configuration {text.line(condition.configuration, 160)}")
    example = {"passes": "the example passes", "fails": "the example fails too", None: ""}
    if not parts and condition.example == "fails":
        return "on the example"
    return "; ".join(filter(None, [", ".join(parts), example[condition.example]]))
