"""Examples of one form, and the sizes at which the reference accepts calls like them.

Examples have the same form if they give the same tensor arguments with the same ranks.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from . import agreement, dimensions, running
from .dimensions import Group, Sizes, Slot, changed
from .modes import MOST_ALLOCATED, type_of
from .outline import SizeMode, Span
from .program import (
    CONSTANT,
    Call,
    InvalidSizesError,
    Program,
    TensorType,
    TooLongError,
    UntraceableError,
)
from .reference import Example, Reference

# The slots of integers, which are no axes: (CONSTRUCTOR, position) and (argument, SCALAR).
CONSTRUCTOR = ""
SCALAR = -1

# Meta tensors skip some of PyTorch's checks, so a call this small is also really run.
_MOST_RUN = 1 << 18
# A size up to this, on the third axis of a weight or later, is a convolution's window.
_WIDEST_WINDOW = 16


class Form:
    """`base` is a small valid call. `free` groups can vary from it, and `held` ones cannot."""

    def __init__(self, reference: Reference, examples: Sequence[Example], mode: SizeMode) -> None:
        self.reference, self.examples, self.mode = reference, examples, mode
        self.example = min(
            examples, key=lambda e: sum(t.shape.count(1) for t in e.tensors.values())
        )
        self.given = self.sizes_of(self.example)
        weights = reference.weights(reference.numbers)
        self.spans: dict[str, Span] = {
            name: running.span_of([{**each.tensors, **weights}[name] for each in examples])
            for name in (*self.example.tensors, *weights)
        }
        self._accepted: dict[tuple[int, ...], bool] = {}
        with suppress(TooLongError):
            self.program(self.given)
        self._sort_slots()

    def sizes_of(self, example: Example) -> dict[Slot, int]:
        axes = {(k, at): n for k, t in example.tensors.items() for at, n in enumerate(t.shape)}
        scalars = {(k, SCALAR): n for k, n in example.scalars.items() if type(n) is int}
        return (
            axes | scalars | {(CONSTRUCTOR, at): n for at, n in enumerate(self.reference.numbers)}
        )

    def numbers(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[CONSTRUCTOR, at] for at in range(len(self.reference.numbers)))

    def call(self, sizes: Sizes, **scalars: Any) -> Call:
        tensors = {
            name: TensorType(tuple(sizes[name, at] for at in range(each.ndim)), type_of(each).dtype)
            for name, each in self.example.tensors.items()
        }
        weights = self.reference.weights(self.numbers(sizes))
        tensors |= {name: type_of(each) for name, each in weights.items()}
        plain = {k: sizes.get((k, SCALAR), v) for k, v in self.example.scalars.items()} | scalars
        return Call(tuple(tensors.items()), tuple(plain.items()))

    def call_of(self, example: Example) -> Call:
        tensors = {**example.tensors, **self.reference.weights(self.reference.numbers)}
        types = tuple((name, type_of(tensor)) for name, tensor in tensors.items())
        return Call(types, tuple(example.scalars.items()))

    def program(self, sizes: Sizes, **scalars: Any) -> Program:
        """Raises InvalidSizesError if the reference refuses the call or has nothing to return."""
        call, numbers = self.call(sizes, **scalars), self.numbers(sizes)
        program = self.reference.traced(numbers, call)
        if not all(result.size for result in program.results):
            raise InvalidSizesError("its result is empty")
        if max(program.largest, *(type.size for _, type in call.tensors)) <= _MOST_RUN:
            arrays = running.drawn(call, program, self.spans)
            running.results(self.reference, numbers, call, arrays)
        elif CONSTANT not in program.operators or program.largest <= MOST_ALLOCATED:
            agreement.check_shapes(program)
        return program

    def attempt(self, sizes: Sizes, **scalars: Any) -> Program | None:
        try:
            return self.program(sizes, **scalars)
        except (InvalidSizesError, UntraceableError):
            return None

    def accepts(self, sizes: Sizes) -> bool:
        """A size at which `squeeze` drops an axis, and so changes a result's rank, is left out."""
        if (key := tuple(sizes.values())) not in self._accepted:
            program = self.attempt(sizes)
            self._accepted[key] = program is not None and _ranks(program) == self._ranks
        return self._accepted[key]

    @cached_property
    def _ranks(self) -> list[int]:
        return _ranks(self.program(self._small))

    def _may_accept(self, sizes: Sizes) -> bool:
        """On the way down from a large example, a program may still be too long to follow."""
        try:
            self.program(sizes)
        except (InvalidSizesError, UntraceableError) as error:
            return isinstance(error, TooLongError)
        return True

    def _sort_slots(self) -> None:
        every = [self.sizes_of(each) for each in self.examples]

        def history(slot: Slot) -> tuple[int | None, ...]:
            return tuple(sizes.get(slot) for sizes in every)

        roles = {slot: self._role(slot) for slot, size in self.given.items() if size > 1}
        sized = [slot for slot, role in roles.items() if role == "size"]
        equals = dimensions.alike(sized, history)
        self._small = dimensions.scaled_down(self.given, equals, self._may_accept)
        self.program(self._small)
        self.free: list[Group] = []
        self.axes: dict[Group, list[Slot]] = {}
        held: list[Slot] = []
        for equal in equals:
            groups = dimensions.groups_within(equal, self._small, self.accepts)
            axes = {group: self._axes(group) for group in groups}
            groups = [group for group in groups if axes[group]]
            held += [slot for slot in equal if not any(slot in group for group in groups)]
            # The kernel may use an integer that the reference ignores. It stays equal to every
            # size that it equals in the example, since any of them may be the one that it means.
            idle = [
                s for s, role in roles.items() if role == "idle" and history(s) == history(equal[0])
            ]
            if groups and (idle or self.mode == "tied"):
                merged = (*(slot for group in groups for slot in group), *idle)
                groups, axes = [merged], {merged: [a for group in groups for a in axes[group]]}
            self.free += groups
            self.axes |= {group: axes[group] for group in groups}
        self.held = dimensions.alike(held, history)
        self.base = dimensions.scaled_down(self.given, self.free, self._may_accept)
        self.base = dimensions.in_proportion(self.base, held, self._may_accept)
        self.base = dimensions.scaled_down(self.base, self.free, self._may_accept)

    def _role(self, slot: Slot) -> str:
        """Whether a slot is a "size", a "setting" such as a stride, or "idle"."""
        name, at = slot
        if name != CONSTRUCTOR and at != SCALAR:
            return "size"
        size, doubled = self.given[slot], changed(self.given, [slot], 2 * self.given[slot])
        try:
            before, after = self.weight_axes(self.given), self.weight_axes(doubled)
        except InvalidSizesError:
            return "size" if size in self._axis_sizes else "setting"
        moved = [axis for axis in before if before[axis] != after[axis]]
        if moved:
            window = size <= _WIDEST_WINDOW and all(axis[1] >= 2 for axis in moved)
            return "setting" if window or any(after[a] < before[a] for a in moved) else "size"
        if size not in self._axis_sizes:
            return "setting"
        own, other = self.attempt(self.given), self.attempt(doubled)
        return "size" if other is None else "idle" if own and same(own, other) else "setting"

    @cached_property
    def _axis_sizes(self) -> set[int]:
        own = {size for each in self.example.tensors.values() for size in each.shape}
        return own | set(self.weight_axes(self.given).values())

    def weight_axes(self, sizes: Sizes) -> dict[Slot, int]:
        weights = self.reference.weights(self.numbers(sizes))
        return {(k, at): n for k, each in weights.items() for at, n in enumerate(each.shape)}

    def _axes(self, group: Group) -> list[Slot]:
        """The axes that a group sizes, weights' included. None count if one is derived from it."""
        sizes, size = self._small, self._small[group[0]]
        before = self.weight_axes(sizes)
        other = next(n for n in (2 * size, size // 2) if self.accepts(changed(sizes, group, n)))
        after = self.weight_axes(changed(sizes, group, other))
        moved = [axis for axis in before if before[axis] != after[axis]]
        if any((before[axis], after[axis]) != (size, other) for axis in moved):
            return []
        return [slot for slot in group if slot[0] != CONSTRUCTOR and slot[1] != SCALAR] + moved

    def admitted(self, group: Group) -> Sequence[int]:
        return dimensions.admitted(group, self.base, self.given[group[0]], self.accepts)


def same(a: Program, b: Program) -> bool:
    return [_comparable(step.arguments) for step in a.steps.values()] == [
        _comparable(step.arguments) for step in b.steps.values()
    ] and a.operators == b.operators


def _comparable(arguments: Mapping[str, Any]) -> list[Any]:
    return [each.tobytes() if hasattr(each, "tobytes") else each for each in arguments.values()]


def _ranks(program: Program) -> list[int]:
    return [len(result.shape) for result in program.results]
