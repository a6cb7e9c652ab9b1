"""opconform run, with a PyTorch file as the spec."""

import json
import textwrap

import pytest

pytest.importorskip("torch")

FEW = "\nMAX_CASES, MAX_ELEMENTS = 24, 1 << 14\n"
SPEC = """
    import torch

    def scale(x, w):
        return x * w

    def scale_inputs():
        return torch.randn(4, 8, requires_grad=True), torch.randn(8, requires_grad=True)
"""
GRADIENT = """
    def scale_grad(x, w, out_grad):
        return out_grad * w, (out_grad * x).{}(0)
"""
NUMPY = "    ARRAYS = 'numpy'\n    import numpy as np\n"
RIGHT = "    def scale(x, w): return w * x\n"

# Each candidate, with its verdict and the first clause that it breaks or the cause that is given.
CANDIDATES = {
    "right": (RIGHT, "pass", ""),
    "wrong": ("def scale(x, w): return x * w * 1.05", "fail", "scale.value"),
    "wrong_gradient": ("def scale(x, w): return x * w + (w - w.detach())", "fail", "gradient"),
    "raising": ("def scale(x, w): raise ValueError('no luck')", "fail", "no luck"),
    "crashing": ("import os\ndef scale(x, w): os.abort()", "fail", "SIGABRT"),
    "crashing_on_import": ("import os\nos.abort()", "not_judged", "SIGABRT"),
    "exiting_on_import": ("raise SystemExit(0)", "not_judged", "SystemExit"),
    "syntax_error": ("def scale(x, w:", "not_judged", "syntax error on line 1"),
    "misnamed": ("def scales(x, w): return x * w", "not_judged", "scale"),
    "other_parameter": ("def scale(x, weight): return x * weight", "not_judged", "'weight'"),
    "own_gradient": (RIGHT + GRADIENT.format("sum"), "pass", ""),
    "own_gradient_wrong": (RIGHT + GRADIENT.format("mean"), "fail", "scale.gradient"),
    "on_numpy": (
        NUMPY + "    def scale(x, w): return x.__array__() * w\n" + GRADIENT.format("sum"),
        "pass", "",
    ),
    "on_numpy_wrong": (NUMPY + "    def scale(x, w): return np.abs(x) * w", "fail", "scale.value"),
    "buffer": ("GRADIENTS = False\ndef scale(x, w, out): out.copy_(x * w)", "pass", ""),
    "buffer_added_to": ("def scale(x, w, out): out.add_(x * w)", "fail", "scale."),
}  # fmt: skip

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x):
        return self.second(self.first(x).tanh())

get_inputs, get_init_inputs = lambda: [torch.randn(4, 16)], lambda: [16]
"""
RENAMED = """
class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width))

    def forward(self, x):
        return self.layers(x)
"""
TRANSPOSED = """
class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.weight, self.bias = nn.Parameter(first.weight.detach().T.contiguous()), first.bias

    def forward(self, x):
        return self.second((x @ self.weight + self.bias).tanh())
"""


def judged(shell, *arguments):
    """The exit status, and each candidate's line of JSON."""
    done = shell.quick(*arguments, "--json", "--jobs", 1, "--budget", 1e6)
    lines = done.stdout.splitlines()
    assert lines and max(map(len, lines)) < 2048, done.stderr
    return done.returncode, {each["name"]: each for each in map(json.loads, lines)}


def verdicts(lines):
    return {name: each["verdict"] for name, each in lines.items()}


@pytest.fixture
def project(inline):
    inline.write("spec.py", SPEC)
    return inline


