"""The language that users write formulas in."""

import mpmath
import numpy as np
import pytest

from opconform import reference as r
from opconform.reference.axes import NotStretchable, Stretch
from opconform.reference.definition import Evaluation
from opconform.spec import Input, Operator, Output, SpecError
from opconform.spec.dtypes import FORMATS

X = np.array([[0.3, 1.7, 0.9], [1.2, 0.4, 2.1]])
Y = np.array([0.8, 1.1, 0.5])


def each(function):
    return np.vectorize(function, otypes=[object])


FORMULAS = {
    "arithmetic": (lambda x, y: (2 - x) * y / (x + 1) - 3 / y, None),
    "powers": (lambda x, y: x**y + 2**x + (x - 1) ** 2, None),
    "abs": (lambda x, y: abs(x - y), None),
    "sqrt": (lambda x, y: r.sqrt(x * y), lambda x, y: each(mpmath.sqrt)(x * y)),
    "exp": (lambda x, y: r.exp(x - y), lambda x, y: each(mpmath.exp)(x - y)),
    "logs": (
        lambda x, y: r.log(x) * r.log1p(y),
        lambda x, y: each(mpmath.log)(x) * each(mpmath.log1p)(y),
    ),
    "tanh erf": (
        lambda x, y: r.tanh(x) * r.erf(y),
        lambda x, y: each(mpmath.tanh)(x) * each(mpmath.erf)(y),
    ),
    "softplus": (
        lambda x, y: r.softplus(x) * r.sigmoid(y),
        lambda x, y: each(lambda a, b: mpmath.log1p(mpmath.exp(a)) / (1 + mpmath.exp(-b)))(x, y),
    ),
    "extremes": (
        lambda x, y: r.maximum(x, y) * r.minimum(x, 1),
        lambda x, y: np.maximum(x, y) * np.minimum(x, 1),
    ),
    "clip": (lambda x, y: r.clip(x, y, 2), lambda x, y: np.minimum(np.maximum(x, y), 2)),
    "where": (
        lambda x, y: r.where((x > y) | (x < 0.35), x * x, y),
        lambda x, y: np.where((x > y) | (x < 0.35), x * x, y),
    ),
    "reductions": (lambda x, y: x.max(0) * x.min(1).sum() + (x * y).mean(0), None),
    "products": (lambda x, y: (x.T @ x) @ y + y @ (x.T @ x), None),
    "views": (lambda x, y: x[::-1, 1:].reshape(4)[:, None] * y[None] + x[0, -1], None),
}


def evaluated(function, shape, inputs=None):
    op = Operator(
        "f", inputs=[Input("x", "A B"), Input("y", "B")], outputs=[Output("out", lambda: shape)]
    )
    inputs = inputs or {"x": (X.shape, X.ravel()), "y": (Y.shape, Y.ravel())}
    return Evaluation(r.formula(op)(function), FORMATS["float64"], inputs, {})


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_reverse_mode_agree_with_mpmath(name):
    function, truth = FORMULAS[name]
    truth = truth or function
    with mpmath.workprec(300):
        exact = {"x": each(mpmath.mpf)(X), "y": each(mpmath.mpf)(Y)}
        out = truth(**exact)
        weights = np.cos(np.arange(out.size))
        evaluation = evaluated(function, out.shape)
        for (value, error), true in zip(evaluation.outputs[0].grid.data, out.flat, strict=True):
            assert abs(value - true) <= error < 1e-12
        for input, gradient in evaluation.gradients((out.shape, weights)).items():
            for at, (value, error) in enumerate(gradient.grid.data):
                moved, step = exact[input].copy(), mpmath.ldexp(1, -140)
                moved.flat[at] += step
                slope = ((truth(**exact | {input: moved}) - out).ravel() * weights).sum() / step
                assert abs(value - slope) <= error + 1e-30 < 1e-12


def test_a_branch_not_taken_does_not_spoil_the_gradient():
    evaluation = evaluated(lambda x, y: r.where(x > 1, r.log(x - 1), 0), (2, 3))
    slopes = [value for value, _ in evaluation.gradients(((2, 3), [1] * 6))["x"].grid.data]
    assert slopes == pytest.approx(np.where(X > 1, 1 / (X - 1), 0).ravel())


@pytest.mark.parametrize("term", [0.51 * 2.0**-52, 2.0**-80, 0.0])
def test_a_sum_may_start_from_what_is_added_to_it(term):
    inputs = {"x": ((1, 200), [term] * 200), "y": ((200,), [1.0] * 200)}
    ((value, error),) = evaluated(lambda x, y: y[0] + x.sum(1), (1,), inputs).outputs[0].grid.data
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
