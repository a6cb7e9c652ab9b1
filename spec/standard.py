"""The clauses and refusals that every operator has, unless it rewords them or goes without."""

from dataclasses import replace
from typing import Any

from .clauses import Check, Clause, Level, Refusal, SpecError

_BOTH: tuple[Check, ...] = ("values", "gradients")
_CORNER: tuple[Check, ...] = ("values", "gradients", "shapes")

# fmt: off
_TABLE: tuple[tuple[str, Level, tuple[Check, ...], str], ...] = (
    ("value", "core", ("values",),
     "On inputs of ordinary range, the result is the formula's, within its rounding-error bound."),
    ("nan", "core", ("values",),
     "A NaN input gives NaN in just those results that the formula says it does."),
    ("infinity", "core", ("values",),
     "An infinite input gives the formula's result under IEEE arithmetic."),
    ("gradient", "core", ("gradients",),
     "On inputs of ordinary range, each gradient is the sum, over the differentiable outputs, of "
     "the output's gradient times its derivative."),
    ("accuracy", "core", _BOTH,
     "On dense random inputs, results are about as accurate as the formula is when evaluated step "
     "by step in the kernel's precision."),
    ("other_dtypes", "core", _BOTH,
     "Results stay right when an input has another of the dtypes that it lists."),
    ("grad_subset", "core", ("gradients",),
     "A gradient is the same whichever others are asked for with it."),
    ("layout", "core", _BOTH,
     "Strides, offsets and read-only memory change no result."),
    ("large", "core", _BOTH,
     "Results stay right on tensors of more than 65,536 elements."),
    ("shape", "core", ("shapes", "gradients"),
     "The first output has the shape that the shape rule gives, and each gradient its input's."),
    ("dtype", "core", ("shapes", "gradients"),
     "The first output has its declared dtype, and each gradient its input's."),
    ("shape_rule", "core", ("shapes",),
     "The shape function gives the first output's shape, for concrete and symbolic dimensions."),
    ("constraints", "core", ("shapes",),
     "The shape function equates the dimensions that must agree, and no others."),
    ("survives", "core", ("errors",),
     "A call whose result is unspecified may return anything or raise, but does not crash or "
     "hang."),
    ("inputs_intact", "core", ("memory",),
     "A call leaves its inputs as they were."),
    ("in_bounds", "core", ("memory",),
     "A call writes nothing before, between or after the elements of its tensors."),
    ("no_alias", "core", ("memory",),
     "No result shares memory with an input or with another result."),
    ("results_intact", "core", ("memory",),
     "A later call neither changes nor reuses the memory of an earlier result."),
    ("stateless", "core", ("memory",),
     "A result depends on the values in the arguments now, and on no earlier call."),
    ("in_place", "core", ("memory",),
     "The in-place variant leaves the result in its first input, whatever its strides."),
    ("in_place_result", "convention", ("memory",),
     "The in-place variant returns a view of its first input."),
    ("empty", "convention", _CORNER,
     "A tensor with no elements is a valid input, and the formula holds for it."),
    ("zero_d", "convention", _CORNER,
     "A 0-d tensor is a valid input, of one element."),
    ("scalar_result", "convention", ("shapes",),
     "A 0-d result is 0-d and carries its dtype: neither shape [1] nor a Python number."),
    ("secondary", "convention", ("values", "shapes"),
     "Outputs after the first have the specified values, shapes and dtypes."),
    ("second_derivative", "convention", ("gradients",),
     "Differentiating a gradient gives the formula's second derivative."),
    ("shape_refusal", "convention", ("shapes",),
     "The shape function refuses shapes that have no meaningful result."),
    ("grad_refusal", "convention", ("errors",),
     "A call with no meaningful result has no gradient either: the gradient function refuses it, "
     "unless it starts from a forward call that does."),
    ("error_type", "convention", ("errors",),
     "A refused call raises ValueError."),
    ("range", "robust", _BOTH,
     "A result that the dtype can hold is right, with no overflow or underflow on the way."),
    ("subnormal", "robust", _BOTH,
     "Subnormal inputs count at their value."),
    ("long_sum", "robust", _BOTH,
     "A sum of any length is as accurate as one of 1,000 terms must be."),
    ("attribute_precision", "robust", _BOTH,
     "Real attributes keep their full precision with float64 data."),
    ("position", "robust", ("gradients",),
     "Where the gradient is unspecified, equal elements still get equal results."),
    ("repeatable", "robust", ("memory",),
     "The same call gives the same bits every time."),
)

