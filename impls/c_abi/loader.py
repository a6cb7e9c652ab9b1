"""Opens a shared library, and checks that it was built for this interface."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...spec import Operator
from .calls import NativeCall
from .descriptors import Memory
from .interface import ABI_VERSION, CONSTANTS, DECLARES, EXPORTS, PREFIX, Function, functions

_REBUILD = "Write the header again with `opconform header > opconform.h`, and rebuild."


class _Exports(ctypes.Structure):
    _fields_ = (
        ("abi_version", ctypes.c_int32),
        ("dtypes", ctypes.c_char_p),
        ("signatures", ctypes.c_char_p),
    )


def load(path: Path, operators: Sequence[Operator], memory_of: Callable[[Any], Memory]) -> Any:
    """A stand-in for a plug-in module. `memory_of` is asked for the memory that suits it.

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
    found = _functions(library, exports, operators, path)
    gradients = [f"{op.name}_grad" for op in operators]
    declared = _declarations(library, [*CONSTANTS, *gradients])
    for name in gradients:
        if name in declared and (declared[name] is not None or hasattr(library, PREFIX + name)):
            raise OSError(
                f"{name} can only be declared None, in a library that has no {PREFIX}{name}."
            )
    kind = str(declared.get("DEVICE", "cpu")).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise OSError(f'DEVICE is {declared["DEVICE"]!r}. Write "cpu", "cuda" or "cuda:N".')
    plugin = SimpleNamespace(
        __name__=path.stem,
        __file__=str(path),
        ARRAYS="numba" if kind == "cuda" else "numpy",
        DTYPES=tuple(_text(exports.dtypes).replace(",", " ").split()) or ("float32", "float64"),
        CALLS={function.op.name: PREFIX + function.op.name for function in found},
    )
    vars(plugin).update(declared)
    memory = memory_of(plugin)
    vars(plugin).update({f.name: NativeCall(f, library[f.symbol], memory) for f in found})
    return plugin


def _exports(library: ctypes.CDLL, path: Path) -> _Exports:
    try:
        exports = _Exports.in_dll(library, EXPORTS)
    except ValueError as error:
        raise OSError(
            f"{path} does not export {EXPORTS}, so it is not built for opconform. Include the "
            'header from `opconform header`, and write OPCONFORM_LIBRARY("float32 float64"); '
            "in one source file."
        ) from error
    if not 1 <= exports.abi_version <= ABI_VERSION:
        raise OSError(
            f"{path} has ABI version {exports.abi_version}, but this opconform has version "
            f"{ABI_VERSION}. {_REBUILD}"
        )
    return exports


def _functions(
    library: ctypes.CDLL, exports: _Exports, operators: Sequence[Operator], path: Path
) -> list[Function]:
    built = {line.partition("(")[0]: line for line in _text(exports.signatures).splitlines()}
    # Version 1 had no library operators: a function with the name of one is for the user's spec.
    known = [op for op in operators if exports.abi_version > 1 or not op.library]
    found = [each for op in known for each in functions(op) if hasattr(library, each.symbol)]
    if not found:
        raise OSError(
            f"{path} exports no operator. Define a function as opconform.h declares it, such as "
            f"{PREFIX}{operators[0].name}. One of your own also needs its file, with --spec."
        )
    for function in found:
        if built.get(function.name, function.fingerprint) != function.fingerprint:
            raise OSError(
                f"{path} was built for {built[function.name]}, but the operator is now declared "
                f"as {function.fingerprint}. {_REBUILD}"
            )
    return found


def _declarations(library: ctypes.CDLL, names: Iterable[str]) -> dict[str, Any]:
    """The values of the library's OPCONFORM_DECLARE lines, which are Python expressions."""
    found = {}
    for name in (name for name in names if hasattr(library, DECLARES + name)):
        text = _text(ctypes.c_char_p.in_dll(library, DECLARES + name).value)
        try:
            found[name] = eval(text, {"__builtins__": {}, "range": range})
        except Exception as error:
            raise OSError(
                f"OPCONFORM_DECLARE({name}, {text}) cannot be read: {error}. Write the value as "
                'in Python, such as False, "contiguous" or {"N": range(4, 4096, 4)}.'
            ) from error
    return found


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
