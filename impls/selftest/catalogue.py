"""How faults and variants are declared, and how kernels become a plug-in."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, TypeVar

import numpy as np

from ...spec.clauses import Level
from .kernels import KERNELS, Kernel

Kind = Literal[
    "value",
    "nonfinite",
    "precision",
    "range",
    "drift",
    "attribute",
    "kink",
    "shape",
    "size",
    "layout",
    "refusal",
    "memory",
    "intermittent",
]
Swap = TypeVar("Swap", bound=type[Kernel])

FULL = ("float32", "float64")
HALF = ("float16", "bfloat16")
SINGLE = ("float32",)
DOUBLE = ("float64",)

# A plug-in function's suffix, and the prefix that it gives to a fault's name.
_PARTS = {"": "", "_grad": "grad-", "_shape": "shape-", "_": "in-place-"}
_FUNCTIONS = {op + suffix: (op, suffix) for op in KERNELS for suffix in _PARTS}


@dataclass(frozen=True)
class Fault:
    """A kernel with one fault, which breaks a clause of `level`.

    A fault that is `size_dependent` cannot show on a handful of elements. A `blind` one was
    written without sight of the case generators.
    """

    name: str
    op: str
    kind: str
    level: Level
    summary: str
    build: Callable[[], object]
    size_dependent: bool
    blind: bool = False


@dataclass(frozen=True)
class Variant:
    """A plug-in that breaks no core clause."""

    name: str
    summary: str
    ops: Sequence[str]
    build: Callable[[], object]


FAULTS: dict[str, Fault] = {}


def fault(
    name: str,
    kind: Kind,
    level: Level,
    functions: str,
    *,
    dtypes: Sequence[str] = FULL,
    sized: bool = False,
) -> Callable[[Swap], Swap]:
    """Declare a class that swaps one step of a kernel. Its docstring is the summary.

    Each of the space-separated plug-in `functions` gives one fault, in that function alone:
    "lost-nan" in "dist dist_grad" declares dist/lost-nan and dist/grad-lost-nan.
    """

    def declare(swap: Swap) -> Swap:
        for function in functions.split():
            op, suffix = _FUNCTIONS[function]
            key = f"{op}/{_PARTS[suffix]}{name}"
            if key in FAULTS:
                raise ValueError(f"the fault {key!r} is declared twice; rename one")
            build = functools.partial(_faulty, swap, op, suffix, tuple(dtypes))
            blind = swap.__module__.startswith(f"{__package__}.blind.")
            FAULTS[key] = Fault(key, op, kind, level, summary_of(swap), build, sized, blind)
        return swap

    return declare


def summary_of(swap: type[Kernel]) -> str:
    return " ".join((swap.__doc__ or "").split())


def assemble(op: str, swaps: Sequence[type[Kernel]]) -> Kernel:
    """A new kernel for `op`, with these swaps in place of its own steps."""
    kernel: Kernel = type(op, (*swaps, KERNELS[op]), {})()
    return kernel


def exported(kernel: Kernel) -> dict[str, Callable[..., Any]]:
    """The kernel's functions, under their plug-in names."""
    reuses = kernel.reuses_outputs and hasattr(kernel, "gradient_from_outputs")
    methods = {
        "": "forward",
        "_grad": "gradient_from_outputs" if reuses else "gradient",
        "_shape": "shape",
        "_": "in_place",
    }
    return {
        kernel.op.name + suffix: _function(kernel, getattr(kernel, method), suffix)
        for suffix, method in methods.items()
        if hasattr(kernel, method)
    }


def _function(kernel: Kernel, method: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    parameters = inspect.signature(method).parameters
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}

    @functools.wraps(method)
    def function(*values: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return kernel.call(
                method, defaults | dict(zip(parameters, values, strict=False)) | named
            )

    function.__name__ = function.__qualname__ = kernel.op.name + suffix
    return function


def _faulty(swap: type[Kernel], op: str, suffix: str, dtypes: tuple[str, ...]) -> object:
    functions = {op: exported(KERNELS[op]())[op]}
    functions[op + suffix] = exported(assemble(op, [swap]))[op + suffix]
    return SimpleNamespace(DTYPES=dtypes, **functions)
