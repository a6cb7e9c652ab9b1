"""The results format: what a run stores, and all that a report may know.

Each class here is one JSON object with the same field names. Numbers that JSON cannot hold are
the strings "nan", "inf" and "-inf".
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..spec.clauses import Check, Level
from .reasons import Condition, Gap, Hint, Reason, SizeRule
from .recipes import RecipeRecord

# Each format only adds to the one before, so the same classes read them all.
FORMAT = 3

Status = Literal["pass", "fail", "crash", "timeout", "known", "unsupported", "not_exercised"]
FAILING: tuple[Status, ...] = ("fail", "crash", "timeout")

Number = int | float | Annotated[str, Meta(pattern=r"^(nan|-?inf)$")]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Shape = Annotated[list[Count], Meta(max_length=64)]
Format = Annotated[int, Meta(ge=1, le=FORMAT)]
DTYPE = r"^((b?float|u?int)(8|16|32|64)|float8_[a-z0-9]{4,12}|complex(64|128)|bool)$"
GRID_ROWS, GRID_COLUMNS = 32, 64

# The dimension under which the axes that a shape leaves unnamed are counted together.
UNNAMED = "..."


@dataclass(frozen=True)
class Text:
    """A string attribute that reads "nan", "inf" or "-inf", and would be taken for that number."""

    text: str


AttributeValue = bool | int | float | str | Text | list[int] | None
_NOT_FINITE = ("nan", "inf", "-inf")


def stored_attribute(value: Any) -> AttributeValue:
    """An attribute's value as a record holds it."""
    if isinstance(value, str):
        return Text(value) if value in _NOT_FINITE else value
    if isinstance(value, tuple | list):
        return [int(each) for each in value]
    plain = value.item() if hasattr(value, "item") else value  # It may be a NumPy scalar.
    return str(plain) if isinstance(plain, float) and not math.isfinite(plain) else plain


def attribute_value(stored: AttributeValue) -> Any:
    """The value that `stored_attribute` was given."""
    if isinstance(stored, Text):
        return stored.text
    if isinstance(stored, list):
        return tuple(stored)
    return float(stored) if isinstance(stored, str) and stored in _NOT_FINITE else stored


@dataclass(frozen=True, kw_only=True)
class StretchRecord:
    """The recipe for one long axis.

    Position i holds stored entry `i % period`, except that `positions[j]` holds `period + j`.
    """

    length: Count
    period: Annotated[int, Meta(ge=1)]
    positions: list[Count]


@dataclass(frozen=True, kw_only=True)
class LayoutRecord:
    """Where a tensor's elements lie in its buffer, counted in elements.

    `strides` and `offset` say it all. A declared operator's case also has what they follow from,
    which survives shrinking: the axes from outermost to innermost, the step along each, the gap
    after each innermost row, and how far the tensor is shifted from an aligned address.
    """

    strides: list[int]
    offset: int
    readonly: bool = False
    order: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    gap: int = 0
    shift: int = 0
    shares: str | None = None  # An earlier, contiguous input, whose buffer this is a view of.


@dataclass(frozen=True, kw_only=True)
class TensorRecord:
    """An exact tensor. `bits` is the little-endian hex of its stored entries, in C order.

    An axis with a stretch stores `period + len(positions)` entries, and any other all of its own.
    `preview` repeats the first 64 stored entries for people, a complex one as its real part and
    then its imaginary part. A large tensor may have no `bits`, but a `recipe` that rebuilds it, or
    the name of a `file` beside the failure that holds it.
    """

    dtype: Annotated[str, Meta(pattern=DTYPE)]
    shape: Shape
    bits: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]*$")]
    preview: list[bool | Number]
    stretches: list[StretchRecord | None] | None = None
    layout: LayoutRecord | None = None
    recipe: RecipeRecord | None = None
    file: Annotated[str, Meta(pattern=r"^\w[\w.,+=@~-]*$")] | None = None


@dataclass(frozen=True, kw_only=True)
class CaseRecord:
    """One call. `tensors` holds the inputs that are present, then cotangents if they matter.

    For a shape function, `symbols` has the shapes that it was given. `scenario` names what the case
    was made to expose, and `random_data` says that its values are independent random draws.
    """

    tensors: dict[str, TensorRecord]
    attributes: dict[str, AttributeValue]
    wrt: list[str] | None = None
    symbols: dict[str, list[int | str]] | None = None
    scenario: str = ""
    random_data: bool = False
    cotangents: list[str] | None = None  # The names that cotangents have; by default out_grad.


