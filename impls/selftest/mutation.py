"""The starter kernels as right plug-ins, and as wrong ones by one edit of their text.

The text is what `opconform new` writes. It computes in its data's dtype, so 16-bit tensors are
widened to float32 on the way in, and results are rounded on the way out.
"""

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from ...spec import Operator
from ...spec.clauses import Level
from ...spec.ops import OPERATORS
from ..starters.python_source import python_source
from .catalogue import FAULTS, HALF, SINGLE, Fault, Kind, placed
from .kernels import Array, Function


def mutant(
    function: str,
    name: str,
    kind: Kind,
    summary: str,
    old: str,
    new: str,
    *,
    dtypes: Sequence[str] = SINGLE,
    sized: bool = False,
    breaks: str | None = None,
) -> None:
    """Declare a fault of one plug-in function: `new` in place of `old`, wherever that stands.

    `new` may use `bfloat16`, and `rounded(x)` for a trip through it. A fault that is not at core
    names the clause that it `breaks`.
    """
    op, suffix, key = placed(name, function)
    level: Level = OPERATORS[op].all_clauses[breaks].level if breaks else "core"
    build = functools.partial(_mutated, OPERATORS[op], suffix, old, new, tuple(dtypes))
    FAULTS[key] = Fault(
        key, op, kind, level, summary, build, sized, False, breaks, "library", suffix
    )


def unchanged(ops: Sequence[str], dtypes: tuple[str, ...]) -> object:
    """The starter kernels of these operators."""
    functions: dict[str, Function] = {}
    for op in map(OPERATORS.__getitem__, ops):
        functions |= _functions(op, _text(op.name))
    return SimpleNamespace(DTYPES=dtypes, VALIDATES=False, **functions)


def _mutated(op: Operator, suffix: str, old: str, new: str, dtypes: tuple[str, ...]) -> object:
    text, name = _text(op.name), op.name + suffix
    if old not in text:
        raise ValueError(f"the starter kernel of {op.name} no longer holds {old!r}; mend the edit")
    functions = {op.name: _functions(op, text)[op.name]}
    functions[name] = _functions(op, text.replace(old, new))[name]
    return SimpleNamespace(DTYPES=dtypes, VALIDATES=False, **functions)


@functools.cache
def _text(op: str) -> str:
    return python_source([OPERATORS[op]])


def _rounded(x: Array) -> Array:
    return x.astype(ml_dtypes.bfloat16).astype(x.dtype)


def _functions(op: Operator, text: str) -> dict[str, Function]:
    names: dict[str, Any] = {"bfloat16": ml_dtypes.bfloat16, "rounded": _rounded}
    exec(text, names)
    return {
        name: _widened(op, names[name]) for name in (op.name, f"{op.name}_grad") if name in names
    }


def _is_half(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in HALF


def _widened(op: Operator, function: Function) -> Function:
    """A result takes the dtype of the argument that it updates or is the gradient of."""
    is_forward = function.__name__ == op.name
    owners = [output.updates for output in op.outputs] if is_forward else op.differentiable

    @functools.wraps(function)
    def call(**given: Any) -> Any:
        half = next((each.dtype for each in given.values() if _is_half(each)), None)
        wide = {n: each.astype(np.float32) if _is_half(each) else each for n, each in given.items()}
        with np.errstate(all="ignore"):
            returned = function(**wide)
            if half is None:
                return returned
            results = list(returned) if isinstance(returned, tuple) else [returned]
            for at, (owner, result) in enumerate(zip(owners, results, strict=True)):
                if is_forward and owner:
                    given[owner][...] = wide[owner]
                    results[at] = given[owner]
                elif result is not None and result.dtype == np.float32:
                    results[at] = result.astype(given[owner].dtype if owner in given else half)
        return tuple(results)

    return call
