"""PyTorch files as specs, alone and by the folder."""

import subprocess
import sys

import pytest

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
    return [torch.rand(1 << 16, 1 << 14)]

def get_init_inputs():
    return [1 << 14, 0.25]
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
    return shell


def assert_one_report(shell):
    results = shell.results()
    passed = {row["op"] for row in results["results"] if row["status"] == "pass"}
    failed = {each["op"] for each in results["failures"] if each["level"] == "core"}
    assert (passed, failed) == ({"problem_1_model", "size"}, {"size"})
    assert [each["op"] for each in results["coverage"] if each["missing"]] == ["noisy"]
    assert any("line 3: aten.rand_like" in note for run in results["runs"] for note in run["notes"])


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
    command = [sys.executable, "-m", "pytest", "-n", "2", "test_all.py"]
    done = subprocess.run(command, cwd=folders.folder, capture_output=True, text=True, check=False)
    assert "2 failed, 1 passed" in done.stdout, done.stdout
    assert_one_report(folders)


def test_a_reference_that_cannot_be_lowered_exits_2(inline):
    inline.write("noisy.py", RANDOM)
    done = inline("run", "noisy.py", "--spec", "noisy.py")
    assert done.returncode == 2
    assert "noisy.py, line 3: aten.rand_like" in " ".join(done.stderr.split())
