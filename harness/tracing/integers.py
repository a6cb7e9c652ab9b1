"""The values that an integer argument can hold, read from how a program uses it."""

from dataclasses import replace

from .lowering import LOWERINGS
from .outline import Span
from .program import Program, Step, Value

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def span_in(program: Program, name: str, example: Span) -> Span:
    """An index stays inside its table, and a length within the positions that it is compared to.

    Any other integer keeps to the range of the example.
    """
    limits, lengths, markers = [], [], set(example.markers)
    for step in program.steps.values():
        if step.operator not in LOWERINGS:
            continue
        for index, limit in LOWERINGS[step.operator].indexed(step.arguments, program.type_of):
            if _origin(program, index).arguments.get("name") == name:
                limits.append(limit)
                if example.markers and "ignore_index" in step.arguments:
                    markers &= {step.arguments["ignore_index"]}
        if step.operator in _COMPARISONS:
            origins = [_origin(program, operand) for operand in step.operands]
            if any(origin.arguments.get("name") == name for origin in origins):
                lengths += [each.results[0].size for each in origins if each.operator == "arange"]
    if limits:
        return Span(0, min(limits) - 1, tuple(sorted(markers)))
    if lengths:
        # It may be a length or a position, so it keeps to what is valid as either.
        high = max(min(lengths) - 1, 1)
        return replace(example, low=min(example.low, 1), high=high)
    return example


def _origin(program: Program, value: Value) -> Step:
    """The step that made a value, before it was reshaped, sliced or converted."""
    step = program.steps[value.step]
    while step.operator in LOWERINGS and LOWERINGS[step.operator].moves:
        step = program.steps[step.arguments["x"].step]
    return step
