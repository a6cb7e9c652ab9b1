"""The kernel and the reference that `assert_conforms` kept beside a failure of format 2.

Each is a pickle that names functions of the release that wrote it. These stand in for them.
"""

import importlib
import importlib.util
import inspect
import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


def module_of(file: Path) -> ModuleType:
    module = ModuleType(file.stem)
    vars(module).update(_loads(file.with_suffix(".pickle").read_bytes()))
    return module


def module_at(name: str, file: str) -> ModuleType:
    """A module that may not be on the path, as a test's is not."""
    if name not in sys.modules:
        parts = Path(file).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        depth = name.count(".") + 1
        is_nested = ".".join(parts[-depth:]) == name
        sys.path.append(str(Path(*parts[: -depth if is_nested else -1])))
        if is_nested:
            return importlib.import_module(name)
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _opened(content: bytes, path: Sequence[str], files: Mapping[str, str]) -> Any:
    sys.path += [folder for folder in path if folder not in sys.path]
    return _loads(content, files)


class _Forwarded:
    """A function under the reference's parameter names, called as the user's test called it."""

    function: Any
    names: Sequence[str]
    keywords: Sequence[str]
    defaults: Mapping[str, Any]
    __signature__: inspect.Signature

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        given = self.__signature__.bind(*positional, **keywords).arguments
        named = {k: given[k] for k, usual in self.defaults.items() if given.get(k, usual) != usual}
        named |= {name: given[name] for name in self.keywords}
        return self.function(*(given[name] for name in self.names), **named)


def _loads(content: bytes, files: Mapping[str, str] = {}) -> Any:
    def module(name: str) -> ModuleType:
        return module_at(name, files[name]) if name in files else importlib.import_module(name)

    stand_ins = {
        "_opened": _opened,
        "_module_at": module_at,
        "_member": lambda home, name: getattr(module(home), name),
        "_jitted": lambda function: module("triton").jit(function),
        "Forwarded": _Forwarded,
    }

    class Unpickler(pickle.Unpickler):
        def find_class(self, home: str, name: str) -> Any:
            if home.startswith("opconform.harness.tracing"):
                return stand_ins[name]
            return super().find_class(module(home).__name__ if home in files else home, name)

    return Unpickler(io.BytesIO(content)).load()
