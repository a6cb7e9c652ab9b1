from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
SPECS = {path.stem: path for path in sorted((EXAMPLES / "operators").glob("*.py"))}

FAULTY = {
    "softmax without the shift": """
        def softmax(x, axis):
            return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    """,
    "softmax online, never rescaled": """
        def softmax(x, axis):
            rows = np.moveaxis(np.atleast_1d(x), axis, 0)
            total = np.exp(rows - np.maximum.accumulate(rows)).sum(0)
            out = np.exp(rows - rows.max(0, initial=-np.inf)) / total
            return np.moveaxis(out, 0, axis).reshape(x.shape)
    """,
    "layer_norm by the mean of squares": """
        def layer_norm(x, weight, eps):
            mean = x.mean(-1, keepdims=True)
            variance = np.maximum((x * x).mean(-1, keepdims=True) - mean * mean, 0)
            return (x - mean) / np.sqrt(variance + eps) * weight
    """,
    "layer_norm dividing by n - 1": """
        def layer_norm(x, weight, eps):
            variance = x.var(-1, keepdims=True, ddof=int(x.shape[-1] > 1))
            return (x - x.mean(-1, keepdims=True)) / np.sqrt(variance + eps) * weight
    """,
    "matmul without the tail of K": """
        def matmul(a, b):
            whole = a.shape[1] // 32 * 32 or None
            return a[:, :whole] @ b[:whole]
    """,
    "matmul on 10-bit inputs": """
        def matmul(a, b):
            cut = lambda v: np.ldexp(np.round(np.frexp(v)[0] * 2048) / 2048, np.frexp(v)[1])
            return cut(a) @ cut(b)
    """,
}

SPEC = """
    from opconform.reference import formula
    from opconform.spec import Input, Operator, Output
    @formula(Operator("square", inputs=[Input("x", "N")], outputs=[Output("out", "N")]))
    def square(x):
        return x * x
"""


@pytest.mark.parametrize("name", SPECS)
def test_an_example_is_short_and_holds_no_tolerance_or_gradient(name):
    text = SPECS[name].read_text()
    assert len(text.splitlines()) <= 80 and "tol" not in text and "gradient" not in text


def test_pytorch_passes_core_on_the_examples(inline):
    pytest.importorskip("torch")
    specs = [argument for path in SPECS.values() for argument in ("--spec", path)]
    done = inline(
        "run", EXAMPLES / "torch_kernels.py", *specs, "--dtype", "float32", "--effort", "quick"
    )
    assert done.returncode == 0, done.stdout
    statuses = inline.statuses()
    for name in SPECS:
        assert (
            statuses[f"{name}.value", "values"]
            == statuses[f"{name}.gradient", "gradients"]
            == "pass"
        )


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_kernel_fails_on_its_values(inline, fault):
    op = fault.split()[0]
    inline.write(
        "mine.py", "\n        import numpy as np\n        MAX_ELEMENTS = 5000" + FAULTY[fault]
    )
    inline.quick("mine.py", "--spec", SPECS[op], "--check", "values")
    assert inline.failures("core")[f"{op}.value"]["symptom"] == "values"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("x * x", "x * y", "line 6: the formula of square fails"),
        ("x * x", "(x * x).sum()", "the shape rule says"),
        (
            "x * x",
            "x * x\n    @square.gradient\n    def g(x, out_grad): return out_grad * x",
            "written gradient",
        ),
        ("def square(x)", "def square(z)", "takes 'z'"),
        ('Input("x", "N")', 'Input("x", "N+1")', "cannot read"),
        ('Output("out", "N")', 'Output("out", lambda x: x[3])', "shape rule of square fails"),
    ],
)
def test_the_authors_mistake_exits_2_and_names_the_spec(inline, old, new, said):
    inline.write("my_op.py", SPEC.replace(old, new))
    inline.write("mine.py", "def square(x): return x * x")
    done = inline.quick("mine.py", "--spec", "my_op.py")
    assert (done.returncode, said in done.stderr, "my_op.py" in done.stderr) == (2, True, True), (
        done.stderr
    )


def test_an_installed_operator_needs_no_flag_and_can_be_benchmarked(shell):
    shell.write("site/my_op.py", SPEC)
    shell.write("site/my_op-1.dist-info/METADATA", "Name: my_op\nVersion: 1\n")
    shell.write(
        "site/my_op-1.dist-info/entry_points.txt", "[opconform.operators]\nsquare = my_op\n"
    )
    shell.write(
        "mine.py",
        "def square(x): return x * x\ndef square_grad(x, out_grad): return 2 * x * out_grad",
    )
    site = {"PYTHONPATH": str(shell.folder / "site")}
    assert shell.quick("mine.py", **site).returncode == 0
    assert shell.statuses()["square.gradient", "gradients"] == "pass"
    assert "square small float32" in shell("bench", "mine.py", "--size", "small", **site).stdout