@dataclass(frozen=True, kw_only=True)
class Element:
    """One element of a result. It is `wrong` if further than `bound` from `expected`.

    `share` is the error as a multiple of the bound. Elements that were not judged have bound "inf".
    """

    index: list[int]
    expected: Number
    got: Number
    bound: Number
    ulps: Number
    share: Number
    wrong: bool


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """Wrong values in one result, which is `position`-th in what the function returns.

    `elements` has them all, in C order, if there are at most 64; otherwise some wrong ones.
    `grid` counts wrong elements in at most 32 by 64 equal bins, with the last axis across and all
    the others, flattened, down. `dtype` is the result's, if that may not be the failure's.
    """

    output: str
    position: Count
    shape: Shape
    wrong: Count
    worst: Element
    elements: list[Element]
    grid: Annotated[
        list[Annotated[list[Count], Meta(max_length=GRID_COLUMNS)]], Meta(max_length=GRID_ROWS)
    ]
    dtype: str | None = None


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """One result's root-mean-square error, as multiples of the plain formula's in that precision.

    `ratio` broke `limit`: over the whole result, or else from `start` up to `stop` along `axis`.
    `profiles` has, for each axis, the ratio in at most 64 equal slices, and `grid` the ratio in
    bins like those of a mismatch.
    """

    output: str
    position: Count
    shape: Shape
    ratio: Number
    limit: Annotated[float, Meta(gt=0)]
    axis: Count | None = None
    start: Count = 0
    stop: Count = 0
    profiles: list[list[Number]]
    grid: Annotated[
        list[Annotated[list[Number], Meta(max_length=GRID_COLUMNS)]], Meta(max_length=GRID_ROWS)
    ]
    dtype: str | None = None


Symptom = Literal[
    "accuracy",  # `accuracy` says how far off, and where.
    "values",  # `mismatch` has the elements.
    "shape",  # `expected` and `got` are shapes, such as "[2, 3]".
    "dtype",
    "malformed",  # Not what the function should return: None, text, too many outputs.
    "raised",  # A valid call raised; `got` is "Type: message".
    "accepted",  # An invalid call returned.
    "error_type",
    "error_message",  # `got` lacks the sentence in `expected`.
    "constraints",
    "input_changed",
    "out_of_bounds",
    "aliased",
    "result_changed",
    "not_a_view",
    "not_repeatable",
    "crash",
    "timeout",
]

# How the function was exercised:
#   forward, gradient  one call
#   shape              one call of the shape function
#   invalid            one call that should be refused; of the gradient, if there is an out_grad
#   survival           one call whose result is unspecified
#   in_place           one call of the in-place variant
#   second_derivative  the gradient through autograd, differentiated again
#   memory             a call, one with the same buffers refilled by `Failure.before`, and the first
#                      again; of the gradient, if there is an out_grad
Probe = Literal[
    "forward", "gradient", "second_derivative", "shape", "invalid", "survival", "in_place", "memory"
]


@dataclass(frozen=True, kw_only=True)
class Function:
    """How a plug-in's function is called: its parameters, each with the spec's name for it.

    `autograd` marks a gradient taken by the framework through the forward function named here.
    """

    name: str
    parameters: dict[str, str]
    autograd: bool = False


