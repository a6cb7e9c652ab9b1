"""Cases for shape functions: the shapes of a call, with some dimensions symbolic or 64-bit."""

from collections.abc import Iterator
from itertools import count
from random import Random

from ...spec import Operator, Size
from ...spec.shapes import Dim
from ..model.case import Case
from ..model.structure import slots


def concrete(case: Case) -> Case:
    return Case(case.dtype, {}, case.attributes, symbols=case.shapes)


def variants(op: Operator, case: Case, random: Random) -> Iterator[Case]:
    """The shapes as they are; each dimension a symbol; each use its own symbol; and mixtures."""
    yield concrete(case)
    tied = {attribute.of for attribute in op.attributes if isinstance(attribute, Size)}
    for style in ("shared", "own", "mixed", "vast"):
        shapes = {name: list(shape) for name, shape in case.shapes.items()}
        names = (f"S{at}" for at in count())
        for (label, extent), members in slots(op, case).items():
            if label.isdecimal() or (extent == 1 and label.startswith("#")):
                continue
            shared: Dim = next(names)
            if style == "vast":
                if label in tied or random.randrange(2):
                    continue
                shared, tied = (1 << 32) + 3, tied | {label for label, _ in slots(op, case)}
            for name, at in members:
                how = random.choice(("shared", "own", "kept")) if style == "mixed" else style
                if how != "kept":
                    shapes[name][at] = next(names) if how == "own" else shared
        symbols = {name: tuple(shape) for name, shape in shapes.items()}
        yield Case(case.dtype, {}, case.attributes, symbols=symbols)
