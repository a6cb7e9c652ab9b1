"""An operator's declaration, and the clauses that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

from . import standard
from .attributes import Attribute, Axis, Integer, Real, Scalar
from .clauses import Clause, Refusal, SpecError
from .mistakes import misbuilt, mistakes
from .shapes import ANY_AXES, BROADCAST_AXES, parse
from .signature import LIKE_FIRST_INPUT, Dimension, Input, Output


@dataclass(frozen=True, eq=False)
class Operator:
    """What an operator takes, gives and refuses. Its formula is attached in `opconform.reference`.

    Every function here takes its arguments by name, with a shape for each tensor.
    `validate` raises the operator's own refusals before the declared shapes are checked, and may
    name `equal`. `validate_indices` follows it, and gets index tensors as flat lists.
    `sizes` has the rules on named dimensions. `filler` overrides the background value of sparse
    cases. A `library` operator is a built-in one that is judged only where a plug-in offers it.
    """

    name: str
    _: KW_ONLY
    inputs: Sequence[Input]
    outputs: Sequence[Output] = (Output(),)
    attributes: Sequence[Attribute] = ()
    sizes: Sequence[Dimension] = ()
    summary: str = ""
    formula: str = ""
    clauses: Sequence[Clause | Refusal] = ()
    without: Sequence[str] = ()
    errata: Mapping[str, str] = field(default_factory=dict)
    validate: Callable[..., None] | None = None
    validate_indices: Callable[..., None] | None = None
    differentiable_when: Callable[..., object] | None = None
    filler: float | Callable[..., float] | None = None
    in_place: bool = False
    library: bool = False
    legacy_names: Mapping[str, str] = field(default_factory=dict)
    ignored_attributes: Mapping[str, Scalar] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for mistake in misbuilt(self):
            raise SpecError(f"operator {self.name!r}: {mistake}")
        first = self.inputs[0].shape
        shaped = [
            replace(o, shape=first) if o.shape == LIKE_FIRST_INPUT else o for o in self.outputs
        ]
        object.__setattr__(self, "outputs", shaped)
        for mistake in mistakes(self):
            raise SpecError(f"operator {self.name!r}: {mistake}")

    @cached_property
    def defaults(self) -> dict[str, Scalar]:
        return {attribute.name: attribute.default for attribute in self.attributes}

    @cached_property
    def floating(self) -> tuple[str, ...]:
        """The names of the inputs that hold real data, in one of the four dtypes of calls."""
        return tuple(input.name for input in self.inputs if input.floating)

    @cached_property
    def differentiable(self) -> tuple[str, ...]:
        """The names of the inputs that have a gradient."""
        names = tuple(i.name for i in self.inputs if i.differentiable and i.floating)
        return names if self.cotangents else ()

    @cached_property
    def cotangents(self) -> dict[str, str]:
        """For each differentiable output, the name of the argument that holds its gradient."""
        return {
            output.name: f"{output.name}_grad" if at else "out_grad"
            for at, output in enumerate(self.outputs)
            if output.differentiable or (output.differentiable is None and not at)
        }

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

    @cached_property
    def unspecified(self) -> list[Refusal]:
        """The kinds of call that a kernel need only survive."""
        dropped = self._inapplicable()
        return [r for name, r in self.refusals.items() if r.level is None and name not in dropped]

    def _inapplicable(self) -> set[str]:
        """The standard clauses that no call to this operator can reach."""
        firsts = [input.patterns[0] for input in self.inputs]
        runs = [pattern.run for pattern in firsts]
        dims = [dim for pattern in firsts for dim in pattern.before + pattern.after]
        shared = runs.count(ANY_AXES) > 1 or len(set(dims)) < len(dims)
        constrained = shared or any(isinstance(dim, int) for dim in dims)
        broadcasts = runs.count(BROADCAST_AXES) > 1
        takes_any_axes = runs in ([ANY_AXES], [BROADCAST_AXES]) and len(dims) == 1
        keeps_shape = [input.shape for input in self.inputs] == [self.outputs[0].shape]
        has_axis = any(isinstance(attribute, Axis) for attribute in self.attributes)
        applies = {
            "gradient": self.differentiable,
            "out_grad_shape": self.differentiable,
            "second_derivative": self.differentiable,
            "position": self.differentiable and keeps_shape and not has_axis,
            "other_dtypes": any(len(input.dtypes) > 1 for input in self.inputs),
            "dimension_rule": any({"equals", "multiple_of"} & {*d.rules} for d in self.sizes),
            "attribute_limit": any(isinstance(a, Integer) and a.at_most for a in self.attributes),
            "grad_subset": len(self.differentiable) > 1,
            "constraints": constrained or broadcasts,
            "dimension": constrained,
            "dimension_of_one": constrained,
            "rank": (constrained or dims or None in runs) and not takes_any_axes,
            "attribute_domain": self.attributes,
            "dimension_range": any(
                {"at_least", "at_most"} & {*d.rules} or d.among for d in self.sizes
            ),
            "value_domain": any(input.values for input in self.inputs),
            "broadcast": broadcasts,
            "axis_range": has_axis,
            "shape_refusal": constrained or broadcasts or has_axis,
            "grad_refusal": self.differentiable and (constrained or broadcasts or has_axis),
            "index_range": any(isinstance(input.indices, str) for input in self.inputs),
            "index_dtype": len(self.floating) < len(self.inputs),
            "mixed_dtypes": sum(None in input.dtypes for input in self.inputs) > 1,
            "in_place": self.in_place,
            "in_place_result": self.in_place,
            "zero_d": not dims,
            "scalar_result": callable(out := self.outputs[0].shape)
            or not (parse(out)[0].before + parse(out)[0].after),
            "secondary": len(self.outputs) > 1,
            "attribute_precision": any(isinstance(a, Real) for a in self.attributes),
        }
        return {name for name, holds in applies.items() if not holds}
