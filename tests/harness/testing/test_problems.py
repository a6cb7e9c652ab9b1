"""PyTorch files as specs: by the folder, and as pytest tests."""

import re
import subprocess
import sys

import pytest

pytest.importorskip("torch")

MODEL = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, features, slope):
        super().__init__()
        self.linear, self.slope = nn.Linear(features, features // 2), slope

    def forward(self, x):
        return nn.functional.leaky_relu(self.linear(x), self.slope)

def get_inputs():
    return [torch.rand(4, 16)]

def get_init_inputs():
    return [16, 0.25]
"""

FEW = "\nMAX_CASES, MAX_ELEMENTS = 24, 1 << 14\n"

MODEL_NEW = f"""
import torch
from torch import nn

class ModelNew(nn.Module):
    def __init__(self, features, slope):
        super().__init__()
        self.b = nn.Parameter(torch.zeros(features // 2))
        self.w, self.slope = nn.Parameter(torch.randn(features // 2, features)), slope

    def forward(self, x):
        y = x @ self.w.T + self.b
        return torch.where(y > 0, y, y * self.slope)
{FEW}"""

ABS = "import torch\ndef size(x):\n    return x.abs()\nsize_inputs = lambda: torch.rand(8)\n"
RANDOM = ABS.replace("size", "noisy").replace("x.abs()", "torch.rand_like(x)")


@pytest.fixture
def folders(shell):
    shell.write("problems/level1/1_model.py", MODEL)
    shell.write("mine/level1/1_model.py", MODEL_NEW)
    shell.write("problems/abs.py", ABS)
    shell.write("mine/abs.py", "def size(x):\n    return x.clone()\n" + FEW)
    shell.write("problems/random_numbers.py", RANDOM)
    shell.write("mine/random_numbers.py", RANDOM)
    shell.write("problems/unsolved.py", ABS.replace("size", "unsolved"))
    shell.write("mine/stray.py", "def stray(x):\n    return x\n")
    return shell


def run_pytest(shell, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=shell.folder, capture_output=True, text=True, timeout=900)


def assert_one_report(shell):
    results = shell.results()
    passed = {row["op"] for row in results["results"] if row["status"] == "pass"}
    failed = {each["op"] for each in results["failures"] if each["level"] == "core"}
    assert (passed, failed) == ({"problem_1_model", "size"}, {"size"})
    missing = {each["op"]: each["missing"] for each in results["coverage"] if each["missing"]}
    assert missing.keys() == {"noisy", "unsolved", "stray"}
    assert "random" in missing["noisy"] and "stray.py" in missing["stray"]


def test_a_folder_of_problems_gives_one_report(folders):
    done = folders("run", "mine", "--spec", "problems", "--effort", "quick", "--jobs", "1")
    assert done.returncode == 1, done.stdout + done.stderr
    assert_one_report(folders)


def test_xdist_spreads_the_problems_and_gives_the_same_report(folders):
    folders.write(
        "test_all.py",
        """
        from opconform.harness import problem_tests

        test_problem = problem_tests("problems", "mine")
        """,
    )
    done = run_pytest(folders, "-n", "2", "test_all.py")
    assert "4 failed, 1 passed" in done.stdout, done.stdout
    assert_one_report(folders)


def test_a_random_reference_exits_2(inline):
    inline.write("noisy.py", RANDOM)
    done = inline("run", "noisy.py", "--spec", "noisy.py")
    assert done.returncode == 2
    assert "random" in done.stderr and "noisy" in done.stderr


def test_conformance_tests_gives_a_test_for_each_reference_and_check(shell):
    shell.write("spec.py", """
        import torch
        def square(x): return x * x
        def cube(x): return x * x * x
        square_inputs = cube_inputs = lambda: torch.randn(8, requires_grad=True)
        """)  # fmt: skip
    shell.write("mine.py", "def square(x): return x * x.detach()\ndef cube(x): return x**3" + FEW)
    shell.write("test_mine.py", """
        from opconform.harness import conformance_tests

        test_mine = conformance_tests(
            "mine.py", specs="spec.py", checks=["values", "gradients"], effort="quick"
        )
        """)  # fmt: skip
    done = run_pytest(shell, "-rA")
    assert sorted(re.findall(r"^(PASSED|FAILED) \S+\[(\w+-\w+)", done.stdout, re.MULTILINE)) == [
        ("FAILED", "square-gradients"),
        ("PASSED", "cube-gradients"),
        ("PASSED", "cube-values"),
        ("PASSED", "square-values"),
    ], done.stdout
    assert set(shell.failures("core")) == {"square.gradient"}
