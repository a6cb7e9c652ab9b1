"""Reading a plug-in's constants. One that is malformed is a load error that says how to mend it."""

import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, get_args

from ...spec import Operator
from ...spec.dtypes import FORMATS
from ...spec.shapes import ANY_AXES
from ..model.domain import Domain, Layouts
from ..model.errors import UsageError, nearest
from .bindings import SUFFIXES, gradient_arguments, stems

PRECISIONS = ("tf32", "fast-math", "fused", "bfloat16", "float16", "fp8-sums")

_MOST_ALIGNMENT = 256  # In bytes. CUDA promises no more of an allocation.

# The constants that may be a dictionary by operator.
_BY_OPERATOR = ("DTYPES", "ACCEPTS", "LAYOUTS", "VALIDATES", "OVERWRITES", "PRECISION", "ALIGNMENT")
_DEFAULT_DTYPES = ("float32", "float64")
_ACCEPTS_EXAMPLE = '{"D": (64, 128), "S": range(16, 1 << 20, 16)}'

Value = TypeVar("Value")
# Takes a constant's label, its value, and the operators that the value is meant for.
Reader = Callable[[str, Any, Sequence[Operator]], Value]


def mentioned_operators(module: Any) -> set[str]:
    """The operators that the plug-in's dictionaries by operator name."""
    found: dict[str, Any] = {name: getattr(module, name, None) for name in (*_BY_OPERATOR, "CALLS")}
    return {key for name, value in found.items() if _is_by_operator(name, value) for key in value}


def domains(
    module: Any,
    offered: Sequence[Operator],
    known: Mapping[str, Operator],
    asked: frozenset[str] = frozenset(),
) -> dict[str, Domain]:
    """`asked` is the run's --precision, which adds to each operator's own."""
    accepts = _read(module, "ACCEPTS", read_accepts, offered, known)
    layouts = _read(module, "LAYOUTS", read_layouts, offered, known)
    validates = _read(module, "VALIDATES", read_flag, offered, known)
    overwrites = _read(module, "OVERWRITES", _overwrites, offered, known)
    precision = _read(module, "PRECISION", read_precision, offered, known)
    alignment = _read(module, "ALIGNMENT", read_alignment, offered, known)
    return {
        op.name: Domain(
            accepts=_own_dimensions(op, accepts.get(op.name, {})),
            layouts=layouts.get(op.name, "any"),
            validates=validates.get(op.name, True),
            overwrites=_own_tensors(op, overwrites.get(op.name, ())),
            precision=precision.get(op.name, frozenset()) | asked,
            forward_only=is_forward_only(module, op),
            alignment=alignment.get(op.name, 1),
        )
        for op in offered
    }


def slips(module: Any) -> dict[str, str]:
    """Each constant that is one letter off a declaration that the plug-in lacks, with that one."""
    return {
        slip: name
        for name in (*_BY_OPERATOR, "ARRAYS", "MAX_ELEMENTS", "MAX_CASES")
        for slip in (name[:-1], f"{name}S")
        if hasattr(module, slip) and not hasattr(module, name)
    }


def is_forward_only(module: Any, op: Operator) -> bool:
    """Whether the plug-in says `op_grad = None`."""
    names = (stem + SUFFIXES["gradient"] for stem in stems(op))
    found = {name: getattr(module, name) for name in names if hasattr(module, name)}
    for name in (name for name, value in found.items() if value is False):
        raise UsageError(f"{name} is False. To say that there is no gradient, write {name} = None.")
    return any(value is None for value in found.values())


def dtypes(
    module: Any, offered: Sequence[Operator], known: Mapping[str, Operator]
) -> dict[str, tuple[str, ...]]:
    declared = _read(module, "DTYPES", read_dtypes, offered, known)
    return {op.name: declared.get(op.name, _DEFAULT_DTYPES) for op in offered}


def limit(module: Any, name: str) -> int | None:
    value = getattr(module, name, None)
    if value is not None and not (isinstance(value, int | float) and 1 <= value < 1e30):
        raise UsageError(f"{name} is {value!r}. Make it a positive number, or leave it out.")
    return None if value is None else int(value)


def texts(module: Any, name: str) -> dict[str, str]:
    found = getattr(module, name, None)
    return {str(k): str(v) for k, v in found.items()} if isinstance(found, dict) else {}


def _is_by_operator(name: str, value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    return name != "ACCEPTS" or any(isinstance(each, Mapping) for each in value.values())


def _read(
    module: Any,
    name: str,
    reader: Reader[Value],
    offered: Sequence[Operator],
    known: Mapping[str, Operator],
) -> dict[str, Value]:
    """A constant's checked value for each offered operator that it speaks of."""
    if not hasattr(module, name):
        return {}
    value = getattr(module, name)
    if not _is_by_operator(name, value):
        return dict.fromkeys((op.name for op in offered), reader(name, value, offered))
    by_stem = {stem: op for op in known.values() for stem in stems(op)}
    found = {}
    for key, each in value.items():
        if op := by_stem.get(key):
            found[op.name] = reader(f"{name}[{key!r}]", each, [op])
        elif not callable(getattr(module, str(key), None)):  # Its --spec may be for another run.
            raise UsageError(
                f"{name} is a dictionary by operator, and {key!r} is not one. "
                f"{nearest(str(key), [op.name for op in offered])}"
            )
    return found


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list | set | frozenset) else [value]


def among(label: str, value: Any, choices: Collection[str]) -> list[str]:
    """One name or several, each of which must be one of the choices."""
    for each in (listed := _listed(value)):
        if not isinstance(each, str) or each not in choices:
            raise UsageError(f"{label} holds {each!r}. {nearest(str(each), choices)}")
    return listed


