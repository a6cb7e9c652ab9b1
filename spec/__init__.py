"""What each operator means: its signature, shapes, refusals and clauses."""

from .clauses import Clause, InvalidCallError, Refusal, SpecError
from .declaration import Operator
from .shapes import reduced
from .signature import Axis, Flag, Input, Integer, Output, Real, Size
from .standard import amend

__all__ = [
    "Axis",
    "Clause",
    "Flag",
    "Input",
    "Integer",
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
