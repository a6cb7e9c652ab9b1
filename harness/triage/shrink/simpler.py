"""Candidates of the same size that are easier to read."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from ....spec import Axis, Real
from ....spec.shapes import Dim
from ...model.case import Array, Case, Layout, cast
from ...model.structure import Scope, refitted, refusal_of

_ONE_BY_ONE = 24


def plain_options(scope: Scope, case: Case) -> Iterator[Case]:
    """Without layouts or their parts, and without optional inputs."""
    if case.laid_out:
        yield case.contiguous()
    for name, array in case.tensors.items():
        if layout := array.layout:
            plain = Layout.plain(len(layout.order))
            simple = [replace(layout, **{part: value}) for part, value in vars(plain).items()]
            for each in (plain, *simple):
                if each != layout:
                    yield case.with_tensors(
                        **{name: replace(array, layout=None if each == plain else each)}
                    )
    optional = [i.name for i in scope.op.inputs if i.optional and i.name in case.tensors]
    for size in range(len(optional), 0, -1):
        for names in combinations(optional, size):
            if not set(names) & set(case.wrt or ()):
                yield case.with_tensors(**dict.fromkeys(names))


def plain_attributes(scope: Scope, case: Case) -> Iterator[Case]:
    valid = not case.symbols and not refusal_of(scope.op, case)
    for attribute in scope.op.attributes:
        now = case.attributes[attribute.name]
        choices = [attribute.default]
        if isinstance(attribute, Axis):
            choices += [0, 1, 2, -2]
        elif isinstance(attribute, Real):
            choices += [*attribute.notable[:3], *_rounder(now)]
        for choice in choices:
            if choice == now:
                break
            simpler = case.with_attributes(**{attribute.name: choice})
            yield refitted(scope, simpler) if valid else simpler


def plain_shapes(scope: Scope, case: Case) -> Iterator[Case]:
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


def _rounder(value: float) -> list[float]:
    if not math.isfinite(value):
        return []
    return [float(f"{value:.{digits}g}") for digits in (1, 2, 4)]


def plain_values(scope: Scope, case: Case) -> Iterator[Case]:
    """Each tensor's values, and then each value, made 1, 0 or a rounder number."""
    for name, array in case.tensors.items():
        if not array.values.size:
            continue
        flat = (
            array.values.astype(np.float64).ravel()
            if array.values.dtype.kind != "i"
            else array.values.ravel()
        )
        ranks = [_plainness(value) for value in flat.tolist()]
        whole = [
            np.ones_like(flat),
            np.zeros_like(flat),
            np.where(np.isfinite(flat), np.sign(flat), flat),
        ]
        whole.append(np.array([(_rounder(value) or [value])[0] for value in flat.tolist()]))
        for values in whole:
            if sum(map(_plainness, values.tolist())) < sum(ranks):
                yield _with(case, name, array, values)
        for at, value in enumerate(flat.tolist()[:_ONE_BY_ONE]):
            for choice in (1.0, 0.0, -1.0, 2.0, -2.0, *_rounder(value)):
                if _plainness(choice) < ranks[at]:
                    values = flat.copy()
                    values[at] = choice
                    yield _with(case, name, array, values)


def _plainness(value: float) -> int:
    """Lower is plainer. It only orders the candidates; the same one is never tried twice."""
    simple = (1.0, 0.0, -1.0, 2.0, -2.0)
    if value in simple:
        return simple.index(value)
    digits = (d for d in (1, 2, 4) if math.isclose(float(f"{value:.{d}g}"), value, rel_tol=1e-7))
    return 5 + next(digits, 9)


def _with(case: Case, name: str, array: Array, flat: np.ndarray) -> Case:
    values = cast(flat, array.values.dtype).reshape(array.values.shape)
    changed = case.with_tensors(**{name: replace(array, values=values)})
    return replace(changed, random_data=False)  # The accuracy test is for random values only.