def test_every_candidate_gets_its_own_verdict_whatever_the_others_do(shell):
    shell.write("spec.py", SPEC)
    for name, (source, *_) in CANDIDATES.items():
        shell.write(f"candidates/{name}.py", textwrap.dedent(source) + FEW)
    status, lines = judged(shell, "candidates", "--spec", "spec.py", "--fail-fast")
    assert status == 1
    assert verdicts(lines) == {name: verdict for name, (_, verdict, _) in CANDIDATES.items()}
    for name, (_, verdict, cause) in CANDIDATES.items():
        line = lines[name]
        assert line.keys() == {"name", "verdict", "findings", "limits", "gaps", "seconds"}
        assert cause in str(line["findings" if verdict == "fail" else "gaps"]), line
        assert len(line["findings"]) == (verdict == "fail"), line
    assert "PyTorch's own" in str(lines["right"]["gaps"])
    assert "PyTorch's own" not in str(lines["on_numpy"]["gaps"])
    passed = {(x["impl"], x["check"]) for x in shell.results()["results"] if x["status"] == "pass"}
    assert {(name, "gradients") for name in ("right", "own_gradient", "on_numpy")} <= passed
    assert (shell.folder / lines["wrong"]["findings"][0]["replay"].split()[-1]).is_file()


def test_a_candidate_that_hangs_is_stopped_and_the_next_is_judged(project):
    project.write("endless.py", "import time\ndef scale(x, w): time.sleep(1e6)")
    project.write("right.py", textwrap.dedent(RIGHT) + FEW)
    arguments = "endless.py", "right.py", "--spec", "spec.py", "--timeout", 3, "--fail-fast"
    status, lines = judged(project, *arguments)
    assert (status, verdicts(lines)) == (1, {"endless": "fail", "right": "pass"})


def test_a_candidate_that_does_not_load_rules_out_a_pass(project):
    project.write("broken.py", "def scale(")
    project.write("right.py", textwrap.dedent(RIGHT) + FEW)
    status, lines = judged(project, "broken.py", "right.py", "--spec", "spec.py")
    assert (status, verdicts(lines)) == (2, {"broken": "not_judged", "right": "pass"})


def test_fail_fast_leaves_the_second_fault_and_known_failures_excuse_only_their_own(project):
    faults = "def scale(x, w): return x * w + (w - w.detach()) + (len(x) > 4)" + FEW
    project.write("mine.py", faults)
    run = "mine.py", "--spec", "spec.py"
    judged(project, *run, "--fail-fast", "--write-known", "first.toml")
    assert set(project.failures("core")) == {"scale.gradient"}

    status, lines = judged(project, *run, "--known", "first.toml", "--write-known", "all.toml")
    assert status == 1 and "scale.value" in str(lines["mine"]["findings"])
    assert "scale.gradient" not in str(lines["mine"]["findings"])

    status, lines = judged(project, *run, "--known", "all.toml")
    assert (status, lines["mine"]["findings"]) == (0, [])


def test_an_example_too_large_to_hold_needs_skip_example(project):
    project.write("spec.py", SPEC.replace("4, 8", "1 << 40, 8"))
    project.write("right.py", textwrap.dedent(RIGHT) + FEW)
    project.write("wrong.py", CANDIDATES["wrong"][0] + FEW)
    run = "right.py", "wrong.py", "--spec", "spec.py", "--fail-fast"
    status, lines = judged(project, *run)
    assert status == 2 and "--skip-example" in lines["right"]["gaps"][0]
    _, lines = judged(project, *run, "--skip-example")
    assert verdicts(lines) == {"right": "pass", "wrong": "fail"}
    assert "example" in str(lines["right"]["gaps"])


def test_a_model_is_judged_with_weights_that_are_renamed_or_transposed(project):
    project.write("problem.py", PROBLEM)
    models = {
        "renamed": RENAMED,
        "renamed_wrong": RENAMED.replace("Tanh", "Hardtanh"),
        "transposed": TRANSPOSED,
        "transposed_wrong": TRANSPOSED.replace("x @ self.weight", "x @ self.weight.T"),
    }
    for name, source in models.items():
        project.write(f"models/{name}.py", f"from torch import nn\n{source}{FEW}")
    _, lines = judged(project, "models", "--spec", "problem.py", "--fail-fast")
    assert verdicts(lines) == {name: "fail" if "wrong" in name else "pass" for name in models}
