"""The shrinker alone, with a predicate in place of a kernel."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from opconform.harness.generate.compose import compose
from opconform.harness.generate.extents import Form
from opconform.harness.generate.outline import Outline, plain
from opconform.harness.model.case import Array, Case
from opconform.harness.model.domain import Domain
from opconform.harness.model.structure import Scope, arguments, in_domain, refusal_of
from opconform.harness.triage.shrink import Allowance, shrink
from opconform.reports.recipes import rebuild
from opconform.spec import Input, Operator
from opconform.spec.ops import OPERATORS

TILES = range(128, 1 << 20, 128)


def scope_of(name, **domain):
    return replace(Scope.whole(OPERATORS[name]), domain=Domain(**domain))


def dense(scope, pinned=(), **sizes):
    outline = Outline(Form(sizes=sizes), dict(pinned), pattern="normal", optional=False)
    return compose(scope, "float32", outline, Random(0))


def shrunk(scope, case, fails, calls=math.inf):
    """The result, and every case that the kernel was called with."""
    allowance, seen = Allowance(calls, math.inf), []

    def call(candidate):
        allowance.calls -= 1
        seen.append(candidate)
        return fails(candidate)

    assert fails(case)
    return shrink(scope, case, call, allowance), seen


def sizes_of(scope, case):
    known = arguments(scope.op, case)
    return {name: known[name] for name in scope.op.dimensions if name in known}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_fault_in_every_call_shrinks_to_a_few_elements_by_valid_steps(name):
    scope = scope_of(name)
    for seed, form in enumerate((Form(least=2), Form(lengths=(130,)))):
        case = compose(scope, "float32", plain(form, optional=True), Random(seed))
        least, seen = shrunk(scope, case, lambda _: True)
        assert not any(refusal_of(scope.op, each) for each in seen)
        assert least.elements <= 16, least.shapes


@pytest.mark.parametrize(
    ("fault", "least"),
    [
        (lambda M, K, N: min(M, K, N) >= 16, (16, 16, 16)),
        (lambda M, K, N: K > 64 and K % 64, (1, 65, 1)),
        (lambda M, K, N: M > 128 and N > 128, (129, 1, 129)),
        (lambda M, K, N: K % 8 == 0, (1, 8, 1)),
    ],
)
def test_a_large_case_shrinks_in_few_calls_on_less_data_than_it_has_itself(fault, least):
    scope = scope_of("matmul")
    case = dense(scope, M=700, K=1000, N=515)
    found, seen = shrunk(scope, case, lambda each: fault(**sizes_of(scope, each)), calls=120)
    assert tuple(sizes_of(scope, found).values()) == least
    work = [math.prod(sizes_of(scope, each).values()) for each in (case, *seen)]
    assert sum(work[1:]) < work[0]


def test_a_cut_tensor_keeps_its_recipe_and_edited_values_are_not_random():
    scope = scope_of("matmul")
    case = dense(scope, M=300, K=300, N=300)
    found, _ = shrunk(scope, case, lambda each: each.random_data and each.shapes["a"] >= (99, 99))
    for array in found.tensors.values():
        assert np.array_equal(rebuild(array.recipe, array.values.dtype), array.values)
        assert len(np.unique(array.values)) == array.size
    found, _ = shrunk(scope, case, lambda each: min(each.shapes["a"]) > 64)
    assert not found.random_data
    assert (rebuild(found.tensors["a"].recipe, np.dtype("float32")) == np.ones((65, 65))).all()


def test_the_one_value_that_matters_is_found_in_a_large_tensor():
    scope = scope_of("relu")
    case = dense(scope, **{"...0": 200, "N": 300})
    needle = case.tensors["x"].values[137, 211]
    found, _ = shrunk(scope, case, lambda each: needle in each.tensors["x"].values)
    assert found.tensors["x"].values.tolist() == [needle]


def test_shrinking_keeps_to_the_plug_ins_sizes_and_finds_the_third_tile():
    scope = scope_of("attention", accepts={"S": TILES, "L": "S", "D": (64, 128)})
    case = dense(scope, B=2, H=4, G=2, L=1024, S=1024, D=128)
    found, seen = shrunk(scope, case, lambda each: each.shapes["k"][2] > 256)
    assert sizes_of(scope, found) == {"B": 1, "H": 1, "L": 384, "D": 64, "G": 1, "S": 384}
    assert all(in_domain(scope, each) for each in seen)


def test_a_derived_dimension_and_a_limited_attribute_follow_a_cut():
    scope = scope_of("rope")
    found, _ = shrunk(scope, dense(scope, B=2, H=3, L=50, D=64), lambda c: c.shapes["x"][3] > 4)
    assert sizes_of(scope, found) == {"B": 1, "H": 1, "L": 1, "D": 6, "F": 3}
    scope = scope_of("topk")
    found, _ = shrunk(scope, dense(scope, {"k": 40}, N=500), lambda c: c.attributes["k"] > 2)
    assert (found.shapes["x"], found.attributes["k"]) == ((3,), 3)


def test_an_index_follows_its_row_and_an_ignored_one_stays():
    scope = scope_of("cross_entropy")
    logits = np.zeros((3, 900), np.float32)
    logits[1, 777] = 5
    tensors = {"logits": Array.dense(logits), "target": Array.dense(np.array([-100, 777, 3]))}

    def fails(case):
        rows = zip(case.tensors["logits"].values, case.tensors["target"].values, strict=True)
        return {5, None} <= {row[at] if at >= 0 else None for row, at in rows}

    found, _ = shrunk(scope, Case("float32", tensors, scope.op.defaults), fails)
    assert found.tensors["target"].values.tolist() == [-100, 0]


def test_values_that_only_a_function_can_draw_are_drawn_again_and_never_edited():
    positions = Input("positions", "N", indices=lambda N: range(N))
    scope = Scope.whole(Operator("ramp", inputs=[Input("x", "N"), positions]))
    case = compose(scope, "float32", plain(Form(lengths=(30,))), Random(0))
    needle = case.tensors["x"].values[20]
    found, seen = shrunk(scope, case, lambda c: needle in c.tensors["x"].values[1:])
    assert found.shapes["x"] == (2,)
    for each in seen:
        assert each.tensors["positions"].values.tolist() == list(range(each.shapes["x"][0]))


def test_a_stretched_axis_shrinks_to_the_first_length_that_fails():
    scope = scope_of("l1_norm")
    case = compose(scope, "float32", plain(Form(1, (1 << 24,)), fill="sparse"), Random(0))
    found, _ = shrunk(scope, case, lambda each: each.elements > 70_000)
    assert found.shapes["x"] == (70_001,)
    assert set(found.tensors["x"].values.tolist()) == {1.0}


def test_an_invalid_call_shrinks_to_the_least_with_the_same_refusal():
    scope = scope_of("matmul")
    tensors = {k: Array.dense(np.ones(s, np.float32)) for k, s in (("a", (5, 7)), ("b", (9, 4)))}

    def fails(case):
        error = refusal_of(scope.op, case)
        return bool(error) and error.refusal.name == "dimension"

    found, _ = shrunk(scope, Case("float32", tensors, {}), fails)
    assert found.shapes in ({"a": (1, 3), "b": (2, 1)}, {"a": (1, 2), "b": (3, 1)})


def test_only_the_layout_and_the_attribute_that_matter_are_kept():
    scope = scope_of("layer_norm")
    outline = plain(Form(2, least=3), layouts=("sliced", "shifted"), optional=True)
    case = compose(scope, "float32", outline.pinning({"eps": 0.3712}), Random(0))

    def fails(case):
        layout = case.tensors["x"].layout
        return bool(layout and layout.shift) and case.attributes["eps"] > 0.1

    found, _ = shrunk(scope, case, fails)
    assert [name for name, array in found.tensors.items() if array.layout] == ["x"]
    assert set(found.tensors["x"].layout.steps) == {1}
    assert ("bias" in found.tensors, found.attributes["eps"]) == (False, 0.4)


def test_a_spent_allowance_stops_with_the_best_case_so_far():
    scope = scope_of("matmul")
    case = dense(scope, M=100, K=100, N=100)
    found, seen = shrunk(scope, case, lambda each: each.shapes["a"][0] > 16, calls=5)
    assert (len(seen), found.shapes["a"]) == (5, (17, 17))
    assert shrink(scope, case, lambda _: True, Allowance(math.inf, -1.0)) is case
