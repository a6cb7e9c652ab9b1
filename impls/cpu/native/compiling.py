"""Compiles kernels on first use and caches them on disk.

A kernel is a C function of integers that returns an integer. Tensors reach it as addresses and
kernels call one another by address, so no rank, layout or read-only flag compiles anything twice.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_lock = threading.RLock()
_kernels: dict[object, Any] = {}
_addresses: dict[object, int] = {}

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of a compilation would inherit Numba's lock, held for ever.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def inline(function: Function) -> Function:
    """Mark a function that kernels call. LLVM inlines it, and folds its constant arguments."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(forceinline=True, **unwrapped, **_OPTIONS)(function)

    # Called directly, it would be compiled again for each literal argument and each kind of caller.
    def definition(_: Any, *arguments: Any) -> Any:
        kinds = tuple(types.unliteral(kind) for kind in arguments)
        dispatcher.compile(kinds)
        compiled = dispatcher.overloads[kinds]

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            context.add_linking_libs([compiled.library])
            values = cgutils.unpack_tuple(builder, args[0])
            return context.call_internal(builder, compiled.fndesc, compiled.signature, values)

        return compiled.signature.return_type(types.StarArgTuple(kinds)), generate

    return cast(Function, intrinsic(definition))


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function that takes argument types, and returns a signature and an IR generator."""
    return cast(Callable[..., Any], intrinsic(definition))


def address(function: Callable[..., int]) -> int:
    """The address of a compiled kernel. A closure is compiled once for each set of constants."""
    key = _key(function)
    if key not in _addresses:
        signature = types.int64(*[types.int64] * function.__code__.co_argcount)
        _addresses[key] = int(_compiled(function, numba.cfunc, signature).address)
    return _addresses[key]


def entry_point(function: Callable[..., int], signature: Any) -> Callable[..., int]:
    """A compiled function for Python to call. It skips Numba's dispatch and releases the GIL."""
    dispatcher = _compiled(function, numba.njit, signature, nogil=True)
    return cast(Callable[..., int], dispatcher.get_overload(signature))


def _key(function: Callable[..., int]) -> tuple[int, tuple[int, ...]]:
    constants = [int(cell.cell_contents) for cell in function.__closure__ or ()]
    return id(function.__code__), tuple(constants)


def _compiled(function: Callable[..., int], compiler: Any, signature: Any, **options: bool) -> Any:
    key = _key(function)
    if key not in _kernels:
        with _lock:
            if key not in _kernels:
                named = _named(function, key[1])
                try:
                    _kernels[key] = compiler(signature, cache=True, **_OPTIONS, **options)(named)
                except (OSError, RuntimeError):  # No folder can hold the cache.
                    _kernels[key] = compiler(signature, **_OPTIONS, **options)(named)
    return _kernels[key]


def _named(function: Callable[..., int], constants: tuple[int, ...]) -> FunctionType:
    """A copy whose name, and so whose cache file, is unique to the machine code it will have.

    Numba does not notice edits to inlined functions in other files, and two processes that add
    different entries to one cache index can each end up with the other's code.
    """
    module = function.__module__.rpartition(".")[2]
    name = "_".join([function.__name__, *map(str, constants), _fingerprint(module)])
    copy = FunctionType(function.__code__, function.__globals__, name, None, function.__closure__)
    copy.__qualname__ = name
    return copy


@cache
def _fingerprint(module: str) -> str:
    """A digest of one of this folder's modules, of those that it imports, and of the target."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    digest = hashlib.sha256(source)
    for imported in re.findall(rb"^from \.(\w+) import", source, re.MULTILINE):
        digest.update(_fingerprint(imported.decode()).encode())
    digest.update(f"{numba.__version__} {processor()} {features()}".encode())
    return digest.hexdigest()[:12]


@cache
def processor() -> str:
    """LLVM's name for the processor that Numba compiles for."""
    return str(numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name())


@cache
def features() -> str:
    """The processor features that Numba compiles for, as in "+avx2,+f16c,-sse4a"."""
    chosen = numba.config.CPU_FEATURES
    return str(numba.core.codegen.get_host_cpu_features() if chosen is None else chosen)
