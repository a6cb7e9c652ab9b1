"""Memory layouts other than the contiguous one."""

from dataclasses import replace
from random import Random

import numpy as np

from .case import OUT_GRAD, Array, Case, Layout

KINDS = ("fortran", "sliced", "reversed", "permuted", "repeated", "padded", "shifted", "readonly")
WRITABLE_KINDS = tuple(kind for kind in KINDS if kind not in ("repeated", "readonly"))
TARGETS = ("all", "one", OUT_GRAD)


def laid_out(case: Case, kinds: tuple[str, ...], target: str, random: Random) -> Case:
    """The case with these kinds of layout on every tensor, on one input, or on out_grad."""
    names = list(case.tensors)
    if target == OUT_GRAD and OUT_GRAD in names and case.tensors[OUT_GRAD].size > 1:
        names = [OUT_GRAD]
    elif target != "all":
        names = [random.choice(list(case.inputs))]
    changed = {}
    for name in names:
        array = case.tensors[name]
        for kind in kinds:
            array = _apply(array, kind, random)
        changed[name] = array
    return case.with_tensors(**changed)


def _apply(array: Array, kind: str, random: Random) -> Array:
    rank = len(array.axes)
    plain = Layout.plain(rank)
    layout, values = array.layout or plain, array.values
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
            if kind == "repeated":
                values = np.broadcast_to(values.take([-1], at), values.shape).copy()
        layout = replace(layout, steps=tuple(steps))
    return replace(array, values=values, layout=None if layout == plain else layout)


def is_consistent(array: Array) -> bool:
    """Whether the values are equal along every axis that the layout repeats."""
    steps = array.layout.steps if array.layout and array.values.size else ()
    return all(
        array.values.tobytes() == np.broadcast_to(array.values.take([0], at), shape).tobytes()
        for at, step in enumerate(steps)
        if step == 0 and (shape := array.values.shape)
    )
