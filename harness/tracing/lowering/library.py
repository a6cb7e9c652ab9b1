"""The library's formulas as steps of a traced one. They know the forms that kernels take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ....reference import Tensor
from ....reference.functions import with_gradient
from ....reference.graph import BUILDER, Builder
from ....reference.marks import UNJUDGED
from ....reference.ops import DEFINITIONS
from ....spec.calling import call_by_name


class _WithoutClauses(Builder):
    def bit(self, clause: str) -> int:
        return UNJUDGED


@contextmanager
def own_clauses_open() -> Iterator[None]:
    """Leave open what the library rules by convention, such as a softmax of nothing but -inf."""
    token = BUILDER.set(_WithoutClauses(**vars(BUILDER.get())))
    try:
        yield
    finally:
        BUILDER.reset(token)


def library(name: str, x: Tensor, **others: Any) -> Tensor:
    """A built-in operator's formula. If it has a written gradient, that is for `x` alone."""
    definition = DEFINITIONS[name]
    arguments = {**definition.operator.defaults, "x": x, **others}
    out: Tensor = _called(definition.forward, arguments)
    if (written := definition.written_gradient) is None:
        return out
    return with_gradient(
        out,
        x,
        lambda out_grad, out: _called(written, arguments | {"out": out, "out_grad": out_grad}),
    )


def _called(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    with own_clauses_open():
        return call_by_name(function, arguments)
