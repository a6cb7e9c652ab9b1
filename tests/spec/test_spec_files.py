"""Operators that a user declares, from the spec file to the verdict."""

import textwrap
from pathlib import Path

import pytest

from opconform.harness import UsageError, check, passed
from opconform.spec import SpecError

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "operators").glob("*.py"))
RELEASED = sorted((ROOT / "tests" / "fixtures" / "release-specs").iterdir())

IMPORTS = """
from opconform.reference import *
from opconform.spec import *
"""


def judged(inline, spec, kernels, **options):
    specs = [inline.write("my_op.py", IMPORTS + textwrap.dedent(spec))] if spec else []
    plugin = inline.write("mine.py", "import numpy as np\n" + textwrap.dedent(kernels))
    options = {"specs": specs, "dtypes": ["float32"], "effort": "quick", "jobs": 1} | options
    return check(plugin, **options)


def core_failures(results):
    return {each.clause: each for each in results.failures if each.level == "core"}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_short_and_holds_no_tolerance_or_gradient(path):
    text = path.read_text()
    assert len(text.splitlines()) <= 80 and "tol" not in text and "gradient" not in text


def test_pytorch_passes_core_on_the_examples(inline):
    pytest.importorskip("torch")
    kernels = ROOT / "examples" / "torch_kernels.py"
    results = check(kernels, specs=EXAMPLES, dtypes=["float32"], effort="quick", jobs=1)
    passing = {row.clause for row in results.results if row.status == "pass"}
    assert passed(results)
    assert {f"{path.stem}.{name}" for path in EXAMPLES for name in ("value", "gradient")} <= passing


def test_the_last_releases_spec_files_still_tell_right_from_wrong(inline):
    specs = [inline.write(path.stem, path.read_text()) for path in RELEASED]
    kernels = """
        VALIDATES = False
        def cosine(a, b, eps):
            lengths = [np.sqrt((v * v).sum(-1) + eps) for v in (a, b)]
            return (a * b).sum(-1) / lengths[0] / lengths[1]
        def softmax(x, axis):
            return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        def layer_norm(x, weight, eps):
            variance = x.var(-1, keepdims=True, ddof=int(x.shape[-1] > 1))
            return (x - x.mean(-1, keepdims=True)) / np.sqrt(variance + eps) * weight
        def matmul(a, b):
            whole = a.shape[1] // 32 * 32 or None
            return a[:, :whole] @ b[:whole]
    """
    results = judged(inline, "", kernels, specs=specs, checks=["values"])
    values = {row.op: row.status for row in results.results if row.clause.endswith(".value")}
    assert values == {"cosine": "pass", "softmax": "fail", "layer_norm": "fail", "matmul": "fail"}
    assert "cosine" not in {each.op for each in core_failures(results).values()}


def test_a_sum_of_exponentials_needs_no_filler_to_show_one_lost_element(inline):
    spec = """
        @formula(Operator("log_total", inputs=[Input("x", "M N")], outputs=[Output("out", "M")],
                          sizes=[Dimension("N", at_least=1)]))
        def log_total(x):
            top = constant(x.max(1))
            return top + log(exp(x - top[:, None]).sum(1))
    """
    kernels = """
        def log_total(x):
            x = np.delete(x, 4096, 1) if x.shape[1] > 4096 else x
            return np.logaddexp.reduce(x.astype(float), 1).astype(x.dtype)
    """
    assert core_failures(judged(inline, spec, kernels, checks=["values"]))


def test_a_function_that_draws_indices_is_told_the_sizes_that_it_must_fill(inline):
    spec = """
        def labels(random, N, C):
            return [random.randrange(C) if C and random.randrange(3) else -1 for _ in range(N)]

        @formula(Operator("picked", inputs=[Input("x", "N C"), Input("label", "N", indices=labels)],
                          outputs=[Output("out", "N")], sizes=[Dimension("C", at_least=1)]))
        def picked(x, label):
            return gather(x, 1, label[:, None])[:, 0]
    """
    kernels = """
        VALIDATES = False
        def picked(x, label):
            return np.where(label < 0, 0, x[np.arange(len(x)), label])
    """
    results = judged(inline, spec, kernels)
    assert passed(results)
    assert results.coverage[0].sizes["N"][1] > 1000


def test_a_shrunk_case_holds_only_indices_that_their_function_draws(inline):
    """The kernel knows the positions without reading them, so it is right only on those."""
    spec = """
        @formula(Operator("ramp", inputs=[Input("x", "N"),
                                          Input("at", "N", indices=lambda shape: range(shape[0]))]))
        def ramp(x, at):
            return x * at
    """
    kernels = """
        VALIDATES = False
        def ramp(x, at):
            return x * np.minimum(np.arange(len(x), dtype=x.dtype), 20)
    """
    failure = core_failures(judged(inline, spec, kernels))["ramp.value"]
    assert failure.case.tensors["at"].preview == list(range(22))


def test_a_shape_rule_may_make_up_a_symbol(inline):
    spec = """
        def shape(x):
            return (x[0] // 2 if isinstance(x[0], int) else "HALF",)

        @formula(Operator("odds", inputs=[Input("x", "N")], outputs=[Output("out", shape)]))
        def odds(x):
            return x[1::2]
    """
    kernels = """
        def odds(x):
            return x[1::2].copy()
        def odds_shape(x):
            return (x[0] // 2 if isinstance(x[0], int) else "MINE",)
    """
    results = judged(inline, spec, kernels)
    assert passed(results)
    assert [row.status for row in results.results if row.clause == "odds.shape_rule"] == ["pass"]


def test_a_formula_may_leave_a_call_unspecified_by_a_plain_bool(inline):
    spec = """
        @formula(Operator("last", inputs=[Input("x", "M N")], outputs=[Output("out", "M")]))
        def last(x):
            unspecified(x.shape[1] < 2)
            return x[:, -1] if x.shape[1] else x.sum(1)
    """
    kernels = """
        VALIDATES = False
        def last(x):
            return x[:, -1] * (x.shape[1] > 1)
    """
    assert passed(judged(inline, spec, kernels))


SQUARE = """
    @formula(Operator("square", inputs=[Input("x", "N")], outputs=[Output("out", "N")]))
    def square(x):
        return x * x
"""


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("x * x", "x * y", "line 7: the formula of square fails"),
        ("x * x", "(x * x).sum()", "the shape rule says"),
        (
            "x * x",
            "x * x\n    @square.gradient\n    def g(x, out_grad): return out_grad * x",
            "written gradient",
        ),
        ("def square(x)", "def square(z)", "takes 'z'"),
        ('Input("x", "N")', 'Input("x", "N+1")', "cannot read"),
        ('Output("out", "N")', 'Output("out", lambda x: x[3])', "shape rule of square fails"),
        ("x * x", "x * x + (x * 0 + 1e11) - 1e11", "too wide"),
    ],
)
def test_the_authors_mistake_is_no_verdict_and_names_the_spec(inline, old, new, said):
    with pytest.raises((UsageError, SpecError), match=said) as caught:
        judged(inline, SQUARE.replace(old, new), "def square(x): return x * x")
    assert "my_op.py" in str(caught.value)


def test_an_installed_operator_needs_no_flag_and_can_be_benchmarked(shell):
    shell.write("site/my_op.py", IMPORTS + textwrap.dedent(SQUARE))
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
