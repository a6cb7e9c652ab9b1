"""The language that users write formulas in."""

import sys
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from opconform import reference as r
from opconform.reference.axes import NotStretchable, Stretch
from opconform.reference.call import CallGraph
from opconform.reference.marks import LARGE, SMALL, UNJUDGED
from opconform.reference.precision import precision_for
from opconform.reference.scalar.evaluator import ScalarEvaluator
from opconform.spec import Input, Operator, Output, SpecError

X = np.array([[0.3, 1.7, 0.9], [1.2, 0.4, 2.1]])
Y = np.array([0.8, 1.1, 0.5])


def evaluated(function, shape, inputs=None, out_grad=None, dtype="float64", declared=()):
    """The output's grid, or with an out_grad that of x's gradient."""
    op = Operator(
        "f", inputs=[Input("x", "A B"), Input("y", "B")], outputs=[Output("out", lambda: shape)]
    )
    inputs = inputs or {"x": (X.shape, X.ravel()), "y": (Y.shape, Y.ravel())}
    definition = replace(r.formula(op)(function), precision=frozenset(declared))
    call = CallGraph(
        definition, dtype, {name: (axes, dtype) for name, (axes, _) in inputs.items()}, {}
    )
    node = call.gradients({"out_grad": (shape, dtype)})["x"] if out_grad else call.outputs[0]
    values = {name: list(each) for name, (_, each) in inputs.items()} | {"out_grad": out_grad}
    return ScalarEvaluator(precision_for(dtype, definition.precision), values).evaluate([node])[0]


def row(x, y=None):
    return {"x": ((1, len(x)), x), "y": ((len(x),), y or [1.0] * len(x))}


def relative(grid):
    return [error / abs(value) for value, error in grid.data]


def test_products_in_a_16_bit_dot_are_exact():
    inputs = row([1.0078125, -1.0], [1.0078125, 1.0])
    assert relative(evaluated(lambda x, y: x @ y, (1,), inputs, dtype="bfloat16"))[0] < 1.01 / 256
    assert relative(evaluated(lambda x, y: (x * y).sum(1), (1,), inputs, dtype="bfloat16"))[0] > 0.4


def test_tf32_widens_only_a_float32_contraction():
    def share(function, dtype, *declared):
        return relative(evaluated(function, (2,), dtype=dtype, declared=declared))[0]

    assert (
        share(lambda x, y: x @ y, "float32")
        < 1e-6
        < 2e-3 * 0.9
        < share(lambda x, y: x @ y, "float32", "tf32")
    )
    assert share(lambda x, y: (x * y).sum(1), "float32", "tf32") < 1e-6
    assert share(lambda x, y: x @ y, "float64", "tf32") < 1e-14


def test_a_fused_kernel_rounds_once():
    def share(*declared):
        grid = evaluated(lambda x, y: x * y * x * y, (2, 3), dtype="bfloat16", declared=declared)
        return max(relative(grid)) * 256

    assert share("fused") == pytest.approx(1, rel=0.01)
    assert share() == pytest.approx(3, rel=0.01)


def test_fast_math_allows_a_logarithm_an_absolute_error():
    errors = [
        evaluated(lambda x, y: r.log(x), (1, 1), row([1.0]), dtype="float32", declared=each).data[
            0
        ][1]
        for each in ((), ("fast-math",))
    ]
    assert errors == [0, 2.0**-21.41]


def test_promoted_steps_keep_their_precision_beside_narrow_data():
    def angle(x, y):
        return x * r.cos(r.promote(r.arange(1) + 4095, "float32") * 0.1)

    assert relative(evaluated(angle, (1, 1), row([1.0]), dtype="bfloat16"))[0] < 0.01


def test_only_what_follows_from_an_odd_value_is_out_of_range():
    inputs = {"x": ((3, 2), [1.0, 2.0, 1e20, 1.0, 1e-20, 1.0]), "y": ((2,), [1.0, 1.0])}
    assert evaluated(lambda x, y: x * y, (3, 2), inputs, dtype="float32").marks == [
        0,
        0,
        LARGE,
        0,
        SMALL,
        0,
    ]
    assert evaluated(lambda x, y: (x * y).sum(1), (3,), inputs, dtype="float32").marks == [
        0,
        LARGE,
        0,
    ]


def test_float16_owes_float32s_range_on_modest_inputs_unless_the_formula_stores_a_step():
    def marks(square):
        return evaluated(
            lambda x, y: r.sqrt(square(x)), (1, 1), row([300.0]), dtype="float16"
        ).marks

    assert marks(lambda x: x * x) is None
    assert marks(lambda x: r.round_to(x * x, "float16")) == [LARGE | UNJUDGED]


def test_an_exact_tie_rounds_to_even_and_a_doubtful_one_either_way():
    inputs = row([0.5, 2.5, 7.5], [1.0, 1.0, 3.0])
    grid = evaluated(lambda x, y: r.cast(r.quotient(x, y), "int8"), (1, 3), inputs)
    assert grid.data == [(0, 0), (2, 0), (2, pytest.approx(1))]


def test_a_branch_not_taken_does_not_spoil_the_gradient():
    gradient = evaluated(lambda x, y: r.where(x > 1, r.log(x - 1), 0), (2, 3), out_grad=[1] * 6)
    slopes = [value for value, _ in gradient.data]
    assert slopes == pytest.approx(np.where(X > 1, 1 / (X - 1), 0).ravel())


@pytest.mark.parametrize("term", [0.51 * 2.0**-52, 2.0**-80, 0.0])
def test_a_sum_may_start_from_what_is_added_to_it(term):
    inputs = {"x": ((1, 200), [term] * 200), "y": ((200,), [1.0] * 200)}
    ((value, error),) = evaluated(lambda x, y: y[0] + x.sum(1), (1,), inputs).data
    running = np.cumsum([1.0] + [term] * 200)[-1]
    assert abs(running - value) <= error <= 2.0**-51 + 201 * term


def test_a_formula_that_counts_positions_cannot_use_a_stretched_axis():
    long = Stretch(1000, 1, (0,))
    inputs = {"x": ((1, long), [0, 1]), "y": ((long,), [0, 1])}
    with pytest.raises(NotStretchable):
        evaluated(lambda x, y: x[:, 0], (1,), inputs)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x, y: x if x > 0 else y, "use where"),
        (lambda x, y: mpmath.exp(float(x)), "would lose its error bound"),
        (lambda x, y: sys.exit(0), "SystemExit"),
        (lambda x, y: y, "shape rule says"),
        (lambda x, y: (x, y), "returns 2 results"),
        (lambda x, y: 1.0, "must return tensors"),
        (lambda x, y: r.cite("nowhere", x), "not a declared clause"),
    ],
)
def test_a_mistaken_formula_is_its_authors_error_and_names_the_file(function, complaint):
    with pytest.raises(SpecError, match=complaint) as caught:
        evaluated(function, (2, 3))
    assert __file__ in str(caught.value)
