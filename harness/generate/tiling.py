"""Outlines of dense cases: a few sizes, laid on the dimensions of whatever operator there is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, cycle
from random import Random
from typing import Any

from ..model.structure import Scope
from . import attributes
from .compose import valid_frame
from .dimensions import Dimensions, dimensions
from .extents import Form
from .outline import Outline
from .sizes import allowed

# Sizes for batch dimensions, of which the last repeats. The longer ones divide into groups.
BATCHES = ((2, 3), (3, 2), (1, 4, 2), (3, 2, 1), (2, 6, 2))
_LEAST_BATCH = (1, 2)

_SHORT_SIZES = (1, 2, 3, 3, 4, 5)

# A dimension is made as long as another only up to this size, since the cost may be its square.
_LONGEST_EQUAL = 400


@dataclass(frozen=True)
class Tiling:
    """Makes dense outlines for one operator. Unless told, it draws their settings."""

    scope: Scope
    dtype: str
    random: Random

    @cached_property
    def dimensions(self) -> Dimensions:
        return dimensions(self.scope.op)

    def outline(
        self,
        tiled: Sequence[int],
        batch: Sequence[int] = (),
        pattern: str = "normal",
        extra_axes: int = 0,
        **more: Any,
    ) -> Outline:
        """With no sizes for a `batch`, an operator that allows it gets plain matrices."""
        own = dimensions(self.scope.op, extra_axes or min(len(batch), 2))
        batch = batch or _LEAST_BATCH
        sizes = dict(zip(own.batch, chain(batch, cycle(batch[-1:])), strict=False))
        sizes |= {name: self.random.choice(_SHORT_SIZES) for name in own.short}
        for name, size in zip(own.tiled, cycle(tiled), strict=False):
            sizes[name] = self._accepted(name, size, sorted(set(tiled)).index(size))
        settings = attributes.settings(self.scope)[: attributes.MAIN_SETTINGS]
        pinned = self.random.choice([settings[0], self.random.choice(settings)])
        if pattern != "normal":  # An option such as a window or a cap could undo what it is for.
            pinned = settings[0]
        pinned = pinned | self.random.choice(attributes.flags(self.scope))
        form = Form(sizes=sizes, broadcast=False)
        return replace(Outline(form, pinned, pattern=pattern, along=own.row), **more)

    def _accepted(self, name: str, size: int, place: int) -> int:
        """A kernel that accepts only large tiles still gets one, two and three of them."""
        accepted = self.scope.domain.accepts.get(name, "")
        if isinstance(accepted, str):
            return size
        return max(size, accepted[min(place, len(accepted) - 1)])

    def long(self, name: str | None, length: int, others: Sequence[int], **more: Any) -> Outline:
        """One dimension has this length, however the case is cut down to fit its cost."""
        outline = self.outline(others, **more)
        if name is None:
            return outline
        form = replace(outline.form, sizes={**outline.form.sizes, name: length})
        return replace(outline, form=form, along=name, kept=(name,))

    def without_options(self, outline: Outline) -> Outline:
        """With the usual attributes and no optional input, so that nothing is masked."""
        return replace(outline, pinned=attributes.settings(self.scope)[0], optional=False)

    def each_dimension(self, limited: bool = True) -> list[str]:
        """The tiled dimensions, those likeliest to be summed over first.

        That is the rows', and then the later inputs'. Those `limited` in size come last, if at all.
        """
        names = sorted(self.dimensions.tiled, key=lambda name: name == self.dimensions.row)[::-1]
        sizes = {name: allowed(self.scope, name) for name in names}
        short = [name for name, own in sizes.items() if own and own[-1] < _LONGEST_EQUAL]
        return [name for name in names if name not in short] + short * limited

    def is_core(self, outline: Outline) -> bool:
        """Whether the call is not wholly governed by a clause below level core."""
        if not any(each.when for each in self.scope.op.all_clauses.values()):
            return True
        frame = valid_frame(self.scope, self.dtype, outline, Random(0))
        return not (frame and frame.is_conventional)

    def at_core(self, outline: Outline, longest: float = _LONGEST_EQUAL) -> Outline:
        """The outline or, if only a convention would judge it, a near one that core does.

        Causal attention, say, is a matter of convention unless there are as many keys as queries.
        """
        flags_off = outline.pinning(attributes.flags(self.scope)[0])
        plain = replace(outline, pinned={})
        candidates = chain([outline], self._with_two_equal(outline, longest), [flags_off, plain])
        return next(filter(self.is_core, candidates), outline)

    def _with_two_equal(self, outline: Outline, longest: float) -> Iterator[Outline]:
        sizes = outline.form.sizes
        for pair in combinations((name for name in self.dimensions.tiled if name in sizes), 2):
            kept = [name for name in pair if name in outline.kept]
            size = max(sizes[name] for name in kept or pair)
            if len(kept) < 2 and 1 < size <= longest:
                form = replace(outline.form, sizes={**sizes, **dict.fromkeys(pair, size)})
                yield replace(outline, form=form, kept=outline.kept + pair * bool(kept))
