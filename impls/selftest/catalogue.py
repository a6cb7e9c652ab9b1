"""How faults and variants are declared, and how kernels become a plug-in."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, TypeVar

import numpy as np

from ...spec.clauses import Level
from ...spec.ops import OPERATORS
from .kernels import KERNELS, Steps, Tiled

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
Family = Literal["first seven", "tiled", "library"]
Swap = TypeVar("Swap", bound=type[Steps])

FULL = ("float32", "float64")
HALF = ("float16", "bfloat16")
SINGLE = ("float32",)
DOUBLE = ("float64",)
FP16 = ("float16",)
BF16 = ("bfloat16",)

# A plug-in function's suffix, and the prefix that it gives to a fault's name.
_PARTS = {"": "", "_grad": "grad-", "_shape": "shape-", "_": "in-place-"}
_FUNCTIONS = {op + suffix: (op, suffix) for op in OPERATORS for suffix in _PARTS}


@dataclass(frozen=True)
class Fault:
    """A kernel with one fault, in the function of one `suffix`, that breaks a clause of `level`.

    A fault that is `size_dependent` cannot show on a handful of elements. A `blind` one was
    written without sight of the case generators. With a `clause`, no other failure is a catch, as
    the kernel that the fault is put into may not meet every clause of that level.
    """

    name: str
    op: str
    kind: str
    level: Level
    summary: str
    build: Callable[[], object]
    size_dependent: bool
    blind: bool = False
    clause: str | None = None
    family: Family = "first seven"
    suffix: str = ""


@dataclass(frozen=True)
class Variant:
    """A plug-in that breaks no core clause. It may need an optional package."""

    name: str
    summary: str
    ops: Sequence[str]
    build: Callable[[], object]
    family: Family = "first seven"
    needs: str | None = None


FAULTS: dict[str, Fault] = {}


def fault(
    name: str,
    kind: Kind,
    level: Level,
    functions: str,
    *,
    dtypes: Sequence[str] = FULL,
    sized: bool = False,
    clause: str | None = None,
) -> Callable[[Swap], Swap]:
    """Declare a class that swaps one step of a kernel. Its docstring is the summary.

    Each of the space-separated plug-in `functions` gives one fault, in that function alone:
    "lost-nan" in "dist dist_grad" declares dist/lost-nan and dist/grad-lost-nan.
    """

    def declare(swap: Swap) -> Swap:
        for function in functions.split():
            op, suffix, key = placed(name, function)
            build = functools.partial(_faulty, swap, op, suffix, tuple(dtypes))
            blind = swap.__module__.startswith(f"{__package__}.blind.")
            family: Family = "tiled" if issubclass(swap, Tiled) else "first seven"
            FAULTS[key] = Fault(
                key, op, kind, level, summary_of(swap), build, sized, blind, clause, family, suffix
            )
        return swap

    return declare


def placed(name: str, function: str) -> tuple[str, str, str]:
    """A plug-in function's operator and suffix, and the full name of a new fault in it."""
    op, suffix = _FUNCTIONS[function]
    key = f"{op}/{_PARTS[suffix]}{name}"
    if key in FAULTS:
        raise ValueError(f"the fault {key!r} is declared twice; rename one")
    return op, suffix, key


def summary_of(swap: type[Steps]) -> str:
    return " ".join((swap.__doc__ or "").split())


def assemble(op: str, swaps: Sequence[type[Steps]]) -> Steps:
    """A new kernel for `op`, with these swaps in place of its own steps."""
    kernel: Steps = type(op, (*swaps, KERNELS[op]), {})()
    return kernel


def combined(ops: Sequence[str], swaps: Sequence[type[Steps]]) -> dict[str, Callable[..., Any]]:
    """The functions of several operators, each with those of the swaps that are meant for it."""
    functions: dict[str, Callable[..., Any]] = {}
    for op in ops:
        own = [swap for swap in swaps if issubclass(KERNELS[op], _altered(swap))]
        functions |= exported(assemble(op, own))
    return functions


def _altered(swap: type[Steps]) -> type:
    """The right kernel, or the base of several, whose steps a swap replaces."""
    return next(base for base in swap.__mro__ if base.__module__ != swap.__module__)


def exported(kernel: Steps) -> dict[str, Callable[..., Any]]:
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


def _function(kernel: Steps, method: Callable[..., Any], suffix: str) -> Callable[..., Any]:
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


def _faulty(swap: type[Steps], op: str, suffix: str, dtypes: tuple[str, ...]) -> object:
    functions = {op: exported(KERNELS[op]())[op]}
    functions[op + suffix] = exported(assemble(op, [swap]))[op + suffix]
    return SimpleNamespace(DTYPES=dtypes, **KERNELS[op].constants, **functions)
