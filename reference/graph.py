"""The graph that a formula builds: nodes, each of which applies one primitive to earlier nodes."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any, Literal

from ..spec.dtypes import Format
from .axes import Axes
from .marks import FIRST_CLAUSE

# A node's dtype is a floating-point format's name, one of these, or None for that of the call.
BOOLEAN = "boolean"
INTEGER = "integer"

DtypeRule = Literal["common", "real", "boolean", "first", "given"]


@dataclass(frozen=True)
class Primitive:
    """One entry of the table in primitives.py.

    `shape` takes the operands' axes, and `scalar` an evaluator, the node and the operands' grids.
    The dense evaluator finds its rule by `name`. `derivatives` has a rule for each operand, or None
    for one that gets no gradient. `costs` name the allowances that the step is charged.

    The result has the `common` dtype of the operands from number `data` on; the same but never an
    integer (`real`); that of the `first` operand; or one that is `given` with the node.
    A step that `selects` hands elements on unchanged. One that `sums` lets a large operand
    outweigh a small one.
    """

    name: str
    shape: Callable[..., Axes]
    dtype: DtypeRule
    scalar: Callable[..., Any]
    derivatives: tuple[Callable[..., Any] | None, ...]
    costs: tuple[str, ...] = ()
    elementwise: bool = False
    selects: bool = False
    sums: bool = False
    data: int = 0


PRIMITIVES: dict[str, Primitive] = {}

_serials = count()


class Node:
    """A tensor whose shape is known, and whose values an evaluator can work out.

    It is `live` if a gradient can flow from it to an input, and `fixed` if it is a number that
    follows from attributes alone. With `gaps`, it is a gradient of which some elements may be
    absent: zero because nothing flows there, and so still zero when multiplied by infinity.
    """

    __slots__ = (
        "axes", "dtype", "fixed", "gaps", "live", "operands", "params", "primitive", "serial",
    )  # fmt: skip

    def __init__(
        self,
        primitive: Primitive,
        operands: tuple["Node", ...],
        params: Mapping[str, Any],
        axes: Axes,
        dtype: str | None,
    ) -> None:
        self.primitive = primitive
        self.operands = operands
        self.params = params
        self.axes = axes
        self.dtype = dtype
        self.serial = next(_serials)
        self.fixed: bool = primitive.elementwise
        self.live = self.gaps = False
        for operand, derivative in zip(operands, primitive.derivatives, strict=True):
            self.fixed = self.fixed and operand.fixed
            self.live = self.live or (operand.live and derivative is not None)
            self.gaps = self.gaps or (operand.gaps and primitive.selects)


Needs = Callable[[Node], tuple[Node, ...]]

ALL_OPERANDS: Needs = attrgetter("operands")


def needs_under(strict: frozenset[str]) -> Needs:
    """The operands that each node uses. Under its robust clause, a tolerated form is unused."""

    def needs(node: Node) -> tuple[Node, ...]:
        return node.operands[:1] if node.params.get("clause") in strict else node.operands

    return needs if strict else ALL_OPERANDS


def ancestry(
    targets: Iterable[Node], known: Iterable[Node] = (), needs: Needs = ALL_OPERANDS
) -> list[Node]:
    """The targets and all that they are computed from, operands first, short of known nodes."""
    seen, found = set(known), []
    pending = list(targets)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            found.append(node)
            pending += needs(node)
    return sorted(found, key=attrgetter("serial"))


@dataclass
class Builder:
    """What is noted beside the graph while a formula runs.

    `known` gives a fixed node's value. `open_if` are the conditions under which the call is
    unspecified, and `tolerated` the clauses that the formula passed to `tolerating`.
    """

    format: Format
    known: Callable[[Node], float]
    citations: dict[str, int] = field(default_factory=dict)
    open_if: list[Node] = field(default_factory=list)
    tolerated: list[str] = field(default_factory=list)
    differentiating: bool = False
    written: bool = False  # In a written gradient, whose own comparisons are not kinks.
    through_tolerated: bool = False  # Differentiate each tolerated form, and not the exact one.

    def bit(self, clause: str) -> int:
        """The mark of the elements that a clause governs."""
        return self.citations.setdefault(clause, FIRST_CLAUSE << len(self.citations))


BUILDER: ContextVar[Builder] = ContextVar("builder")
