"""What each operator means: its signature, shapes, refusals and clauses."""

from .attributes import Axis, Choice, Flag, Integer, Integers, Real, Size
from .clauses import Clause, InvalidCallError, Refusal, SpecError
from .declaration import Operator
from .shapes import reduced
from .signature import Between, Dimension, Input, Output
from .standard import amend

__all__ = [
    "Axis",
    "Between",
    "Choice",
    "Clause",
    "Dimension",
    "Flag",
    "Input",
    "Integer",
    "Integers",
    "InvalidCallError",
    "Operator",
    "Output",
    "Real",
    "Refusal",
    "Size",
    "SpecError",
    "amend",
    "reduced",
]
