"""The one door from Python into the kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from .compiling import entry_point
from .pointers import WORD, call, pointer

MOST_OPERANDS = 12
OUT_OF_MEMORY = -1


class OperandsType(types.Integer):  # type: ignore[misc]
    """A tuple of ndarrays and Nones, which arrives as the address of a table of their addresses."""

    def __init__(self) -> None:
        super().__init__("operands", bitwidth=64, signed=True)


register_model(OperandsType)(models.IntegerModel)


def _unbox_operands(_: Any, operands: Any, unboxing: Any) -> Any:
    builder, api = unboxing.builder, unboxing.pyapi
    table = cgutils.alloca_once(builder, ir.ArrayType(WORD, MOST_OPERANDS))
    builder.store(table.type.pointee(None), table)
    with cgutils.for_range(builder, api.tuple_size(operands)) as loop:
        item = builder.call(_tuple_item(api), [operands, loop.index])
        with builder.if_then(builder.icmp_unsigned("!=", item, api.borrow_none())):
            # NumPy's ABI puts an array's data pointer straight after the object header.
            field = pointer(builder, builder.ptrtoint(item, WORD), WORD, object.__basicsize__)
            builder.store(builder.load(field), builder.gep(table, [WORD(0), loop.index]))
    return NativeValue(builder.ptrtoint(table, WORD))


unbox(OperandsType)(_unbox_operands)


def _tuple_item(api: Any) -> Any:
    kind = ir.FunctionType(api.pyobj, [api.pyobj, api.py_ssize_t])
    return cgutils.get_or_insert_function(api.module, kind, "PyTuple_GetItem")


def launch(kernel: int, plan: int, threads: int, operands: int) -> int:
    status: int = call(kernel, plan, operands, threads)
    if status == OUT_OF_MEMORY:
        raise MemoryError("no memory is left for a kernel's scratch space")
    return status


@cache
def launcher() -> Callable[[int, int, int, tuple[Any, ...]], int]:
    """The compiled `launch`. Every operand must be None or an ndarray that fits the plan."""
    return entry_point(launch, types.int64(types.int64, types.int64, types.int64, OperandsType()))