@dataclass(frozen=True, kw_only=True)
class InferenceRecord:
    """What the shape rule gives for a valid call.

    `required` are the equalities that a shape function must record, and `implied` all that hold.
    """

    outputs: list[list[int | str] | None]
    required: list[tuple[int | str, int | str]]
    implied: list[tuple[int | str, int | str]]


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The smallest case found that breaks one clause. It is stored as failures/<id>.json too.

    Failures with the same `finding` share a cause, and `finding` is the id of the one to read
    first. `worst` is the largest error on any case, which need not be this one.
    `wording.with_hint` sets `remedy` and `hint` together. Reports ignore `extra`, which is for
    replaying.
    """

    format: Format = FORMAT
    id: str
    finding: str
    impl: str
    source: str  # The IMPL argument that loads the plug-in again.
    module: str | None = None  # What to import, if `source` is not a file.
    environment: dict[str, str] = field(default_factory=dict)  # Set before importing it.
    arrays: str = "numpy"
    device: str | None = None  # The --device argument, if any.
    specs: list[str] = field(default_factory=list)  # The --spec files that declare the operator.
    timeout: float = 30.0
    op: str
    clause: str
    sentence: str
    level: Level
    check: Check
    dtype: str
    status: Status
    probe: Probe
    symptom: Symptom
    other_symptoms: list[Symptom] = field(default_factory=list)  # On other cases of its row.
    summary: str
    expected: str
    got: str
    function: Function
    forward: Function | None = None  # Called first, if `function` names its outputs.
    outputs: list[str]  # The operator's outputs, in order.
    aliases: list[str] = field(default_factory=list)  # Outputs that may be an input, or None.
    differentiable: list[str]  # The inputs that have gradients, in order.
    case: CaseRecord
    inference: InferenceRecord | None = None  # Absent if the call is invalid.
    elements: int  # In the case's largest input.
    before: CaseRecord | None = None  # Another call that the failure needs, or may need.
    mismatch: Mismatch | None = None
    accuracy: Accuracy | None = None
    unshrunk: Accuracy | None = None  # On the case as it was found, where whole tiles show.
    worst: Element | None = None
    hint: str = ""  # A declaration that would explain the failure, as the line to add.
    remedy: Hint | None = None  # The same, as data.
    condition: Condition | None = None
    scenario: str = ""  # The scenario of the case that first failed, before it was shrunk.
    scenario_sentence: str = ""
    overwrites: list[str] = field(default_factory=list)  # The plug-in's OVERWRITES.
    intermittent: str | None = None  # Says how often, if the case does not always fail.
    log: str = ""  # The end of what the plug-in printed, and its traceback.
    replay: str = ""
    folder: str = ""  # Where this was written. If it has moved, so may `source` and `specs` have.
    script: str | None = None  # Its script, relative to the results file.
    extra: dict[str, str | int | float | bool] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Row:
    """The verdict on one implementation, clause, check and dtype.

    `cases` were judged, of which `failed` failed. `skipped` were not judged, and `note` says why.
    `worst_share` is the largest error as a multiple of the bound, on passing rows too.
    """

    impl: str
    op: str
    clause: str
    check: Check
    dtype: str
    level: Level
    status: Status
    cases: Count
    failed: Count = 0
    skipped: Count = 0
    note: str = ""
    reason: Reason | None = None  # Of the note, unless that is a known failure's.
    worst_share: Number | None = None
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class Growth:
    """Forward error as a reduction grows: (terms, relative error, relative bound)."""

    impl: str
    op: str
    dtype: str
    points: list[tuple[int, Number, Number]]


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How far one operator of one plug-in was exercised in one dtype.

    Sizes count only cases whose values were compared. `missing` says why there can be no pass, and
    `gaps` are the lesser limits of one, which the verdict line states. `refused` has "values" or
    "gradients" if the plug-in refused all such calls, with its reason. That rules out a pass only
    if the dtype was asked for, or if no other dtype works. `reasons` has all three as data, and
    `wording.with_gaps` sets them together. Outside its `limits`, the plug-in raises.
    """

    impl: str
    op: str
    dtype: str
    checks: list[Check] = field(default_factory=list)  # Those that were run.
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # Least and most, by dimension.
    together: dict[str, int] = field(default_factory=dict)  # The case that is large on most axes.
    elements: int = 0  # In the largest input.
    scenarios: dict[str, int] = field(default_factory=dict)  # The cases judged, by scenario.
    # By output or gradient, the smallest relative error that would have failed.
    resolution: dict[str, Number] = field(default_factory=dict)
    dropped: dict[str, Count] = field(default_factory=dict)  # The cases not run, by reason.
    refused: dict[str, str] = field(default_factory=dict)
    missing: str = ""
    gaps: list[str] = field(default_factory=list)
    reasons: list[Gap] = field(default_factory=list)
    limits: list[SizeRule] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Implementation:
    """A plug-in as it was loaded. `calls` shows, by operator, the library call an adapter makes.

    `declarations` has, by operator, the constants that narrow its claim, each as a line of Python.
    """

    name: str
    source: str
    kind: Literal["python", "native"] = "python"
    arrays: str = "numpy"
    device: str = "cpu"
    simulated: bool = False
    dtypes: list[str]
    versions: dict[str, str] = field(default_factory=dict)
    calls: dict[str, str] = field(default_factory=dict)
    declarations: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One invocation. Merged results list several, each naming the implementations it judged."""

    started: str
    seconds: float
    seed: int
    effort: str
    strict: bool
    complete: bool
    implementations: list[str]
    versions: dict[str, str]
    hardware: dict[str, str]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ClauseText:
    sentence: str
    erratum: str = ""


@dataclass(frozen=True, kw_only=True)
class Results:
    """results.json. `clauses` is keyed by full name, as "operator.clause"."""

    format: Format = FORMAT
    runs: list[Run]
    implementations: list[Implementation]
    clauses: dict[str, ClauseText]
    results: list[Row]
    failures: list[Failure]
    growth: list[Growth] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    scenarios: dict[str, str] = field(default_factory=dict)  # Each scenario's sentence, by name.