_REFUSALS = (
    Refusal("rank", "convention",
            "An input whose rank does not fit its declared shape is refused.",
            "{name} must have shape [{pattern}], but has shape {shape}."),
    Refusal("dimension", "core",
            "Inputs that disagree on a dimension are refused.",
            "{name} has shape {shape}, but its dimension {dim} must be {wanted}, not {size}."),
    Refusal("dimension_of_one", "convention",
            "A dimension of 1 is refused where it would have to broadcast.",
            "{name} has shape {shape}, but its dimension {dim} must be {wanted}, not {size}.",
            hint="this operator does not broadcast."),
    Refusal("dimension_rule", "convention",
            "A dimension that breaks a rule of the declaration is refused.",
            "dimension {dim} is {size}, but must be {wanted}."),
    Refusal("broadcast", "core",
            "Shapes that cannot broadcast are refused, even when one is empty.",
            "Shapes {left} and {right} cannot broadcast: {left_size} against {right_size} at "
            "position {position}."),
    Refusal("axis_range", "core",
            "An axis outside [-rank, rank) is refused.",
            "{name} is {axis}, which is out of range for shape {shape}.",
            hint="use an axis from -{span} to {last}."),
    Refusal("attribute_limit", "core",
            "An attribute that asks for more elements than there are is refused.",
            "{name} is {value}, but can be at most {limit} with these shapes."),
    Refusal("index_range", "core",
            "An index outside its table is refused.",
            "{name} holds {index}, but its values must be at least 0 and below {limit}."),
    Refusal("integer_input", "convention",
            "An integer tensor is refused where a floating-point one is specified.",
            "{name} has dtype {dtype}, but must be one of {allowed}.",
            hint="convert it to a floating-point dtype."),
    Refusal("mixed_dtypes", "convention",
            "Floating-point inputs of different dtypes are refused.",
            "{name} has dtype {dtype}, but {first} has dtype {first_dtype}.",
            hint="convert them to one dtype."),
    Refusal("index_dtype", "convention",
            "An index, mask or quantised tensor of a dtype that it does not list is refused.",
            "{name} has dtype {dtype}, but must be {allowed}."),
    Refusal("out_grad_shape", "convention",
            "An out_grad that is not shaped like the first output is refused.",
            "out_grad has shape {shape}, but must have the output's shape, {wanted}."),
    Refusal("attribute_domain", None,
            "An attribute outside its domain is unspecified.",
            "{name} is {value}, but must be {domain}."),
    Refusal("dimension_range", None,
            "A dimension outside its range is unspecified.",
            "dimension {dim} is {size}, but must be {wanted}."),
    Refusal("value_domain", None,
            "An input with values outside its domain is unspecified.",
            "{name} must hold {domain}."),
    Refusal("missing_input", None,
            "A call without a required input is unspecified.",
            "{op} needs the input {name}, but got None."),
)
# fmt: on

CLAUSES = {
    name: Clause(
        name,
        level,
        sentence,
        checks=checks,
        dtypes=("float64",) if name == "attribute_precision" else None,
        optional=name in ("other_dtypes", "second_derivative"),
    )
    for name, level, checks, sentence in _TABLE
}
REFUSALS = {refusal.name: refusal for refusal in _REFUSALS}


def amend(name: str, /, **changes: Any) -> Clause | Refusal:
    """A standard clause or refusal with some fields changed, to declare in its place."""
    found = CLAUSES.get(name) or REFUSALS.get(name)
    if found is None:
        raise SpecError(
            f"no standard clause is called {name!r}; use one of {[*CLAUSES, *REFUSALS]}"
        )
    return replace(found, **changes)
