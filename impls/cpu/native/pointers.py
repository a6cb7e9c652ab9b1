"""Raw memory for kernels: typed views of addresses, C structures, atomics and calls."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from .compiling import primitive

WORD = ir.IntType(64)
Word = ctypes.c_int64
Real = ctypes.c_double


def pointer(builder: Any, address: Any, element: Any, offset: int = 0) -> Any:
    """An IR pointer to `element`, `offset` bytes past an integer address."""
    return builder.inttoptr(builder.add(address, WORD(offset)), element.as_pointer())


def _array_view(element: Any) -> Callable[..., Any]:
    def view(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return pointer(builder, args[0], context.get_value_type(element))

        return types.CPointer(element)(types.int64), generate

    return primitive(view)


words = _array_view(types.int64)
half_words = _array_view(types.int32)
reals = _array_view(types.float64)


class StructType(types.Type):  # type: ignore[misc]
    """The address of a ctypes.Structure whose fields are Words, Reals or arrays of Words."""

    def __init__(self, structure: Any) -> None:
        kinds = {Word: types.int64, Real: types.float64}
        self.fields = {
            name: (getattr(structure, name).offset, kinds.get(kind, types.CPointer(types.int64)))
            for name, kind in structure._fields_
        }
        super().__init__(f"{structure.__module__}.{structure.__name__}")


@register_model(StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, WORD)


@infer_getattr
class _StructFields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


def _get_field(context: Any, builder: Any, struct: StructType, address: Any, name: str) -> Any:
    offset, kind = struct.fields[name]
    if isinstance(kind, types.CPointer):
        return pointer(builder, address, WORD, offset)
    return builder.load(pointer(builder, address, context.get_value_type(kind), offset))


def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    value = context.cast(builder, args[1], signature.args[1], kind)
    builder.store(value, pointer(builder, args[0], value.type, offset))


lower_getattr_generic(StructType)(_get_field)
lower_setattr_generic(StructType)(_set_field)


def struct_view(structure: type[ctypes.Structure]) -> Callable[[int], Any]:
    """A function with which kernels view an address as this structure."""
    struct = StructType(structure)

    def view(_: Any, address: Any) -> Any:
        return struct(types.int64), lambda context, builder, signature, args: args[0]

    return primitive(view)


@primitive
def call(_: Any, function: Any, *arguments: Any) -> Any:
    """Call the kernel at an address."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kernel = ir.FunctionType(WORD, [WORD] * len(values))
        return builder.call(pointer(builder, args[0], kernel), values)

    return types.int64(types.int64, types.StarArgTuple([types.int64] * len(arguments))), generate


def _atomic(operation: str) -> Callable[..., Any]:
    def update(_: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            target = pointer(builder, args[0], WORD)
            return builder.atomic_rmw(operation, target, args[1], "seq_cst")

        return types.int64(types.int64, types.int64), generate

    return primitive(update)


fetch_add = _atomic("add")
exchange = _atomic("xchg")


@primitive
def observe(_: Any, address: Any) -> Any:
    """Read a word that another thread may be writing."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(pointer(builder, args[0], WORD), "seq_cst", 8)

    return types.int64(types.int64), generate


@primitive
def fence(_: Any) -> Any:
    """Make earlier stores, streaming ones included, visible to other threads."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.void(), generate


@primitive
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching a cache line. The address need not be valid."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target, flag = pointer(builder, args[0], ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [target.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [target, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(types.int64), generate


malloc = types.ExternalFunction("malloc", types.int64(types.int64))
memset = types.ExternalFunction("memset", types.int64(types.int64, types.int32, types.int64))
free = types.ExternalFunction("free", types.void(types.int64))
