"""Sending a user's functions to another process: by name where it can import them, else whole."""

import importlib.machinery
import importlib.util
import inspect
import io
import marshal
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import torch


def dumps(
    members: Mapping[str, Any], home: Mapping[str, Any], on_cpu: bool = False, whole: bool = False
) -> bytes:
    """Bytes for `pickle.loads`. `home` is the caller's globals.

    With `whole`, its functions go with the values that their globals have now, which a test may
    have patched. Otherwise they go by name, and so follow later edits to their file.
    """
    name, stream = home.get("__name__", "__main__"), io.BytesIO()
    files = {name: home["__file__"]} if name != "__main__" and "__file__" in home else {}
    with _by_value(sys.modules[name]) if whole and name in sys.modules else nullcontext():
        _Pickler(stream, home, on_cpu, whole).dump(dict(members))
    return pickle.dumps(_Parcel(stream.getvalue(), list(sys.path), files))


@contextmanager
def _by_value(module: ModuleType) -> Iterator[None]:
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def is_sent_by_name(function: Any) -> bool:
    """Whether another process would get the function as its file is then, and not as it is now."""
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    own = getattr(module, getattr(function, "__name__", ""), None) is function
    return own and module is not sys.modules["__main__"]


class _Parcel:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, self.arguments


def _opened(content: bytes, path: Sequence[str], files: Mapping[str, str]) -> Any:
    sys.path += [folder for folder in path if folder not in sys.path]
    _FINDER.files.update(files)
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)
    return pickle.loads(content)


class _Finder:
    """Finds test modules that pytest imported by their files, and the packages around them."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name in self.files:
            return importlib.util.spec_from_file_location(name, self.files[name])
        if any(known.startswith(f"{name}.") for known in self.files):
            return importlib.machinery.ModuleSpec(name, None, is_package=True)
        return None


_FINDER = _Finder()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, stream: io.BytesIO, home: Mapping[str, Any], on_cpu: bool, whole: bool
    ) -> None:
        super().__init__(stream)
        self.home, self.on_cpu = home.get("__name__", "__main__"), on_cpu
        importable = self.home != "__main__" and "__file__" in home
        # Compiled functions and Triton kernels hold locks and caches, which cannot be pickled.
        self.names = {
            id(each): name
            for name, each in (home.items() if importable else ())
            if callable(each) and not isinstance(each, torch.nn.Module | type)
            if not (whole and _is_plain_function(each))
        }

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CodeType):  # cloudpickle would drop its file, which messages name.
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, torch.Tensor):
            moves = self.on_cpu and item.device.type not in ("cpu", "meta")
            if moves or item.grad_fn is not None:
                kind = (
                    torch.nn.Parameter if isinstance(item, torch.nn.Parameter) else torch.as_tensor
                )
                return kind, (item.detach().to("cpu" if moves else item.device),)
        elif id(item) in self.names and not _is_imported(item, self.home):
            return _member, (self.home, self.names[id(item)])
        elif type(item).__name__ in ("JITFunction", "InterpretedFunction"):
            return _jitted, (item.fn,)
        elif isinstance(item, FunctionType) and hasattr(item, "_torchdynamo_orig_callable"):
            if not _is_imported(item, self.home):
                return torch.compile, (inspect.unwrap(item),)
        elif isinstance(item, ModuleType) and item.__name__ not in sys.modules and item.__spec__:
            return _module_at, (item.__name__, item.__spec__.origin)  # An extension built inline.
        return super().reducer_override(item)


def _is_plain_function(item: Any) -> bool:
    return isinstance(item, FunctionType) and not hasattr(item, "_torchdynamo_orig_callable")


def _is_imported(item: Any, home: str) -> bool:
    return is_sent_by_name(item) and item.__module__ != home


def _member(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _jitted(function: Any) -> Any:
    return importlib.import_module("triton").jit(function)


def _module_at(name: str, file: str) -> ModuleType:
    _FINDER.files[name] = file
    return importlib.import_module(name)
