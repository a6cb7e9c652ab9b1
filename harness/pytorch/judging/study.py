"""All that is worked out from a reference alone, and so serves any number of kernels."""

import math
import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

import torch

from ...model.errors import UsageError
from ..calls import Call
from ..choices import SizeMode
from ..learning.guard import Cost, guarded, place_of
from ..learning.signature import Signature
from ..memory import Copies, is_out_of_memory
from ..oracle.oracle import Oracle
from ..reference import Reference

Kept = TypeVar("Kept")

# Cases and their expected values are kept for later kernels until they have this many elements.
_MOST_KEPT = 1 << 24


class UnusableReferenceError(UsageError):
    """The reference fails on its own example, or has no one right result."""


@dataclass(eq=False)
class Study:
    """`frozen` sizes do not vary, and `kept` tensors hold the example's values.

    With `remembers`, the reference is evaluated once for each case.
    """

    reference: Reference
    mode: SizeMode
    frozen: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()
    remembers: bool = False
    _known: dict[Hashable, object] = field(default_factory=dict)
    _elements: int = 0

    def once(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]  # type: ignore[return-value]

    def oracle(self, key: Hashable, make: Callable[[], Oracle | None]) -> Oracle | None:
        if key in self._known or not self.remembers:
            return self.once(key, make) if self.remembers else make()
        oracle = make()
        tensors = [*oracle.call.tensors.values(), *oracle.native.values()] if oracle else []
        if self._elements + (elements := sum(map(torch.numel, tensors))) <= _MOST_KEPT:
            self._known[key], self._elements = oracle, self._elements + elements
        return oracle

    def example(self, at: int, dtype: torch.dtype) -> Call:
        """In another dtype than its own, its tensors of that dtype are cast."""
        given = self.reference.examples[at]
        if dtype == given.dtype:
            return given
        own = {name: each for name, each in given.tensors.items() if each.dtype == given.dtype}
        return self.once(
            ("example", at, dtype),
            lambda: given.with_tensors({name: x.detach().to(dtype) for name, x in own.items()}),
        )

    def signature(self, at: int, dtype: torch.dtype, written: tuple[str, ...]) -> Signature:
        example = self.example(at, dtype)
        return self.once(
            ("signature", at, dtype),
            lambda: Signature(self.reference, example, self.mode, self.frozen, written),
        )

    def evaluated(self, call: Call) -> Oracle:
        """The oracle for an example. Raises UsageError if the reference does, unless for memory."""
        try:
            return Oracle(self.reference.eager, call, as_given=True)
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error) or call.cotangents:
                raise
            sentence = str(error).strip().partition("\n")[0].rstrip(".")
            place = place_of(traceback.extract_tb(error.__traceback__))
            self.refuse(
                f"it fails on its own example, at {place}: {type(error).__name__}: {sentence}."
            )

    def require_repeatable(self, oracle: Oracle) -> None:
        """Raises UsageError if a second run of the reference gives another result."""
        call = oracle.call.forward_only()
        if not oracle.differs_from(self.evaluated(call)):
            return
        call = call.with_tensors(Copies(call.tensors).tensors)
        place = guarded(self.reference.eager, call, Cost(*[math.inf] * 4)).random_at
        self.refuse(
            (f"{place} draws random numbers" if place else "two runs of it give different results")
            + ", so no result is the right one. Pass random numbers in as an argument, and turn "
            "dropout off with .eval()."
        )

    def refuse(self, cause: str) -> NoReturn:
        raise UnusableReferenceError(
            f"Cannot use {self.reference.file or self.reference.name} as a reference: {cause}"
        )
