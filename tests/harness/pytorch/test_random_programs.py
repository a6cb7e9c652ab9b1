"""Any program passes against itself and against itself in float64, and fails when 5% off."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
F = torch.nn.functional


def written_through_a_view(a, b):
    c = a.clone()
    c[:, ::2].mul_(1.5).add_(b[:, ::2])
    return c


def scattered(a, b):
    c = a * 0.5
    c.T[0] = b[:, -1]
    return c.index_add_(0, torch.arange(len(b)).flip(0), b)


def masked_write(a, b):
    c = a + 0.25
    c[b > 0] = b[b > 0].to(c.dtype)
    return c


STEPS = [
    lambda a, b: a + 0.5 * b,
    lambda a, b: a * b.tanh(),
    lambda a, b: a / (b.abs() + 1),
    lambda a, b: F.silu(a) + b.relu(),
    lambda a, b: a.T.contiguous().T.flip(1),
    lambda a, b: a[:1].expand_as(b) + b,
    lambda a, b: (a.bfloat16() * 1.25).to(a.dtype),
    lambda a, b: (a.float().sin() + 2).to(b.dtype),
    lambda a, b: torch.where(b > 0.1, a, 0.5 * b),
    lambda a, b: a.masked_fill(torch.ones_like(a, dtype=torch.bool).triu(1), -torch.inf).softmax(1),
    lambda a, b: (a @ b.T).softmax(1) @ b,
    lambda a, b: F.layer_norm(a, a.shape[1:]) + b,
    lambda a, b: a.cumsum(1) / 4 + b.mean(0),
    lambda a, b: a.sort(1).values * b.amax().item(),
    written_through_a_view,
    scattered,
    masked_write,
]
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)),
    min_size=3,
    max_size=6,
)


def program_of(steps, outputs):
    def program(x, y):
        values = [x, y]
        for step, a, b in steps:
            values.append(step(values[a % len(values)], values[b % len(values)]))
        return tuple(each + 0 for each in values[-outputs:])

    return program


@settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(
    steps=PROGRAMS,
    outputs=st.integers(1, 3),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    trains=st.booleans(),
)
def test_a_program_passes_against_itself_and_fails_with_any_output_off(
    passes, fails, steps, outputs, dtype, trains
):
    program = program_of(steps, outputs)
    example = [torch.randn(24, 40).to(dtype).requires_grad_(trains) for _ in "xy"]
    few = {"MAX_CASES": 12, "MAX_ELEMENTS": 4096}

    def wider(x, y):
        return tuple(each.to(dtype) for each in program(x.double(), y.double()))

    passes(program, program, *example, **few)
    if STEPS[6] not in (step for step, *_ in steps):  # Its cast would round other values.
        passes(wider, program, *example, **few)
    for at in range(outputs):

        def off(x, y, at=at):
            return tuple(each * (1.05 if k == at else 1) for k, each in enumerate(program(x, y)))

        failure = fails(off, program, *example, **few, sizes="given")[-1]
        assert failure.mismatch.position == at
