"""The shrinker's moves to a case of the same size that is easier to read."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ....reports.recipes import EditRecord, RecipeRecord
from ....spec.attributes import Attribute, rounder
from ....spec.shapes import Dim
from ...generate.inputs import is_opaque
from ...model.case import OUT_GRAD, Array, Case, Layout, cast, dtype_name
from ...model.structure import Scope
from .edits import Move, edited

_PLAINEST = (1.0, 0.0, -1.0, 2.0, -2.0)

# A tensor that stores more entries than this can only become a constant, which a recipe can say.
_EDITED_IN_PARTS = 1024
_PARTS = (2, 4, 8)
_ONE_BY_ONE = 24  # This many of a tensor's entries are simplified singly.


def plain_options(scope: Scope, case: Case) -> Iterator[Move]:
    yield _plain_layouts
    yield partial(_fewer_tensors, scope)
    yield partial(_usual_dtypes, scope)


def _plain_layouts(case: Case) -> Iterator[Case]:
    if case.laid_out:
        yield case.contiguous()
    for name, array in case.tensors.items():
        if layout := array.layout:
            plain = Layout.plain(len(layout.order))
            simple = [replace(layout, **{part: value}) for part, value in vars(plain).items()]
            for each in (plain, *simple):
                simpler = replace(array, layout=None if each == plain else each)
                yield case.with_tensors(**{name: simpler})


def _fewer_tensors(scope: Scope, case: Case) -> Iterator[Case]:
    optional = [i.name for i in scope.op.inputs if i.optional and i.name in case.tensors]
    optional += [name for name in case.cotangents if name != OUT_GRAD]
    for size in range(len(optional), 0, -1):
        for names in combinations(optional, size):
            if not set(names) & set(case.wrt or ()):
                yield case.with_tensors(**dict.fromkeys(names))


def _usual_dtypes(scope: Scope, case: Case) -> Iterator[Case]:
    """Inputs that list alternatives, all in the first. An 8-bit one's values would not survive."""
    usual = {
        input.name: replace(array, values=cast(array.values, input.dtypes[0] or case.dtype))
        for input in scope.op.inputs
        if len(input.dtypes) > 1 and (input.floating or input.indices is not None)
        if (array := case.tensors.get(input.name)) and array.values.size <= _EDITED_IN_PARTS
    }
    yield case.with_tensors(**usual)


def plain_attributes(scope: Scope, case: Case) -> Iterator[Move]:
    free = (each for each in scope.op.attributes if each.name in scope.free)
    return (partial(_plain_attribute, scope, each) for each in free)


def _plain_attribute(scope: Scope, attribute: Attribute, case: Case) -> Iterator[Case | None]:
    now = case.attributes[attribute.name]
    for choice in attribute.simpler(now):
        if choice == now:
            break
        yield edited(scope, case, [], {attribute.name: choice})


def plain_shapes(scope: Scope, case: Case) -> Iterator[Move]:
    yield _plain_symbols


def _plain_symbols(case: Case) -> Iterator[Case]:
    """For a shape function: fewer axes, then small integers in place of the other dimensions."""
    shapes = case.symbols
    for back in range(max(map(len, shapes.values()), default=0), 0, -1):
        for names in (list(shapes), *([name] for name in shapes)):
            cut = {
                n: s[:-back] + s[len(s) - back + 1 :]
                for n, s in shapes.items()
                if n in names and len(s) >= back
            }
            yield replace(case, symbols={**shapes, **cut})
    dims = dict.fromkeys(dim for shape in shapes.values() for dim in shape)
    for dim in dims:
        for small in (1, 2, 3):
            if isinstance(dim, str) or small < dim:
                swap: dict[Dim, Dim] = {dim: small}
                renamed = {n: tuple(swap.get(each, each) for each in s) for n, s in shapes.items()}
                yield replace(case, symbols=renamed)


def plain_values(scope: Scope, case: Case) -> Iterator[Move]:
    """Each tensor's values, then runs of them, then each one, made 1, 0 or a rounder number."""
    opaque = [input.name for input in scope.op.inputs if is_opaque(scope, input)]
    sizes = {k: a.values.size for k, a in case.tensors.items() if k not in opaque and a.values.size}
    for name, size in sizes.items():
        is_large = size > _EDITED_IN_PARTS
        yield partial(_constant, name) if is_large else partial(_plain_run, name, slice(None))
    for name, size in sizes.items():
        if size > _EDITED_IN_PARTS:
            continue
        for run in (-(-size // parts) for parts in _PARTS if size > max(parts, _PARTS[-1])):
            yield from (
                partial(_plain_run, name, slice(at, at + run)) for at in range(0, size, run)
            )
        yield from (partial(_plain_entry, name, at) for at in range(min(size, _ONE_BY_ONE)))


def _constant(name: str, case: Case) -> Iterator[Case]:
    array = case.tensors[name]
    for value in _PLAINEST[:2]:
        if (array.values == value).all():
            return
        edits = [EditRecord(action="set", value=value)]
        recipes = [RecipeRecord(seed=0, shape=list(array.values.shape), edits=edits)]
        if (
            (old := array.recipe)
            and old.edits
            and (old.edits[0].action != "set" or old.edits[0].region)
        ):
            recipes.append(replace(old, edits=[*edits, *old.edits], checksum=None))  # A mask stays.
        for recipe in recipes:
            made = Array.from_recipe(recipe, dtype_name(array.values.dtype))
            yield _with(case, name, replace(made, axes=array.axes, layout=array.layout))


def _plain_run(name: str, run: slice, case: Case) -> Iterator[Case]:
    old = _flat(case, name)[run]
    signs = np.where(np.isfinite(old), np.sign(old), old)
    rounded = np.array([(rounder(value) or [value])[0] for value in old.tolist()])
    for new in (np.ones_like(old), np.zeros_like(old), signs, rounded):
        if sum(map(_plainness, new.tolist())) < sum(map(_plainness, old.tolist())):
            yield _with_values(case, name, run, new)


def _plain_entry(name: str, at: int, case: Case) -> Iterator[Case]:
    old = float(_flat(case, name)[at])
    for new in (*_PLAINEST, *rounder(old)):
        if _plainness(new) < _plainness(old):
            yield _with_values(case, name, slice(at, at + 1), np.array([new]))


def _plainness(value: float) -> int:
    """Lower is plainer: one of the plainest numbers, or else the fewer digits the better."""
    if value in _PLAINEST:
        return _PLAINEST.index(value)
    # A float32 is not exactly the decimal number that it stands for.
    close = [math.isclose(each, value, rel_tol=1e-7) for each in rounder(value)]
    return len(_PLAINEST) + (close.index(True) if any(close) else len(_PLAINEST))


def _flat(case: Case, name: str) -> NDArray[np.float64]:
    return case.tensors[name].values.astype(np.float64).ravel()


def _with_values(case: Case, name: str, run: slice, new: NDArray[np.float64]) -> Case:
    array, flat = case.tensors[name], _flat(case, name)
    flat[run] = new
    values = cast(flat, array.values.dtype).reshape(array.values.shape)
    return _with(case, name, replace(array, values=values))


def _with(case: Case, name: str, array: Array) -> Case:
    """Rounding errors on chosen values are no noise, so the accuracy test no longer applies."""
    return replace(case.with_tensors(**{name: array}), random_data=False)
