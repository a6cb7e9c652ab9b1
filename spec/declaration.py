"""An operator's declaration, and the clauses that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

from . import standard
from .clauses import Clause, Refusal, SpecError
from .shapes import ANY_AXES, BROADCAST_AXES, parse
from .signature import (
    LIKE_FIRST_INPUT,
    Attribute,
    Axis,
    Input,
    Output,
    Real,
    Scalar,
    Size,
    parameters,
)

_RESERVED = ("out_grad", "wrt", "equal", "random", "shape")


@dataclass(frozen=True, eq=False)
class Operator:
    """What an operator takes, gives and refuses. Its formula is attached in `opconform.reference`.

    Every function here takes its arguments by name, with a shape for each tensor.
    `validate` raises the operator's own refusals before the declared shapes are checked, and may
    name `equal`. `validate_indices` follows it, and gets index tensors as flat lists.
    `filler` pads large cases, and should add nothing to the operator's sums.
    """

    name: str
    _: KW_ONLY
    inputs: Sequence[Input]
    outputs: Sequence[Output] = (Output(),)
    attributes: Sequence[Attribute] = ()
    summary: str = ""
    formula: str = ""
    clauses: Sequence[Clause | Refusal] = ()
    without: Sequence[str] = ()
    errata: Mapping[str, str] = field(default_factory=dict)
    validate: Callable[..., None] | None = None
    validate_indices: Callable[..., None] | None = None
    differentiable_when: Callable[..., object] | None = None
    filler: float | Callable[..., float] = 0.0
    in_place: bool = False
    legacy_names: Mapping[str, str] = field(default_factory=dict)
    ignored_attributes: Mapping[str, Scalar] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for mistake in self._misbuilt():
            raise SpecError(f"operator {self.name!r}: {mistake}")
        first = self.inputs[0].shape
        shaped = [
            replace(o, shape=first) if o.shape == LIKE_FIRST_INPUT else o for o in self.outputs
        ]
        object.__setattr__(self, "outputs", shaped)
        for mistake in self._mistakes():
            raise SpecError(f"operator {self.name!r}: {mistake}")

    @cached_property
    def defaults(self) -> dict[str, Scalar]:
        return {attribute.name: attribute.default for attribute in self.attributes}

    @cached_property
    def floating(self) -> tuple[str, ...]:
        """The names of the floating-point inputs."""
        return tuple(input.name for input in self.inputs if input.indices is None)

    @cached_property
    def differentiable(self) -> tuple[str, ...]:
        return tuple(i.name for i in self.inputs if i.differentiable and i.indices is None)

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """The names in the inputs' shapes."""
        dims = (d for i in self.inputs for p in i.patterns for d in p.before + p.after)
        return tuple(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))

    @cached_property
    def refusals(self) -> dict[str, Refusal]:
        """Every kind of call that validation can refuse, by name."""
        declared = {c.name: c for c in self.clauses if isinstance(c, Refusal)}
        return standard.REFUSALS | declared

    @cached_property
    def all_clauses(self) -> dict[str, Clause]:
        """Every clause that a verdict can cite, by name. Declared clauses come first."""
        found = {clause.name: clause for clause in self.clauses if isinstance(clause, Clause)}
        dropped = self._inapplicable() | set(self.without)
        for name, clause in standard.CLAUSES.items():
            if name not in dropped:
                found.setdefault(name, clause)
        for name, refusal in self.refusals.items():
            if refusal.level and name not in dropped:
                found[name] = Clause(name, refusal.level, refusal.sentence, checks=("errors",))
                if refusal.verbatim:
                    sentence = f'The error\'s message contains "{refusal.message}"'
                    found[f"{name}_message"] = Clause(
                        f"{name}_message", "convention", sentence, checks=("errors",)
                    )
        return found

    def _inapplicable(self) -> set[str]:
        """The standard clauses that no call to this operator can reach."""
        firsts = [input.patterns[0] for input in self.inputs]
        runs = [pattern.run for pattern in firsts]
        dims = [dim for pattern in firsts for dim in pattern.before + pattern.after]
        shared = runs.count(ANY_AXES) > 1 or len(set(dims)) < len(dims)
        constrained = shared or any(isinstance(dim, int) for dim in dims)
        broadcasts = runs.count(BROADCAST_AXES) > 1
        has_axis = any(isinstance(attribute, Axis) for attribute in self.attributes)
        applies = {
            "gradient": self.differentiable,
            "out_grad_shape": self.differentiable,
            "grad_subset": len(self.differentiable) > 1,
            "constraints": constrained or broadcasts,
            "dimension": constrained,
            "dimension_of_one": constrained,
            "rank": constrained or dims or None in runs,
            "broadcast": broadcasts,
            "axis_range": has_axis,
            "shape_refusal": constrained or broadcasts or has_axis,
            "grad_refusal": self.differentiable and (constrained or broadcasts or has_axis),
            "index_range": any(isinstance(input.indices, str) for input in self.inputs),
            "index_dtype": len(self.floating) < len(self.inputs),
            "mixed_dtypes": len(self.floating) > 1,
            "in_place": self.in_place,
            "in_place_result": self.in_place,
            "zero_d": not dims,
            "scalar_result": callable(out := self.outputs[0].shape)
            or not (parse(out)[0].before + parse(out)[0].after),
            "secondary": len(self.outputs) > 1,
            "attribute_precision": any(isinstance(a, Real) for a in self.attributes),
        }
        return {name for name, holds in applies.items() if not holds}

    def _misbuilt(self) -> list[str]:
        if not (isinstance(self.name, str) and self.name.isidentifier() and self.name.isascii()):
            return ["its name must be an ASCII identifier, as it names a plug-in's function"]
        for label, kind in (("inputs", Input), ("outputs", Output), ("attributes", Attribute)):
            items = getattr(self, label)
            if not isinstance(items, Sequence) or not all(isinstance(i, kind) for i in items):
                return [f"{label} must be a list of {getattr(kind, '__name__', 'attribute')}s"]
        if not self.outputs or not any(i.indices is None and not i.optional for i in self.inputs):
            return ["it needs an output and a required floating-point input"]
        return []

    def _mistakes(self) -> list[str]:
        inputs = [input.name for input in self.inputs]
        arguments = inputs + list(self.defaults)
        names = [item.name for item in (*self.inputs, *self.attributes, *self.outputs)]
        found = [f"{name!r} is declared twice" for name in names if names.count(name) > 1]
        found += [f"the name {name!r} is reserved" for name in names if name in _RESERVED]
        found += [f"{name!r} is not an identifier" for name in names if not name.isidentifier()]

        def check(what: str, used: Sequence[object], known: Sequence[str]) -> None:
            found.extend(
                f"{what} names {name!r}, which is not one of {', '.join(known) or '(none)'}"
                for name in used
                if isinstance(name, str) and name not in known
            )

        functions: dict[str, object] = {
            "differentiable_when": self.differentiable_when,
            "filler": self.filler,
            "validate_indices": self.validate_indices,
        }
        for output in self.outputs:
            functions[f"the shape of {output.name}"] = output.shape
            if isinstance(output.shape, str):
                pattern = parse(output.shape)[0]
                runs = [p.run for input in self.inputs for p in input.patterns if p.run]
                used = (*pattern.before, pattern.run, *pattern.after)
                check(f"the shape of {output.name}", used, (*self.dimensions, *runs))
        for clause in self.clauses:
            functions[f"clause {clause.name}"] = getattr(clause, "when", None)
        for what, function in functions.items():
            check(what, parameters(function) if callable(function) else (), arguments)
        if self.validate:
            check("validate", parameters(self.validate), [*arguments, "equal"])
        for input in self.inputs:
            check(f"input {input.name}", [input.indices], self.dimensions)
        for attribute in self.attributes:
            if isinstance(attribute, Axis | Size):
                known = inputs if isinstance(attribute, Axis) else self.dimensions
                check(f"attribute {attribute.name}", [attribute.of], known)
            elif isinstance(attribute, Real):
                found += [
                    f"{attribute.name} must be {attribute.domain}, but lists {value}"
                    for value in (attribute.default, *attribute.notable)
                    if not attribute.admits(value)
                ]
        check("without", self.without, [*standard.CLAUSES, *standard.REFUSALS])
        if not found:
            check("errata", list(self.errata), list(self.all_clauses))
        return found
