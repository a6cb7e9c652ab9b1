"""Examples of one form, and the sizes at which the reference accepts calls like them.

Examples have the same form if they give the same tensor arguments with the same ranks.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, permutations
from typing import Any

from . import agreement, dimensions, running
from .dimensions import UNBOUNDED, Group, Sizes, Slot, changed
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
    """`base` is a small valid call. `free` has the groups that can vary from it, each with the axes
    that it sizes. The `held` slots cannot vary, and the `kept_equal` ones need not be equal.
    Each group in `multiples` is any multiple of another.
    """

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
        self.free: dict[Group, list[Slot]] = {}
        self.kept_equal: list[tuple[Slot, Slot]] = []
        self.multiples: dict[Group, Group] = {}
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
        equals = dimensions.alike((s for s, role in roles.items() if role == "size"), history)
        self._small = dimensions.scaled_down(self.given, equals, self._may_accept)
        self.program(self._small)
        stuck: list[Group] = []
        for equal in equals:
            found = dimensions.groups_within(equal, self._small, self.accepts)
            groups = [group for group in found if self._enter(group)]
            # A kernel may take a follower for any of the sizes that it equals in the example.
            alike = (slot for slot in roles if history(slot) == history(equal[0]))
            followers = [slot for slot in alike if roles[slot] == "follower"]
            rest = [slot for slot in equal if not any(slot in group for group in groups)]
            self._small = {**self._small, **dict.fromkeys(followers, self._small[equal[0]])}
            numbers = [slot for slot in rest if slot[0] == CONSTRUCTOR or slot[1] == SCALAR]
            if groups and numbers and self._can_double((*chain(*groups), *numbers)):
                followers, rest = followers + numbers, [s for s in rest if s not in numbers]
            if not groups:
                rest += followers
            elif followers or self.mode == "tied":
                axes = [self.free[group][0] for group in groups]
                self.kept_equal += [(axes[0], other) for other in axes[1:]]
                self._merge(groups, followers)
            else:
                self._keep_operands_alike(groups)
            stuck += [tuple(rest)] if rest else []
        self._find_multiples(stuck)
        for group in dimensions.proportional(stuck, self._small, self.accepts):
            self._enter(group)
        self.held = [slot for slot in chain(*stuck) if not any(slot in g for g in self.free)]
        self.base = dimensions.scaled_down(self.given, [*self.free], self._may_accept)
        self.base = dimensions.in_proportion(self.base, self.held, self._may_accept)
        self.base = dimensions.scaled_down(self.base, [*self.free], self._may_accept)

    def _find_multiples(self, stuck: list[Group]) -> None:
        """A group that could not vary alone leaves `stuck` if another is a multiple of it."""
        plain = [
            group
            for group in (*self.free, *stuck)
            if all(name != CONSTRUCTOR and at != SCALAR for name, at in group)
        ]
        for group, of in permutations(plain, 2):
            size, divisor = self.given[group[0]], self.given[of[0]]
            if (
                group in self.free.keys() - self.multiples.keys()
                and size > divisor
                and size % divisor == 0
                and not self.accepts(changed(self._small, group, self._small[group[0]] + 1))
                and dimensions.is_multiple(group, of, self._small, self.accepts)
            ):
                self.multiples[group] = of
                self.free.setdefault(of, list(of))
        stuck[:] = [group for group in stuck if group not in self.free]

    def _can_double(self, group: Group) -> bool:
        return self.accepts(changed(self._small, group, 2 * self._small[group[0]]))

    def _merge(self, groups: Sequence[Group], followers: Sequence[Slot] = ()) -> Group:
        merged = (*chain(*groups), *followers)
        self.free[merged] = [axis for group in groups for axis in self.free.pop(group)]
        return merged

    def _keep_operands_alike(self, groups: Sequence[Group]) -> None:
        """Batched operands of one shape, such as attention's, keep one shape.

        Kernels read their sizes from just one of those. No tensor is made square by this, so the
        operands of a product still differ.
        """

        def places(group: Group) -> set[tuple[int, tuple[int, ...]]]:
            axes = ((self.example.tensors.get(name), at) for name, at in group if at != SCALAR)
            return {(at, tuple(t.shape)) for t, at in axes if t is not None and t.ndim > 2}

        kept: list[Group] = []
        for group in groups:
            for other in kept:
                apart = {name for name, _ in group}.isdisjoint(name for name, _ in other)
                if apart and places(group) & places(other):
                    self.kept_equal.append((other[0], group[0]))
                    kept.remove(other)
                    group = self._merge([other, group])
                    break
            kept.append(group)

    def _enter(self, group: Group) -> bool:
        """Let a group vary, if it sizes axes in proportion and no other group sizes those."""
        sizes, size = self._small, self._small[group[0]]
        other = next(n for n in (2 * size, size // 2) if self.accepts(changed(sizes, group, n)))
        before, after = self.axes_at(sizes), self.axes_at(changed(sizes, group, other))
        axes = [axis for axis in before if before[axis] != after[axis]]
        counts = {sizes[slot] for slot in group if slot[1] == SCALAR}
        if (
            not axes
            or any(before[axis] * other != after[axis] * size for axis in axes)
            or not set(axes).isdisjoint(chain(*self.free.values()))
            or not counts <= {before[axis] for axis in axes}
        ):
            return False
        self.free[group] = axes
        return True

    def _role(self, slot: Slot) -> str:
        """Whether a slot is a "size", a "setting" such as a stride, or a "follower".

        A follower is an integer that equals a size without having to, such as a width that the
        reference ignores or only scales by.
        """
        name, at = slot
        if name != CONSTRUCTOR and at != SCALAR:
            return "size"
        size, doubled = self.given[slot], changed(self.given, [slot], 2 * self.given[slot])
        try:
            before, after = self.axes_at(self.given), self.axes_at(doubled)
        except InvalidSizesError:
            return "size" if size in self._axis_sizes else "setting"
        moved = [axis for axis in before if before[axis] != after[axis]]
        if moved:
            window = size <= _WIDEST_WINDOW and all(axis[1] >= 2 for axis in moved)
            return "setting" if window or any(after[a] < before[a] for a in moved) else "size"
        if size not in self._axis_sizes:
            return "setting"
        own, other = self.attempt(self.given), self.attempt(doubled)
        if other is None:
            return "size"
        return "follower" if size > _WIDEST_WINDOW or (own and same(own, other)) else "setting"

    @cached_property
    def _axis_sizes(self) -> set[int]:
        return set(self.axes_at(self.given).values())

    def axes_at(self, sizes: Sizes) -> dict[Slot, int]:
        """The size of every axis, the weights' included."""
        tensors = self.call(sizes).tensors
        return {(name, at): n for name, type in tensors for at, n in enumerate(type.shape)}

    def admitted(self, group: Group, axis: Slot) -> Sequence[int]:
        """The sizes that one of a group's axes can take."""
        if group in (*self.multiples, *self.multiples.values()):
            return range(1, UNBOUNDED)
        sizes = dimensions.admitted(group, self.base, self.given[group[0]], self.accepts)
        own, first = self.axes_at(self.base)[axis], self.base[group[0]]
        if not isinstance(sizes, range):
            return tuple(n * own // first for n in sizes if n * own % first == 0)
        step = math.lcm(sizes.step * own, first) // first
        least = own - (own - math.ceil(sizes.start * own / first)) // step * step
        most = sizes[-1] * own // first + 1 if sizes.stop < UNBOUNDED else UNBOUNDED
        return range(least, most, step)


def same(a: Program, b: Program) -> bool:
    return [_comparable(step.arguments) for step in a.steps.values()] == [
        _comparable(step.arguments) for step in b.steps.values()
    ] and a.operators == b.operators


def _comparable(arguments: Mapping[str, Any]) -> list[Any]:
    return [each.tobytes() if hasattr(each, "tobytes") else each for each in arguments.values()]


def _ranks(program: Program) -> list[int]:
    return [len(result.shape) for result in program.results]
