"""Cases for shape functions: the shapes of a call, with some dimensions symbolic or 64-bit."""

from collections.abc import Iterator
from itertools import count
from random import Random

from ...spec import InvalidCallError, Operator, Size
from ...spec.shapes import UNKNOWN, Dim
from ...spec.validation import infer
from ..model.case import Case
from ..model.structure import slots


def concrete(case: Case) -> Case:
    return Case(case.dtype, {}, case.attributes, symbols=case.shapes)


def variants(op: Operator, case: Case, random: Random) -> Iterator[Case]:
    """The shapes as they are; each dimension a symbol; each use its own symbol; and mixtures."""
    yield concrete(case)
    tied = {attribute.of for attribute in op.attributes if isinstance(attribute, Size)}
    tied |= {name for rules in op.sizes for name in (rules.name, *rules.needs)}
    for style in ("shared", "own", "mixed", "64-bit"):
        shapes = {name: list(shape) for name, shape in case.shapes.items()}
        names = (f"S{at}" for at in count())
        for (label, extent), members in slots(op, case).items():
            if label.isdecimal() or (extent == 1 and label.startswith("#")):
                continue
            shared: Dim = next(names)
            if style == "64-bit":
                if label in tied or random.randrange(2):
                    continue
                shared, tied = (1 << 32) + 3, tied | {label for label, _ in slots(op, case)}
            for name, at in members:
                how = random.choice(("shared", "own", "kept")) if style == "mixed" else style
                if how != "kept":
                    shapes[name][at] = next(names) if how == "own" else shared
        symbols = {name: tuple(shape) for name, shape in shapes.items()}
        if _has_answer(op, variant := Case(case.dtype, {}, case.attributes, symbols=symbols)):
            yield variant


def _has_answer(op: Operator, case: Case) -> bool:
    """A shape rule that does arithmetic on a symbol, or makes one up, gives nothing to compare."""
    try:
        outputs = infer(op, case.shapes, case.attributes).outputs
    except InvalidCallError:
        return True
    except (TypeError, ValueError):
        return False
    given = {UNKNOWN, *(dim for shape in case.shapes.values() for dim in shape)}
    return all(isinstance(dim, int) or dim in given for shape in outputs for dim in shape or ())
