"""Where an implementation comes from. Nothing here imports one."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path

from . import machine
from .errors import UsageError, nearest

ENTRY_POINTS = "opconform.implementations"
LIBRARY_SUFFIXES = (".so", ".dylib")


@dataclass(frozen=True)
class Source:
    """A file at `argument`, or a `module`, or the `member` of one.

    With `built`, the plug-in is what the member returns when called with it.
    """

    name: str
    argument: str
    module: str | None = None
    member: str | None = None
    built: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def native(self) -> bool:
        suffixes = Path(self.argument).suffixes
        return self.module is None and any(suffix in LIBRARY_SUFFIXES for suffix in suffixes)


@dataclass(frozen=True)
class BuiltIn:
    module: str
    summary: str
    needs: tuple[str, ...] = ()
    extra: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def obstacle(self) -> str | None:
        missing = [name for name in self.needs if importlib.util.find_spec(name) is None]
        if not missing:
            return None
        return (
            f"needs {missing[0]}, which is not installed: run "
            f'pip install ".[{self.extra}]" in opconform\'s checkout'
        )


BUILT_IN = {
    "cpu": BuiltIn("cpu", "our Numba CPU kernels"),
    "cuda": BuiltIn("cuda", "our Numba CUDA kernels, on a GPU", ("numba_cuda",), "cuda"),
    "cuda-sim": BuiltIn(
        "cuda_sim",
        "our CUDA kernels, in Numba's simulator",
        environment={"NUMBA_ENABLE_CUDASIM": "1"},
    ),
    "numpy": BuiltIn("adapters.numpy_ops", "NumPy"),
    "paddle": BuiltIn("adapters.paddle_ops", "PaddlePaddle's raw ops", ("paddle",), "paddle"),
    "torch": BuiltIn("adapters.torch_ops", "PyTorch", ("torch",), "torch"),
    "torch-compile": BuiltIn(
        "adapters.torch_compiled_ops", "PyTorch, through torch.compile", ("torch",), "torch"
    ),
    "jax": BuiltIn("adapters.jax_ops", "JAX, jitted", ("jax",), "jax"),
    "onnxruntime": BuiltIn(
        "adapters.onnxruntime_ops", "ONNX Runtime, forward only", ("onnxruntime", "onnx"), "onnx"
    ),
}


def require_torch() -> None:
    if obstacle := BUILT_IN["torch"].obstacle:
        raise UsageError(f"A PyTorch reference {obstacle}.")


def installed() -> dict[str, Source]:
    return {
        entry.name: Source(entry.name, entry.name, entry.module, entry.attr)
        for entry in entry_points(group=ENTRY_POINTS)
        if entry.name not in BUILT_IN
    }


def resolve(argument: str) -> Source:
    machine.require_posix()
    if built_in := BUILT_IN.get(argument):
        if obstacle := built_in.obstacle:
            instead = " Without a GPU, use cuda-sim." if built_in.extra == "cuda" else ""
            raise UsageError(f"{argument} {obstacle}.{instead}")
        module = f"opconform.impls.{built_in.module}"
        return Source(argument, argument, module, environment=built_in.environment)
    path = Path(argument)
    if path.is_dir() and (path / "__init__.py").is_file():
        return Source(path.resolve().name, str(path.resolve() / "__init__.py"))
    source = Source(path.stem, str(path.resolve()))
    if path.suffix == ".py" or source.native or "/" in argument or path.is_file():
        if not path.is_file():
            beside = path.parent.glob(f"*{path.suffix}") if path.parent.is_dir() else ()
            close = nearest(path.name, sorted(each.name for each in beside))
            mend = close if close.startswith("Did") else "Check the path."
            raise UsageError(f"There is no file {argument}. {mend}")
        if path.suffix not in (".py", ".json") and not source.native:
            raise UsageError(f"{argument} is not a plug-in. Give a .py file or a shared library.")
        return source
    known = installed()
    if argument in known:
        return known[argument]
    top = argument.partition(".")[0]
    if all(part.isidentifier() for part in argument.split(".")) and (
        top in sys.modules
        or importlib.util.find_spec(top)
        or importlib.machinery.PathFinder.find_spec(top, [str(Path.cwd())])
    ):
        return Source(argument, argument, argument)
    raise UsageError(
        f"No implementation, file or module is called {argument!r}. "
        f"{nearest(argument, [*BUILT_IN, *known])}"
    )


def resolve_all(arguments: list[str]) -> list[Source]:
    """Sources with distinct names: files that share a stem are told apart by their folders."""
    sources = list({source.argument: source for source in map(resolve, arguments)}.values())
    names = [source.name for source in sources]
    distinct: dict[str, Source] = {}
    for source in sources:
        name = source.name
        if names.count(name) > 1 and source.module is None:
            name = f"{Path(source.argument).parent.name}-{name}"
        while name in distinct:
            name += "_"
        distinct[name] = Source(**{**vars(source), "name": name})
    return list(distinct.values())
