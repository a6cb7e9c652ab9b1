"""The arguments in which -inf is a mask, read from how a program uses them."""

from collections import defaultdict
from functools import cache

from .lowering import LOWERINGS
from .program import Program, Step, Value

# These keep -inf as it is, if the other operand is a positive number.
_SCALINGS = ("mul", "div")


def masked_arguments(program: Program) -> set[str]:
    """Those that go into a softmax or the like, having only been moved, scaled or added to."""
    uses: dict[int, list[tuple[int, Step]]] = defaultdict(list)
    for number, step in program.steps.items():
        for operand in step.operands:
            uses[operand.step].append((number, step))

    @cache
    def masked(number: int) -> bool:
        for user, step in uses[number]:
            logits = step.arguments.get(LOWERINGS[step.operator].masks or "")
            if isinstance(logits, Value) and logits.step == number:
                if step.operator not in ("amax", "max") or "exp" in program.operators:
                    return True
            elif _keeps_masks(step) and masked(user):
                return True
        return False

    return {name for name, value in program.inputs.items() if masked(value.step)}


def _keeps_masks(step: Step) -> bool:
    if step.operator in _SCALINGS:
        factor = step.arguments["other"]
        return isinstance(factor, int | float) and factor > 0
    return LOWERINGS[step.operator].moves or step.operator in ("add", "masked_fill", "where")