def read_dtypes(label: str, value: Any, ops: Sequence[Operator] = ()) -> tuple[str, ...]:
    # np.float32 and torch.float32 say what they mean as clearly as their names do.
    names = [str(getattr(each, "__name__", each)).rpartition(".")[2] for each in _listed(value)]
    among(label, names or "nothing", FORMATS)
    return tuple(name for name in FORMATS if name in names)


def read_layouts(label: str, value: Any, ops: Sequence[Operator] = ()) -> Layouts:
    choices: tuple[Layouts, ...] = get_args(Layouts)
    names = among(label, value or "nothing", choices)
    return next(choice for choice in choices if choice in names)  # Each includes those after it.


def read_flag(label: str, value: Any, ops: Sequence[Operator] = ()) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{label} is {value!r}. Write True or False.")
    return value


def read_precision(label: str, value: Any, ops: Sequence[Operator] = ()) -> frozenset[str]:
    return frozenset(among(label, value, PRECISIONS))


def read_alignment(label: str, value: Any, ops: Sequence[Operator] = ()) -> int:
    if type(value) is not int or value.bit_count() != 1 or not 0 < value <= _MOST_ALIGNMENT:
        raise UsageError(
            f"{label} is {value!r:.60}. Give a power of two of bytes, up to {_MOST_ALIGNMENT}, "
            "such as 16."
        )
    return value


def _tensor_names(op: Operator) -> dict[str, str]:
    """Each name that an argument's tensor goes by, with the declared one."""
    names = [*(input.name for input in op.inputs), *gradient_arguments(op)]
    aliases = {old: meant for old, meant in op.legacy_names.items() if meant in names}
    return {name: name for name in names} | aliases


def _overwrites(label: str, value: Any, ops: Sequence[Operator]) -> list[str]:
    return among(label, value, dict.fromkeys(name for op in ops for name in _tensor_names(op)))


def _own_tensors(op: Operator, names: Sequence[str]) -> tuple[str, ...]:
    declared = _tensor_names(op)
    return tuple(dict.fromkeys(declared[name] for name in names if name in declared))


def _dimensions(op: Operator) -> list[str]:
    """What ACCEPTS may speak of: named dimensions, and how many axes "..." stands for."""
    has_run = any(pattern.run for input in op.inputs for pattern in input.patterns)
    return [*op.dimensions, *[ANY_AXES] * has_run]


def read_accepts(
    label: str, value: Any, ops: Sequence[Operator], axes: Sequence[str] = ()
) -> dict[str, Sequence[int] | str]:
    """A PyTorch reference has no operator, and gives its `axes`."""
    if not isinstance(value, Mapping):
        raise UsageError(
            f"{label} is {value!r}. Give named dimensions their sizes, as in {_ACCEPTS_EXAMPLE}."
        )
    dimensions = [*axes, *dict.fromkeys(name for op in ops for name in _dimensions(op))]
    found: dict[str, Sequence[int] | str] = {}
    for name, sizes in value.items():
        for each in (name, sizes) if isinstance(sizes, str) else (name,):
            if each not in dimensions:
                if op := next((op for op in ops if op.name == each and _dimensions(op)), None):
                    raise UsageError(
                        f"{label} gives sizes to the operator {each}. Name the dimension too, as "
                        f"in { {each: {_dimensions(op)[0]: sizes}}!r:.100}."
                    )
                shapes = ", ".join(f"{i.name} [{i.shape}]" for op in ops[:3] for i in op.inputs)
                mend = nearest(str(each), dimensions) if dimensions else "Leave it out."
                raise UsageError(
                    f"{label} names {each!r}, which is not in {shapes or 'the example'}. {mend}"
                )
        found[name] = sizes if isinstance(sizes, str) else _sizes(f"{label}[{name!r}]", sizes, name)
    return {name: _followed(label, name, found) for name in found}


def _followed(label: str, name: str, accepts: Mapping[str, Sequence[int] | str]) -> Any:
    """A dimension's sizes, or the last in the chain of dimensions that it must equal."""
    chain = [name]
    while isinstance(following := accepts.get(chain[-1]), str):
        if following in chain:
            raise UsageError(
                f"{label} goes round in a circle: {' = '.join([*chain, following])}. "
                "Leave one of those entries out."
            )
        chain.append(following)
    return chain[-1] if len(chain) > 1 else accepts[name]


def _sizes(label: str, value: Any, name: str) -> Sequence[int]:
    sizes: Sequence[int] = ()
    if isinstance(value, range):
        sizes = value if value.step > 0 else value[::-1]
    elif all(type(n) is not bool and isinstance(n, numbers.Integral) for n in _listed(value)):
        sizes = tuple(sorted({int(size) for size in _listed(value)}))
    if not sizes or sizes[0] < 0 or not (name != ANY_AXES) <= sizes[-1] < 1 << 63:
        raise UsageError(
            f"{label} is {value!r:.60}. Give whole sizes from 0 to 2**63 - 1, one of them above 0, "
            "such as (64, 128) or range(16, 1 << 20, 16), or name a dimension that it equals."
        )
    return sizes


def _own_dimensions(
    op: Operator, accepts: Mapping[str, Sequence[int] | str]
) -> dict[str, Sequence[int] | str]:
    """The part of a declaration, which several operators may share, that speaks of this one."""
    own = {}
    for name, sizes in accepts.items():
        if isinstance(sizes, str) and sizes not in op.dimensions:
            sizes = accepts.get(sizes, ())
        if sizes and name in _dimensions(op):
            own[name] = sizes
    return own
