"""Why a verdict is what it is, as data. `wording` makes the sentences, and nothing reads them back.

These records are part of the results format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Annotated, Literal

from msgspec import Meta

Sizes = Mapping[str, int]
Relation = Literal[
    "at_most", "over", "exactly", "one_of", "multiple", "no_multiple", "power_of_two", "equal",
    "different",
]  # fmt: skip


@dataclass(frozen=True)
class SizeRule:
    """A statement about one named dimension, such as `SizeRule("N", "at_most", 8192)`.

    "equal" and "different" compare it with the dimension `other`. "power_of_two" takes no operand,
    "one_of" takes `sizes` in rising order, and the other relations take `size`.
    """

    dimension: str
    relation: Relation
    size: Annotated[int, Meta(ge=0)] = 0
    other: str = ""
    sizes: tuple[int, ...] = ()

    def holds(self, sizes: Sizes) -> bool:
        """Whether these sizes meet the rule. They do if they lack a dimension that it names."""
        if self.dimension not in sizes or (self.other and self.other not in sizes):
            return True
        own, operand = sizes[self.dimension], sizes[self.other] if self.other else self.size
        match self.relation:
            case "at_most" | "over":
                return (own <= operand) == (self.relation == "at_most")
            case "multiple" | "no_multiple":
                return (own % operand == 0) == (self.relation == "multiple")
            case "one_of":
                return own in self.sizes
            case "power_of_two":
                return own.bit_count() == 1
        return (own == operand) != (self.relation == "different")


@dataclass(frozen=True, kw_only=True)
class Condition:
    """What a failure was seen to need. It holds only what was tried.

    `sizes` and `values` are None if nothing was established, and empty if every size, or all
    values, that were tried failed. `values` names the tensors whose values matter, and `outside`
    those that must leave the example's range. `layouts` names the tensors that must keep their
    layout. `attributes` gives each that matters its value, as Python. `configuration` is an
    autotuner's. `example` is None if there is none, or it was not run.
    """

    sizes: list[SizeRule] | None = None
    values: list[str] | None = None
    outside: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    configuration: str = ""
    example: Literal["passes", "fails"] | None = None


Constant = Literal[
    "ACCEPTS", "ALIGNMENT", "ARRAYS", "LAYOUTS", "OVERWRITES", "PRECISION", "VALIDATES", "VALUES"
]
Bound = int | float | Literal["inf", "-inf"]


@dataclass(frozen=True)
class Hint:
    """The declaration that would explain a failure.

    ACCEPTS takes a list of SizeRule that the accepted sizes meet; OVERWRITES and PRECISION a list
    of names; LAYOUTS and ARRAYS a name; VALIDATES False; ALIGNMENT bytes; and VALUES each tensor's
    (low, high). A PRECISION hint says that the kernel is right at that precision, so give one only
    if it explains every error of the failure.
    """

    name: Constant
    value: bool | int | str | Sequence[str | SizeRule] | Mapping[str, tuple[Bound, Bound]]


class Reason(StrEnum):
    """Why something was not judged. A comment lists the fields of a Gap that it reads."""

    # These rule out a pass.
    NONE_COMPARED = auto()  # names: "values" or "gradients"; because
    EXAMPLE_TOO_LARGE = auto()
    NOT_LOADED = auto()  # detail: the error
    NO_RESTART = auto()  # detail: the error
    NO_CANDIDATE = auto()  # names: the problem, if any
    NO_PROBLEM = auto()  # names: the candidate, if any
    PROBLEM_NOT_LOADED = auto()  # detail: the error

    # This does if the dtype was asked for, or no other works.
    ALL_REFUSED = auto()  # names: "values" or "gradients"; because

    # These narrow a pass.
    NO_INPUT_REQUIRES_GRAD = auto()
    OUTSIDE_AUTOGRAD = auto()  # names: the results, if only some are
    EXAMPLE_SKIPPED = auto()
    BUDGET = auto()  # seconds; count: the cases cut, or 0 if unknown
    ONLY_EXAMPLE_SIZES = auto()
    FIXED_DIMENSIONS = auto()  # names
    FIXED_WEIGHTS = auto()
    ONLY_EXAMPLE = auto()
    SCRATCH = auto()  # names
    WORKSPACE = auto()  # names
    NOT_IMPLEMENTED = auto()  # count; detail: the error, if any
    NOT_PAST_INT32 = auto()  # because, if known
    NO_MEMORY_FOR_ORACLE = auto()  # count: the cases, or 0 for the example
    TOO_WIDE = auto()  # names: the results, if only some are
    COMPILES_EACH_SHAPE = auto()
    ONLY_PYTORCH_OPERATORS = auto()
    NEVER_LAUNCHED = auto()  # names: the kernels
    FAIL_FAST = auto()

    # Why a declared operator's case or row was not judged.
    REFUSED = auto()  # detail: the kernel's message
    INEXPRESSIBLE = auto()  # detail: what the framework lacks
    NO_AUTOGRAD = auto()  # detail, if any
    NOT_TWICE_DIFFERENTIABLE = auto()
    NOT_DEFINED = auto()  # names: the function
    ONLY_GRADIENT_DEFINED = auto()  # names: the operator
    DTYPE_NOT_DECLARED = auto()  # names: the dtype
    NOT_TAKEN = auto()  # names: the function, then the parameter
    NOT_RETURNED = auto()  # names: the output
    TRUSTS_CALLER = auto()
    ONLY_CONTIGUOUS = auto()
    OPTIONAL_FEATURE = auto()  # names: the clause
    TIMED_OUT = auto()  # names: the function
    CRASHED = auto()  # names: the function
    INTERRUPTED = auto()
    OVER_MAX_ELEMENTS = auto()  # count: the limit
    TOO_SLOW = auto()  # count: the elements
    NO_MEMORY = auto()  # count: the elements
    OUT_OF_MEMORY = auto()  # count: the elements
    TOO_VARIED = auto()
    WRONG_AFRESH = auto()
    NO_FORWARD_RESULT = auto()
    NONE_REFUSED = auto()
    UNREACHED = auto()

    # Why its case was not made.
    NO_VALID_CALL = auto()
    MISALIGNED = auto()
    EFFORT_SPENT = auto()
    REFERENCE_TOO_SLOW = auto()
    REFERENCE_TOO_LARGE = auto()
    UNSPECIFIED_WHEN_LONG = auto()

    # What its cases did not reach.
    EVERY_CALL_FAILED = auto()
    EVERY_CALL_REFUSED = auto()  # names: the function; because
    NO_ORDINARY_CASE = auto()  # names: the function
    FORMULA_CANCELS = auto()  # detail: its file
    NO_GRADIENT_COMPARED = auto()  # because
    SOME_REFUSED = auto()  # names: "calls" or "gradients"; because
    MOST_REFUSED = auto()  # the same
    OUTPUT_UNCOMPARED = auto()  # names: the output; because
    GRADIENT_UNCOMPARED = auto()  # names: the input; because
    CLAUSES_REFUSED = auto()  # names
    CLAUSE_UNJUDGED = auto()  # names; because
    GAVE_UP = auto()  # because
    NOT_COMPILED = auto()  # detail: the worker's remark
    NO_COTANGENT = auto()  # names: the output, then its cotangent
    NEVER_VARIED = auto()  # names
    FEW_ELEMENTS = auto()  # count
    SHAPE_UNREACHED = auto()  # detail: as --shape takes it
    PASSED_OVER = auto()  # names: the function
    MISNAMED_GRADIENT = auto()  # names: the function, then the operator
    MISSPELT_CONSTANT = auto()  # names


_BLOCKING = {
    Reason.NONE_COMPARED,
    Reason.EXAMPLE_TOO_LARGE,
    Reason.NOT_LOADED,
    Reason.NO_RESTART,
    Reason.NO_CANDIDATE,
    Reason.NO_PROBLEM,
    Reason.PROBLEM_NOT_LOADED,
}


@dataclass(frozen=True)
class Gap:
    """Something that was not judged, and why. `detail` is another's text, such as an error."""

    reason: Reason
    names: tuple[str, ...] = ()
    count: int = 0
    seconds: float = 0.0
    detail: str = ""
    because: "Gap | None" = None

    @property
    def rules_out_a_pass(self) -> bool:
        return self.reason in _BLOCKING
