"""Names for the dimensions that the forms of a reference have, and the rules on their sizes."""

from collections.abc import Collection, Sequence
from fractions import Fraction

from .dimensions import Group, Slot, alike
from .forms import CONSTRUCTOR, SCALAR, Form


class Naming:
    """A dimension is named after its first axis. Forms share those that align at the right.

    `slots` has, for each form, the dimension of each axis and count that varies. A dimension has
    `sizes` of its own, or else `ratios` gives it as a multiple of another. `numbers` says the same
    of a constructor's integers, in terms of an axis. One in `multiples` is any multiple of another.
    """

    def __init__(self, forms: Sequence[Form], unused: Collection[str]) -> None:
        self.forms, self.unused = forms, unused
        self.slots: list[dict[Slot, str]] = []
        self.sizes: dict[str, Sequence[int]] = {}
        self.ratios: dict[str, tuple[str, Fraction]] = {}
        self.multiples: dict[str, str] = {}
        self.numbers: dict[int, tuple[str, int, Fraction]] = {}
        for form in forms:
            self.slots.append({})
            for group, axes in form.free.items() if form.mode != "given" else ():
                self._name_free(form, group, [axis for axis in axes if axis[0] not in unused])
            for group, of in form.multiples.items() if form.mode != "given" else ():
                self.multiples[self.slots[-1][group[0]]] = self.slots[-1][of[0]]
            self._name_listed(form)

    def _name_free(self, form: Form, group: Group, axes: Sequence[Slot]) -> None:
        if not axes:
            return
        size = {**form.base, **form.axes_at(form.base)}
        counts = [slot for slot in group if slot[1] == SCALAR]
        first, *others = alike([*axes, *counts], size.get)
        name = self._named(form, first)
        if name not in self.sizes:
            self.sizes[name] = form.admitted(group, first[0])
        for equal in others:
            ratio = Fraction(size[equal[0]], size[first[0]])
            self.ratios[self._named(form, equal)] = (name, ratio)
        for slot in (slot for slot in group if slot[0] == CONSTRUCTOR):
            self.numbers[slot[1]] = (*first[0], Fraction(size[slot], size[first[0]]))

    def _name_listed(self, form: Form) -> None:
        """An axis that is not free to vary still takes each size that the examples give it."""
        every = [form.sizes_of(example) for example in form.examples]
        rest = (slot for slot in form.given if slot not in self.slots[-1] and slot[1] != SCALAR)
        for equal in alike(rest, lambda slot: tuple(sizes[slot] for sizes in every)):
            if len(given := {sizes[equal[0]] for sizes in every}) > 1:
                name = self._named(form, equal)
                if not isinstance(own := self.sizes.get(name, ()), range):
                    self.sizes[name] = tuple(sorted({*own, *given}))

    def _named(self, form: Form, slots: Sequence[Slot]) -> str:
        name = self._earlier(form, slots)
        if name is None:
            name = f"{slots[0][0]}_{slots[0][1]}"
            while name in (*self.sizes, *self.ratios, *form.spans, *form.example.scalars):
                name += "_"
        self.slots[-1] |= dict.fromkeys(slots, name)
        return name

    def _earlier(self, form: Form, slots: Sequence[Slot]) -> str | None:
        for earlier, names in zip(self.forms, self.slots[:-1], strict=False):
            for argument, at in slots:
                if at != SCALAR and argument in earlier.example.tensors:
                    ranks = [each.example.tensors[argument].ndim for each in (earlier, form)]
                    name = names.get((argument, at + ranks[0] - ranks[1]))
                    if name and name not in self.slots[-1].values():
                        return name
        return None
