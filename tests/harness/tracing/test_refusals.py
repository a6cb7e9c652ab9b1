"""A reference that cannot be used is refused by name and line. It is no kernel's failure."""

import pytest

from opconform.harness import UsageError
from opconform.harness.tracing.program import Call, TensorType

BODIES = {
    "return torch.lgamma(x)": "line 5: .*aten.lgamma.* has no formula",
    "return torch.fft.rfft(x).abs()": "line 5: .*aten.fft_rfft",
    "return F.dropout(x, 0.5)": "line 5: .*aten.dropout.* draws random numbers",
    "return x + torch.randn_like(x)": "line 5: aten.randn_like.* draws random numbers",
    "return x + torch.randn(8)": "line 5: aten.randn.* draws random numbers",
    "return x if x.sum() > 0 else -x": "line 5: .*control flow or a shape depend on",
    "return x * x.max().item()": "line 5: .*control flow or a shape depend on",
    "return x[x > 0]": "line 5: aten.index.* selects by a mask",
    "return x.add_(1)": "line 5: aten.add_.* writes over the argument x",
    "return x.view(torch.int32)": "line 5: aten.view.* reads a tensor's bits",
    "return torch.from_numpy(x.numpy() * 2)": "line 5: Tensor.numpy takes values out of PyTorch",
    "return x @ x": "fails on its own example, at .*line 5: RuntimeError",
    "return 3": "must return tensors",
    "return x * (2 if x.is_meta else 3)": "its trace does not compute what it does",
    "return x * __import__('random').random()": "its trace does not compute what it does",
}


@pytest.mark.parametrize("body", BODIES)
def test_a_refusal_names_its_cause(learn, body):
    with pytest.raises(UsageError, match=BODIES[body]):
        learn(f"def f(x):\n    {body}\ndef f_inputs():\n    return randn(4, 8)\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def f(x):\n    return x\n", "no function NAME beside a function NAME_inputs"),
        ("import absent\n", "line 4: ModuleNotFoundError"),
        ("f = lambda x, y: x\nf_inputs = lambda: randn(3)\n", "example does not fit f"),
        ("f = lambda x: x\nf_inputs = lambda: randn(0)\n", "example's x is empty"),
        ("f = lambda x, xs: x\nf_inputs = lambda: (randn(3), [randn(3)])\n", "xs holds tensors"),
    ],
)
def test_a_file_without_a_usable_example_is_refused(learn, text, cause):
    with pytest.raises(UsageError, match=cause):
        learn(text)


def test_given_sizes_that_are_too_large_are_refused(learn):
    with pytest.raises(UsageError, match="1,073,741,824 elements"):
        learn("f = lambda x: x * 2\nf_inputs = lambda: rand(1 << 15, 1 << 15)\n", "given")


def test_each_new_size_is_checked_against_the_reference(service, spec_of):
    spec = spec_of("f = lambda x: x + (x.is_meta and len(x) == 99)\nf_inputs = lambda: randn(8)\n")

    def trace(size):
        return service.answer(spec, ("f", Call((("x", TensorType((size,), "float32")),), ())))

    assert trace(98).results[0].shape == (98,)
    assert "its trace does not compute what it does" in str(trace(99))
