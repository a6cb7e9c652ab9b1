"""Memory layouts other than the contiguous one."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from ..model.case import OUT_GRAD, Array, Case, Layout

KINDS = ("fortran", "sliced", "reversed", "permuted", "repeated", "padded", "shifted", "readonly")
WRITABLE_KINDS = tuple(kind for kind in KINDS if kind not in ("repeated", "readonly"))
TARGETS = ("all", "one", OUT_GRAD)


def laid_out(
    case: Case, kinds: tuple[str, ...], target: str, random: Random, kept: Sequence[str] = ()
) -> Case | None:
    """The case with these kinds of layout on every tensor, on one input, or on out_grad.

    The inputs named in `kept` get no layout that changes their values or forbids writing to them.
    """
    names = list(case.tensors)
    if target == OUT_GRAD and OUT_GRAD in names and case.tensors[OUT_GRAD].size > 1:
        names = [OUT_GRAD]
    elif target != "all":
        names = [random.choice(list(case.inputs))]
    changed = {}
    for name in names:
        array = case.tensors[name]
        for kind in kinds:
            if name not in kept or kind in WRITABLE_KINDS:
                array = _apply(array, kind, random)
        changed[name] = array
    return consistent(case.with_tensors(**changed))


def _apply(array: Array, kind: str, random: Random) -> Array:
    rank = len(array.axes)
    plain = Layout.plain(rank)
    layout = array.layout or plain
    wide = [at for at, size in enumerate(array.shape) if size > 1]
    if kind == "fortran":
        layout = replace(layout, order=plain.order[::-1])
    elif kind == "permuted":
        turn = random.randrange(1, rank) if rank > 1 else 0
        order = plain.order[turn:] + plain.order[:turn]
        layout = replace(layout, order=order if turn % 2 else tuple(random.sample(order, rank)))
    elif kind == "padded":
        layout = replace(layout, gap=random.randint(1, 3))
    elif kind == "shifted":
        layout = replace(layout, shift=random.choice((1, 3, 5)))
    elif kind == "readonly":
        layout = replace(layout, readonly=True)
    elif wide:
        steps = list(layout.steps)
        for at in random.sample(wide, min(random.choice((1, 1, 2, 6)), len(wide))):
            steps[at] *= {"sliced": 2, "reversed": -1, "repeated": 0}[kind]
        layout = replace(layout, steps=tuple(steps))
    return replace(array, layout=None if layout == plain else layout)


def sharing(case: Case, floating: tuple[str, ...], random: Random) -> Case | None:
    """The case with its second floating-point input a view of the first: itself, or transposed."""
    names = [name for name in floating if name in case.tensors][:2]
    if len(names) < 2:
        return None
    second = case.tensors[names[1]]
    plain = Layout.plain(len(second.axes))
    layout = replace(plain, order=plain.order[:: random.choice((1, -1, -1))], shares=names[0])
    return consistent(case.with_tensors(**{names[1]: replace(second, layout=layout)}))


def consistent(case: Case) -> Case | None:
    """The case with the values that its layouts force: repeated, or those of a shared buffer."""
    for name, array in case.tensors.items():
        layout, values = array.layout, array.values
        if layout is None or not values.size or not (layout.shares or 0 in layout.steps):
            continue
        for at in (at for at, step in enumerate(layout.steps) if step == 0):
            values = np.broadcast_to(values.take([-1], at), values.shape).copy()
        if layout.shares:
            host = case.tensors.get(layout.shares)
            strides, offset, length = layout.place(array.shape)
            if not host or host.layout or host.stretched or array.stretched or length > host.size:
                return None
            if host.values.dtype != values.dtype:
                return None
            index = np.indices(array.shape).reshape(len(strides), values.size)
            values = host.values.ravel()[offset + np.array(strides, int) @ index].reshape(
                values.shape
            )
        case = replace(
            case.with_tensors(**{name: replace(array, values=values)}), random_data=False
        )
    return case
