"""Iterates over the vectors of a row, for the fused operators' inner loops.

A row's last vector is moved back to end where the row does. Clamping every column for its sake
would cost as much as the arithmetic of a short loop, so the test that ends the loop finds it too.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from .compiling import inline, primitive
from .pointers import WORD
from .records import Tile, X, as_plan
from .vectors import LANES, keep_branch

_RESULT_LEAD = 1024  # Bytes: about what arrives from memory in the time that one line takes.


class _VectorsType(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("vectors of a row", types.UniTuple(types.int64, 2))


@register_model(_VectorsType)
class _VectorsModel(models.StructModel):  # type: ignore[misc]
    """Vectors that start below `limit` are whole, and one more may start below `end`."""

    def __init__(self, manager: Any, kind: _VectorsType) -> None:
        words = [(name, types.int64) for name in ("limit", "end", "last")]
        super().__init__(manager, kind, [("start", types.EphemeralPointer(types.int64)), *words])


@primitive
def vectors(_: Any, begin: Any, end: Any, columns: Any) -> Any:
    """For each `start` in range(begin, min(end, columns), LANES), that and its vector's column."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def least(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed("<", a, b), a, b)

        begin, end, columns = args
        state = context.make_helper(builder, signature.return_type)
        state.start = cgutils.alloca_once_value(builder, begin)
        state.limit = least(end, builder.sub(columns, WORD(LANES - 1)))
        state.end = least(end, columns)
        state.last = builder.sub(columns, least(columns, WORD(LANES)))
        return state._getvalue()

    return _VectorsType()(types.int64, types.int64, types.int64), generate


def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], args[0])
    start, pair = builder.load(state.start), signature.args[0].yield_type
    builder.store(builder.add(start, WORD(LANES)), state.start)
    is_whole = builder.icmp_signed("<", start, state.limit)
    with builder.if_else(is_whole, likely=True) as (whole, ragged):
        with whole:
            result.set_valid(True)
            result.yield_(context.make_tuple(builder, pair, [start, start]))
        with ragged:
            keep_branch(builder)
            result.set_valid(builder.icmp_signed("<", start, state.end))
            result.yield_(context.make_tuple(builder, pair, [start, state.last]))


lower_builtin("iternext", _VectorsType)(iternext_impl(RefType.UNTRACKED)(_advance))


@inline
def ahead_of_result(tile: Tile, slot: int, row: int) -> int:
    """Where to prefetch while writing a row. A streamed result must stay out of the cache."""
    slot = X if as_plan(tile.plan).streaming or not tile.data[slot] else slot
    return int(tile.data[slot] + row * tile.pitches[slot] + _RESULT_LEAD)
