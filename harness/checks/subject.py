"""One operator of one plug-in, as the checks see it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from ...reference.definition import Definition
from ...reports.results import Function
from ..model.case import Case
from ..model.domain import Domain
from ..model.protocol import Reply, Request, Role
from ..model.structure import Scope
from ..worker.client import Worker
from .dispatch import Dispatcher
from .mishaps import Mishaps


@dataclass
class Subject:
    """What the plug-in offers for an operator, and the way to call it.

    The checks leave here what they have learnt of the kernel: the `last_forward` call, the roles
    that are `wrong_afresh`, and for each convention with an alternative, whether it `departs`.
    """

    definition: Definition
    worker: Worker
    shapes: Sequence[Mapping[str, int]] = ()  # The user's own sizes for named dimensions.

    def __post_init__(self) -> None:
        self.op = self.definition.operator
        self.functions = self.worker.description.functions.get(self.op.name, {})
        self.domain = self.worker.description.domains.get(self.op.name, Domain())
        if self.domain.precision != self.definition.precision:
            self.definition = replace(self.definition, precision=self.domain.precision)
        self.mishaps = Mishaps(self.op)
        self.dispatcher = Dispatcher(self.worker, self.functions, self.mishaps)
        self.last_forward: tuple[Case, Reply] | None = None
        self.wrong_afresh: set[Role] = set()
        self.departs: dict[tuple[str, str], bool | None] = {}

    def call(self, request: Request, clause: str) -> Reply:
        return self.dispatcher.call(request, clause)

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Within this, every call is made, whatever became of earlier ones."""
        self.last_forward = None
        with self.mishaps.set_aside():
            yield

    def names(self, role: Role, parameter: str) -> bool:
        return role in self.functions and parameter in self.functions[role].parameters.values()

    @cached_property
    def scope(self) -> Scope:
        """The forward function's parameters decide what varies; without one, another's do."""
        first: Function | None = next(iter(self.functions.values()), None)
        free = Scope.whole(self.op).free
        cotangents = set(self.op.cotangents.values())
        if first:
            free = free & set(first.parameters.values())
        gradient = self.functions.get("gradient")
        taken = {
            c for c in cotangents if gradient and (gradient.autograd or self.names("gradient", c))
        }
        shapes = tuple(each for each in self.shapes if each.keys() <= set(self.op.dimensions))
        return Scope(self.op, free - cotangents | taken, self.domain, shapes, bool(gradient))

    @cached_property
    def gradient_needs_forward(self) -> bool:
        outputs = (self.names("gradient", output.name) for output in self.op.outputs)
        return self.functions["gradient"].autograd or any(outputs)

    @property
    def takes_subsets(self) -> bool:
        gradient = self.functions.get("gradient")
        return bool(gradient and (gradient.autograd or self.names("gradient", "wrt")))
