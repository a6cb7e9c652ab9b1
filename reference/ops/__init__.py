"""The formulas of the built-in operators, one file each, laid out as their declarations are."""

from ...spec.discovery import defined_in
from ...spec.ops import OPERATORS
from ..definition import Definition

_FOUND = {each.operator.name: each for each in defined_in(__name__, Definition)}

DEFINITIONS = {name: _FOUND[name] for name in OPERATORS}
