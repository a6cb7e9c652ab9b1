"""From a trace to a formula: one small function for each ATen operator. Nothing here uses torch."""

from . import elementwise, indexing, layers, movement, reductions
from .replay import replayed
from .table import LOWERINGS

__all__ = ["LOWERINGS", "elementwise", "indexing", "layers", "movement", "reductions", "replayed"]
