"""Opens a shared library, and checks that it was built for this interface."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from ...spec import Operator
from .calls import Allocate, NativeCall
from .interface import ABI_VERSION, EXPORTS, PREFIX, functions

_REBUILD = "Write the header again with `opconform header > opconform.h`, and rebuild."


class _Exports(ctypes.Structure):
    _fields_ = (
        ("abi_version", ctypes.c_int32),
        ("dtypes", ctypes.c_char_p),
        ("signatures", ctypes.c_char_p),
    )


def load(path: Path, operators: Sequence[Operator], allocate: Allocate) -> object:
    """A stand-in for a plug-in module, whose functions take every output from `allocate`.

    Raises OSError, with the cause and the mend, for a library that cannot be used.
    """
    try:
        library = ctypes.CDLL(str(path.resolve()))
    except OSError as error:
        raise OSError(
            f"{path} cannot be loaded as a shared library: {error}. Build it for this machine, "
            f"with every library that it uses: cc -shared -fPIC FILE.c -o {path.name} -lm"
        ) from error
    exports = _exports(library, path)
    declared = [function for op in operators for function in functions(op)]
    found = [function for function in declared if hasattr(library, function.symbol)]
    if not found:
        raise OSError(
            f"{path} exports no operator. Define one of "
            f"{', '.join(PREFIX + op.name for op in operators)} as opconform.h declares it. "
            "An operator of your own also needs its file, with --spec."
        )
    built = {line.partition("(")[0]: line for line in _text(exports.signatures).splitlines()}
    for function in found:
        if built.get(function.name, function.fingerprint) != function.fingerprint:
            raise OSError(
                f"{path} was built for {built[function.name]}, but the operator is now declared "
                f"as {function.fingerprint}. {_REBUILD}"
            )
    return SimpleNamespace(
        __name__=path.stem,
        __file__=str(path),
        DTYPES=tuple(_text(exports.dtypes).replace(",", " ").split()) or ("float32", "float64"),
        CALLS={function.op.name: PREFIX + function.op.name for function in found},
        **{f.name: NativeCall(f, library[f.symbol], allocate) for f in found},
    )


def _exports(library: ctypes.CDLL, path: Path) -> _Exports:
    try:
        exports = _Exports.in_dll(library, EXPORTS)
    except ValueError as error:
        raise OSError(
            f"{path} does not export {EXPORTS}, so it is not built for opconform. Include the "
            'header from `opconform header`, and write OPCONFORM_LIBRARY("float32 float64"); '
            "in one source file."
        ) from error
    if exports.abi_version != ABI_VERSION:
        raise OSError(
            f"{path} has ABI version {exports.abi_version}, but this opconform has version "
            f"{ABI_VERSION}. {_REBUILD}"
        )
    return exports


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
