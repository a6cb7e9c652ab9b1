"""The public strategy for valid calls, and the search that the harness steers."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis import strategies as st

from opconform.harness import valid_calls
from opconform.harness.generate.search import maximise
from opconform.harness.model.case import Array, Case
from opconform.harness.model.structure import Scope, refusal_of
from opconform.harness.run.suite import Suite
from opconform.reference.ops import DEFINITIONS


def few(count):
    """Shrinking would take minutes."""
    return settings(
        max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )


def tensors_of(call):
    return {name: value for name, value in call.items() if isinstance(value, np.ndarray)}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_operator_accepts_what_its_strategy_draws(name):
    op = DEFINITIONS[name].operator

    @few(5)
    @given(valid_calls(name, "bfloat16", finite=False))
    def accepted(call):
        assert set(call) == {*(input.name for input in op.inputs), *op.defaults}
        arrays = {name: Array.dense(value) for name, value in tensors_of(call).items()}
        assert not refusal_of(op, Case("bfloat16", arrays, {k: call[k] for k in op.defaults}))

    accepted()


@few(30)
@given(valid_calls("rms_norm", accepts={"D": [128, 64]}, layouts="contiguous", cotangents=True))
def test_a_strategy_keeps_to_what_a_kernel_accepts(call):
    assert call["x"].shape[-1] in (64, 128)
    assert call["out_grad"].shape == call["x"].shape
    for array in tensors_of(call).values():
        assert array.flags.c_contiguous and np.isfinite(array).all()


def test_a_counterexample_shrinks_to_the_smallest_shapes():
    call = find(valid_calls("relu"), lambda call: call["x"].size > 1)
    assert call["x"].size == 2


def test_a_strategy_reaches_tiles_views_and_special_values():
    seen = set()

    @few(120)
    @given(valid_calls("softmax", finite=False))
    def note(call):
        x = call["x"]
        found = {
            "tiles": x.ndim > 1 and min(x.shape[-2:]) > 16,
            "view": not x.flags.c_contiguous,
            "special": not np.isfinite(x).all(),
            "axis": call["axis"] % x.ndim != x.ndim - 1,
        }
        seen.update(kind for kind, holds in found.items() if holds)

    note()
    assert seen == {"tiles", "view", "special", "axis"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": "sofmax"}, "no operator is called 'sofmax'"),
        ({"dtype": "int8"}, "dtype is 'int8'"),
        ({"layouts": "dense"}, "layouts is 'dense'"),
        ({"accepts": {"Q": (1,)}}, "accepts names 'Q'"),
        ({"accepts": {"N": ()}}, "N"),
        ({"accepts": {"N": (-1, 4)}}, "N"),
    ],
)
def test_a_wrong_argument_is_named_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        valid_calls(**{"op": "softmax", **arguments})


def test_the_search_climbs_to_where_chance_would_not_go():
    def best(steer):
        scores = []

        def score(digits):
            scores.append(sum(digits))
            return float(scores[-1] * steer)

        maximise(st.tuples(*[st.integers(0, 9)] * 8), score, 200, "0")
        return max(scores)

    assert best(steer=True) == 72 > best(steer=False)


def test_the_search_ends_when_told_and_lets_an_error_through_unrepeated():
    calls = []
    maximise(st.integers(), lambda n: calls.append(n) or (1.0 if len(calls) < 5 else None), 50, "0")
    assert len(calls) == 5
    with pytest.raises(ZeroDivisionError):
        maximise(st.integers(), lambda n: calls.append(n) or 1 / 0, 50, "0")
    assert len(calls) == 6


def test_a_seed_decides_the_search():
    def drawn(seed):
        found, definition = [], DEFINITIONS["norm"]
        suite = Suite(definition, Scope.whole(definition.operator), "float32", "quick", seed)
        suite.search(lambda trial: found.append(trial.case.tensors["x"].values.tobytes()) or 0.0)
        return found

    assert drawn(1) == drawn(1) != drawn(2)
